"""Scanning one Parquet file: filter one column in Arrow, and read the others only where a row is wanted."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plurule_spark.errors import UserError
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.extents import LastTime
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.file import REFUSED, open_parquet
from plurule_spark.sources.dumps.parquet.lines import lines_of, needed_columns
from plurule_spark.sources.dumps.parquet.row_group import RowGroup
from plurule_spark.sources.dumps.records import UNREADABLE
from plurule_spark.sources.dumps.selections import ModeratorReplies, Selection, is_too_unreadable


def matching_rows(group: RowGroup, selection: Selection, counts: Counter[str]) -> NDArray[np.int64]:
    """The positions in a row group of the rows that may be wanted. Those that are sure to be dropped are counted."""
    refused = group.source.refused(group.number)
    if refused.any():
        counts[REFUSED] += int(refused.sum())
    bounds = group.source.bounds(group.number, selection.column)
    if refused.all() or (bounds and isinstance(bounds[0], bytes) and not selection.may_lie_between(*bounds)):
        return np.zeros(0, np.int64)
    positions = np.flatnonzero(group.mask(selection.column, selection.mask) & ~refused)
    if isinstance(selection, ModeratorReplies):
        return selection.without_sure_drops(positions, group.texts, counts)
    return positions


def read_parquet(
    dump: Dump,
    selection: Selection,
    limits: Scan,
    counts: Counter[str],
    on_read: Callable[[int], object] = lambda _: None,
    kept_rows: list[pa.RecordBatch] | None = None,
    last_time: LastTime | None = None,
) -> Iterator[list[Any]]:
    """Yield a Parquet dump's selected records, and append their whole rows to `kept_rows`, if it is given."""
    problems: list[str] = []
    checked = 0
    with open_parquet(dump) as source:
        columns = needed_columns(source) if kept_rows is None else [*source.stored, *source.partitions]
        for number in source.groups:
            group = RowGroup(source, number)
            if last_time:
                last_time.add(source.time_bounds(number)[1])
            for rows in group.rows_at(matching_rows(group, selection, counts), columns):
                outcomes = records_of(lines_of(source, rows), selection, counts, problems)
                records = list(compress(outcomes, outcomes))
                checked += len(rows)
                counts["kept"] += len(records)
                if kept_rows is not None:
                    kept_rows.append(rows.filter([record is not None for record in outcomes]))
                yield records
            counts["lines"] += source.rows_in(number)
            on_read(dump.file.size * source.rows_in(number) // source.metadata.num_rows)
    # Only the rows that were converted can be known to be unreadable, so the share is of those.
    if is_too_unreadable({"unreadable": counts["unreadable"], "lines": checked}, limits):
        raise UserError(
            f"{dump.file.uri}: {counts['unreadable']:,} of {checked:,} wanted rows are unreadable (the first: "
            f"{problems[0]}). Convert it again, or raise scan.max_unreadable_share from {limits.max_unreadable_share}."
        )


def records_of(lines: list[Any], selection: Selection, counts: Counter[str], problems: list[str]) -> list[Any]:
    """Each line's record, or None where it is dropped. The first unreadable line's fault goes into `problems`."""
    records, drop_reason = [], selection.drop_reason
    for line in lines:
        record = None
        try:
            if isinstance(line, ValueError):
                raise line
            if (reason := drop_reason(line, True)) is None:
                record = line.record()
            elif reason:
                counts[reason] += 1
        except UNREADABLE as error:
            counts["unreadable"] += 1
            if not problems:
                problems.append(str(error)[:100])
        records.append(record)
    return records
