"""A table as Markdown and LaTeX. Text in a cell stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class Bold(str):
    """A cell that is set in bold."""


@dataclass
class Table:
    """A table of the report. `name` is the name of its files."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


def cell_text(cell: object) -> str:
    """A cell on one line, with commas in a whole number."""
    if cell is None:
        return ""
    if isinstance(cell, int):
        return f"{cell:,}"
    return " ".join(str(cell).split())


def markdown(table: Table) -> str:
    def cell(value: object) -> str:
        text = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", cell_text(value))
        return f"**{text}**" if isinstance(value, Bold) else text

    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in [table.header, *table.rows]]
    lines.insert(1, "|" + "---|" * len(table.header))
    return "\n".join([f"**{cell(table.title)}**", "", *lines, "", cell(table.note)]).rstrip() + "\n"


def latex(table: Table) -> str:
    def cell(value: object) -> str:
        text = cell_text(value).translate(str.maketrans(LATEX))
        return f"\\textbf{{{text}}}" if isinstance(value, Bold) else text

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        rf"\caption{{{cell(table.title)}. {cell(table.note)}}}",
        r"\begin{adjustbox}{max width=\linewidth,max totalheight=0.85\textheight}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"
