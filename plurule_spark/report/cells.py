"""A table of the report, and its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.report.glossary import terms_in
from plurule_spark.schema.runs import Metric

SMALL_GROUP = 30  # instances; with fewer, a bootstrap interval is too narrow
SMALL = "small group"
NO_INTERVAL = "[no interval]"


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

    @property
    def parts(self) -> list[str]:
        """The value, its interval and its change, as text."""
        form = "+.1f" if self.is_signed else ".1f"
        parts = [format(self.value, form)]
        if self.lacks_interval:
            parts.append(NO_INTERVAL)
        elif self.low is not None:
            parts.append(f"[{self.low:{form}}, {self.high:{form}}]")
        if self.change is not None:
            parts.append(f"({self.change:+.1f})")
        return parts

    def __str__(self) -> str:
        return " ".join(self.parts)


@dataclass
class Table:
    """A table of the report. `name` is the name of its files."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    remark: str = ""
    keys: int = 1  # how many of the first columns name a row

    @property
    def note(self) -> str:
        """The remark, and what the marks in the cells mean."""
        cells, sentences = [cell for row in self.rows for cell in row], [self.remark]
        if SMALL in cells:
            sentences.append(f"A small group has under {SMALL_GROUP} instances, and even its interval is unsure.")
        if any(isinstance(cell, Score) and cell.lacks_interval for cell in cells):
            sentences.append("There is no interval where all instances scored alike, which does not make a score sure.")
        return " ".join(sentences).strip()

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


def size_remark(instances: int) -> str | None:
    return SMALL if instances < SMALL_GROUP else None


def is_bold(cell: object) -> bool:
    return isinstance(cell, Score) and cell.is_best


def cell_text(cell: object) -> str:
    """A cell on one line, with commas in a whole number."""
    if cell is None:
        return ""
    if isinstance(cell, int):
        return f"{cell:,}"
    return " ".join(str(cell).split())
