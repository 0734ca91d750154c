"""A table's files: CSV, Markdown and LaTeX. Text in a cell stays text in each, and a number a number."""

import re

from plurule_spark.report.cells import Score, Table, cell_text, is_bold
from plurule_spark.report.latex import latex
from plurule_spark.storage.flat_files import csv_bytes

DECIMALS = 4


def score_numbers(cell: object) -> dict[str, float | None]:
    """A score's numbers, by the endings of their columns' titles."""
    if not isinstance(cell, Score):
        return {}
    low, high = (None, None) if cell.lacks_interval else (cell.low, cell.high)
    numbers = {"": cell.value, " low": low, " high": high, " change": cell.change}
    return {ending: None if number is None else round(float(number), DECIMALS) for ending, number in numbers.items()}


def csv_file(table: Table) -> bytes:
    """The table with a column for each number of a score."""
    columns: list[list[object]] = []
    for position, title in enumerate(table.header):
        cells = [row[position] for row in table.rows]
        scores = [score_numbers(cell) for cell in cells]
        if not any(scores):
            columns.append([title, *cells])
            continue
        endings = ["", " low", " high"]
        if any(score.get(" change") is not None for score in scores):
            endings.append(" change")
        columns += [[title + ending, *(score.get(ending) for score in scores)] for ending in endings]
    return csv_bytes(zip(*columns, strict=True))


def markdown(table: Table) -> str:
    def cell(value: object) -> str:
        text = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", cell_text(value))
        return f"**{text}**" if is_bold(value) else text

    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in [table.header, *table.rows]]
    lines.insert(1, "|" + "---|" * len(table.header))
    return "\n".join([f"**{cell(table.title)}**", "", *lines, "", cell(table.note)]).rstrip() + "\n"


def table_files(table: Table) -> dict[str, bytes]:
    """The table's files, by their paths in the report's folder."""
    return {
        f"tables/{table.name}.csv": csv_file(table),
        f"tables/{table.name}.md": markdown(table).encode(),
        f"tables/{table.name}.tex": latex(table).encode(),
    }
