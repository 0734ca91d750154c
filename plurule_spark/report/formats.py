"""A table as CSV, Markdown and LaTeX. Text in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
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
    pass


@dataclass
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


def shown(cell: object) -> str:
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else " ".join(str(cell).split())


def inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads anything but ASCII


def markdown(table: Table) -> str:
    def cell(value: object) -> str:
        text = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", shown(value))
        return f"**{text}**" if isinstance(value, Bold) else text

    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in [table.header, *table.rows]]
    lines.insert(1, "|" + "---|" * len(table.header))
    return "\n".join([f"**{cell(table.title)}**", "", *lines, "", cell(table.note)]).rstrip() + "\n"


def latex(table: Table) -> str:
    def cell(value: object) -> str:
        text = shown(value).translate(str.maketrans(LATEX))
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
