"""One open Parquet dump: which columns it has, what it can therefore show, and its rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.decode import damaged
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.values import NESTED, json_values, simplified
from plurule_spark.sources.dumps.records import TAKEDOWNS_MARKED_FROM

BATCH_ROWS = 16_384
# Without one of these, a filter or a pairing would change in silence.
REQUIRED = {
    "comments": ("id", "link_id", "parent_id", "created_utc", "subreddit", "body", "author", "score", "distinguished"),
    "submissions": ("id", "title", "created_utc", "author", "selftext", "url", "over_18"),
}
REPETITIVE = frozenset({"distinguished", "link_id", "subreddit"})
NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
WITHOUT_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
REFUSED = "takedowns_unknown"
WHY_REFUSED = (
    "Parquet without _meta cannot show what was removed or withdrawn, so its records from 2023-11 on are refused."
)


def all_refused(uri: str) -> UserError:
    """The error for dumps that have nothing to give but refused records."""
    return UserError(f"{WHY_REFUSED} That leaves nothing to use in {uri}. Use JSON dumps, or convert them with _meta.")


def without_views(column: pa.Array) -> pa.Array:
    """The column in a type that rows can be taken from, which Arrow cannot do with string views."""
    return column.cast(WITHOUT_VIEWS[column.type.id]) if column.type.id in WITHOUT_VIEWS else column


class ParquetDump:
    """Reads a dump's columns, one row group at a time."""

    def __init__(self, dump: Dump, stream: Any) -> None:
        self.dump = dump
        self.open = partial(
            pq.ParquetFile,
            stream,
            pre_buffer=not isinstance(stream, pa.OSFile),  # it joins requests, and only costs a local file time
            arrow_extensions_enabled=True,
            page_checksum_verification=True,
        )
        self.file = self.open()
        self.metadata = self.file.metadata
        self.stored = {field.name: WITHOUT_VIEWS.get(field.type.id, field.type) for field in self.file.schema_arrow}
        self.leaves = {self.file.schema.column(number).path: number for number in range(self.metadata.num_columns)}
        # Spark and DuckDB move the columns that they partition by into the names of folders.
        partitions = re.findall(r"/(subreddit|distinguished|author|link_id)=([^/]*)(?=/)", dump.file.uri)
        self.partitions = {
            name: pa.scalar(None if value in NULL_PARTITIONS else unquote(value), pa.string())
            for name, value in partitions
            if name not in self.stored
        }
        self.columns = {*self.stored, *self.partitions}
        if "is_gone" in self.columns:
            raise UserError(f"{dump.file.uri} is part of a workspace's table, which is no dump. Check --dumps.")
        if flattened := [name for name in self.stored if "." in name and name.partition(".")[0] in NESTED]:
            raise UserError(
                f"{dump.file.uri} has nested fields spread over columns such as {flattened[0]}, which are not read. "
                "Convert it again without flattening them: in pandas, with read_json in place of json_normalize."
            )
        if absent := [name for name in REQUIRED[dump.kind] if name not in self.columns]:
            raise UserError(
                f"{dump.file.uri} lacks the column(s) {', '.join(absent)}, which a dump of {dump.kind} needs. "
                "Convert it again with them, or move it away."
            )

    @property
    def groups(self) -> list[int]:
        """The numbers of the row groups that have rows."""
        return [group for group in range(self.metadata.num_row_groups) if self.rows_in(group)]

    def rows_in(self, group: int) -> int:
        return int(self.metadata.row_group(group).num_rows)

    def batches(self, group: int, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of a row group."""
        stored = [name for name in names if name not in self.partitions]
        for batch in self.file.iter_batches(BATCH_ROWS, [group], stored or ["id"], use_threads=False):
            columns = dict(zip(batch.schema.names, map(without_views, batch.columns), strict=True))
            for name in self.partitions.keys() & names:
                columns[name] = pa.repeat(self.partitions[name], len(batch))
            yield pa.record_batch(columns)

    def column(self, group: int, name: str) -> pa.Array:
        """One short column of a row group. Text that is stored with a dictionary keeps it, which saves decoding."""
        if name in self.partitions:
            return pa.repeat(self.partitions[name], self.rows_in(group))
        file = self.file
        if name in self.leaves and self.metadata.row_group(group).column(self.leaves[name]).has_dictionary_page:
            file = self.dictionary_file
        chunks = file.read_row_group(group, [name], use_threads=False)[name]
        return without_views(chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks())

    @cached_property
    def dictionary_file(self) -> pq.ParquetFile:
        return self.open(metadata=self.metadata, read_dictionary=REPETITIVE.intersection(self.leaves))

    def bounds(self, group: int, name: str) -> tuple[Any, Any] | None:
        """The least and the greatest value of a row group's text or integer column, if the footer has them."""
        if name not in self.leaves:
            return None
        statistics = self.metadata.row_group(group).column(self.leaves[name]).statistics
        if (
            not statistics
            or not statistics.has_min_max
            or statistics.logical_type.type not in ("STRING", "INT", "NONE")
        ):
            return None
        return statistics.min_raw, statistics.max_raw

    def time_bounds(self, group: int) -> tuple[float, float]:
        """The first and the last time of a row group, or 0 and infinity if the footer does not give them as numbers."""
        bounds = self.bounds(group, "created_utc")
        return bounds if bounds and isinstance(bounds[0], int | float) else (0, np.inf)

    def has_values(self, name: str) -> bool:
        """Whether the column exists and is not all null, as it is where files with and without it were merged."""
        batches = (batch for group in self.groups for batch in self.batches(group, [name]))
        return name in self.columns and any(simplified(name, batch[name]).null_count < len(batch) for batch in batches)

    @cached_property
    def shows_edits(self) -> bool:
        return self.has_values("edited")

    @cached_property
    def shows_takedowns(self) -> bool:
        return self.has_values("_meta")

    def refused(self, group: int) -> NDArray[np.bool_]:
        """A mask of a row group's records that may have been taken down without the file showing it."""
        rows, (first, last) = self.rows_in(group), self.time_bounds(group)
        if last < TAKEDOWNS_MARKED_FROM or self.shows_takedowns:
            return np.zeros(rows, bool)
        if first >= TAKEDOWNS_MARKED_FROM and last < 10**11:
            return np.ones(rows, bool)
        times = simplified("created_utc", self.column(group, "created_utc"))
        try:
            seconds = np.array(json_values("created_utc", times) if times.type == pa.string() else times, float)
        except (ValueError, TypeError):
            seconds = np.array([np.inf])
        if (seconds >= 10**11).any():
            raise UserError(f"{self.dump.file.uri}: created_utc must hold timestamps, or seconds since 1970.")
        return seconds >= TAKEDOWNS_MARKED_FROM

    @property
    def is_all_refused(self) -> bool:
        return bool(self.groups) and all(self.refused(group).all() for group in self.groups)


@contextmanager
def open_parquet(dump: Dump) -> Iterator[ParquetDump]:
    """Open a Parquet dump. A failure to read it, here or inside the block, becomes a UserError."""
    system, path = files.locate(dump.file.uri)
    try:
        # Reading ahead would fetch the columns that are not wanted.
        with pa.OSFile(path) if files.is_local(system) else system.open(path, "rb", cache_type="none") as stream:
            yield ParquetDump(dump, stream)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        raise damaged(dump.file.uri) from None
    except (OSError, pa.ArrowException) as error:
        # Arrow reports a page that it cannot decode as a bare OSError.
        if type(error) is OSError and not error.errno and files.is_local(system):
            raise damaged(dump.file.uri) from None
        raise UserError(f"Cannot read {dump.file.uri}: {error}") from None
