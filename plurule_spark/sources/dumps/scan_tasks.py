"""Dividing dump files between tasks, and what one task does with its share."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from plurule_spark.progress import Meter
from plurule_spark.schema.arrow import to_batch
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.read import read
from plurule_spark.sources.dumps.selections import Selection

BATCH_ROWS = 2048  # few enough to be in the CPU's cache still when they become columns
TASK_BYTES = 256 << 20
OPENING_BYTES = 20_000  # opening a file costs about as much as decoding this many


def plan_groups(dumps: Sequence[Dump], slots: int, group_bytes: float) -> list[list[list[Dump]]]:
    """Divide files into groups, each of which is one commit, and each group into tasks.

    The largest files start first, and tiny ones share a task.
    """
    groups: list[list[Dump]] = [[]]
    size = 0
    for dump in sorted(dumps, key=lambda dump: (-dump.file.size, dump.file.uri)):
        if size >= group_bytes * slots and groups[-1] and len(groups[-1]) % slots == 0:
            groups.append([])
            size = 0
        groups[-1].append(dump)
        size += dump.file.size
    return [pack(group, slots) for group in groups if group]


def pack(dumps: Sequence[Dump], slots: int) -> list[list[Dump]]:
    """Divide files between tasks of about equal size."""
    waves = 1 + sum(dump.file.size for dump in dumps) // (TASK_BYTES * slots)
    tasks: list[list[Dump]] = [[] for _ in range(min(len(dumps), waves * slots))]
    loads = [(0, number) for number in range(len(tasks))]
    for dump in dumps:
        load, number = loads[0]
        tasks[number].append(dump)
        heapq.heapreplace(loads, (load + dump.file.size + OPENING_BYTES, number))
    return tasks


def read_task(
    dumps: Sequence[Dump], selection: Selection, limits: Scan, meter: Meter, counts: dict[int, dict[str, int]]
) -> Iterator[pa.RecordBatch]:
    """Yield the selected records of these files, with a `source` column. Put each file's counts into `counts`."""
    rows: list[Any] = []
    sources = array("q")

    def batch() -> pa.RecordBatch:
        full = to_batch(rows, ROW_TYPES[dumps[0].kind]).append_column("source", pa.array(np.array(sources)))
        del rows[:], sources[:]
        return full

    for dump in dumps:
        source, file_counts = dump.source, Counter[str]()
        for records in read(dump, selection, limits, file_counts, meter.add):
            rows += records
            sources += array("q", [source]) * len(records)
            if len(rows) >= BATCH_ROWS:
                yield batch()
        counts[source] = dict(file_counts)
    if rows:
        yield batch()
    meter.report()
