"""A table as Markdown and LaTeX. Text in a cell stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.report.glossary import terms_in
from plurule_spark.schema.runs import Metric
from plurule_spark.storage.flat_files import csv_bytes

SMALL_GROUP = 30  # instances; with fewer, a bootstrap interval is too narrow
NO_INTERVAL = "[no interval]"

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


@dataclass(frozen=True)
class Score:
    """A cell with a score in percent, or a difference in points. In CSV each of its numbers has a column."""

    value: float
    low: float | None = None
    high: float | None = None
    change: float | None = None  # from the level before
    is_signed: bool = False
    is_best: bool = False

    @classmethod
    def of(cls, row: Metric | Estimate | None, is_signed: bool = False) -> "Score | None":
        if row is None or row.value is None:
            return None
        return cls(row.value, row.low, row.high, is_signed=is_signed)

    @property
    def lacks_interval(self) -> bool:
        """Whether every resample gave the same score. That is no sign of certainty."""
        return self.low is not None and self.low == self.high

    def __str__(self) -> str:
        form = "+.1f" if self.is_signed else ".1f"
        parts = [format(self.value, form)]
        if self.lacks_interval:
            parts.append(NO_INTERVAL)
        elif self.low is not None:
            parts.append(f"[{self.low:{form}}, {self.high:{form}}]")
        if self.change is not None:
            parts.append(f"({self.change:+.1f})")
        return " ".join(parts)


@dataclass
class Table:
    """A table of the report. `name` is the name of its files."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    @property
    def terms(self) -> list[str]:
        """The terms of the glossary that it uses."""
        return terms_in(" | ".join([self.title, *self.header, self.note]))

    def with_columns(self, columns: Sequence[int]) -> "Table":
        rows = [[row[column] for column in columns] for row in self.rows]
        return replace(self, header=[self.header[column] for column in columns], rows=rows)

    def without_empty_columns(self) -> "Table":
        columns = range(len(self.header))
        return self.with_columns([column for column in columns if any(cell_text(row[column]) for row in self.rows)])


def is_bold(cell: object) -> bool:
    return isinstance(cell, Bold)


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


def table_files(table: Table) -> dict[str, bytes]:
    """The table's files, by their paths in the report's folder."""
    return {
        f"tables/{table.name}.csv": csv_bytes([table.header, *table.rows]),
        f"tables/{table.name}.md": markdown(table).encode(),
        f"tables/{table.name}.tex": latex(table).encode(),
    }
