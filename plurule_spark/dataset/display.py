"""How results are shown: as text in a terminal, as HTML in a notebook, and as a pandas frame."""

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """What a verb returns. A subclass gives `__str__` and `to_pandas`; as a dataclass, it needs `repr=False`."""

    @abstractmethod
    def __str__(self) -> str:
        """The text that the command prints."""

    @abstractmethod
    def to_pandas(self) -> "pd.DataFrame":
        """The result as a pandas frame."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Lay rows out in columns: the first `left` columns flush left, the others flush right. The header may be empty.

    Cells are not read as numbers, so "1e5" and "0.50" stay as they are.
    """
    from tabulate import tabulate  # slow to import, and most verbs print no table

    cells = [[str(cell) for cell in row] for row in rows]
    return tabulate(
        cells,
        header,
        tablefmt="plain",
        disable_numparse=True,
        colglobalalign="right",
        colalign=["left"] * left if cells else None,
    )
