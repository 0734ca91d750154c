"""Reading some rows of a row group: short columns whole, to choose the rows, and then the others."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.parquet.file import ParquetDump
from plurule_spark.sources.dumps.parquet.values import simplified

ROWS_AT_ONCE = 8192  # enough to repay the calls into Arrow that each batch needs


class RowGroup:
    """One row group of a dump. A column that was read to choose rows is not decoded again."""

    def __init__(self, source: ParquetDump, number: int) -> None:
        self.source, self.number = source, number
        self.whole: dict[str, pa.Array] = {}

    def column(self, name: str) -> pa.Array:
        if name not in self.whole:
            self.whole[name] = self.source.column(self.number, name)
        return self.whole[name]

    def mask(self, name: str, test: Callable[[pa.Array], NDArray[np.bool_]]) -> NDArray[np.bool_]:
        """Which values of a text column pass a test, which a null never does."""
        column = self.column(name)
        if not pa.types.is_dictionary(column.type):
            return test(self.as_text(name, column))
        passed = np.append(test(self.as_text(name, column.dictionary)), False)
        return passed.take(column.indices.fill_null(len(column.dictionary)))

    def as_text(self, name: str, values: pa.Array) -> pa.Array:
        values = simplified(name, values)
        if values.type != pa.string() and values.null_count < len(values):
            raise UserError(f"{self.source.dump.file.uri}: the column {name} must hold text, not {values.type}.")
        return values.cast(pa.string())

    def texts(self, name: str, positions: NDArray[np.int64]) -> pa.Array:
        """A column's values at these positions, or nulls if it does not hold text."""
        if not len(positions):
            return pa.nulls(0, pa.string())
        values = simplified(name, self.column(name).take(positions))
        return values if values.type == pa.string() else pa.nulls(len(values), pa.string())

    def rows_at(self, positions: NDArray[np.int64], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield these rows in batches, with the types that the file gives its columns."""
        start = 0
        for rows in self.streamed(positions, [name for name in names if name not in self.whole]):
            for name, column in self.whole.items():
                taken = column.take(positions[start : start + len(rows)])
                rows = rows.append_column(name, taken.cast(self.source.stored.get(name, pa.string())))
            start += len(rows)
            yield rows.select(names)

    def streamed(self, positions: NDArray[np.int64], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield these rows without holding whole columns. Nothing after the last of them is decoded."""
        if not len(positions):
            return
        start, taken = 0, []
        for batch in self.source.batches(self.number, names):
            low, high = positions.searchsorted([start, start + len(batch)])
            taken.append(batch.take(positions[low:high] - start))
            start += len(batch)
            if high == len(positions) or sum(map(len, taken)) >= ROWS_AT_ONCE:
                yield pa.concat_batches(taken)
                taken = []
            if high == len(positions):
                return
