"""Dividing dump files between tasks, and what one task does with its share."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from plurule_spark import files
from plurule_spark.progress import Meter
from plurule_spark.schema.arrow import schema_of, to_batch
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.extents import IdRanges, LastTime
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.read import read
from plurule_spark.sources.dumps.records import RECORD_VERSION
from plurule_spark.sources.dumps.search import IdSearch, key_column
from plurule_spark.sources.dumps.selections import ModeratorReplies, WantedIds
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.storage.ledger import ScannedFile
from plurule_spark.storage.parts import Part, PartWriter

BATCH_ROWS = 2048  # few enough to be in the CPU's cache still when they become columns
TASKS = 1000  # enough to keep hundreds of cores evenly busy
LEAST_TASK_BYTES = 4 << 20
OPENING_BYTES = 20_000  # opening a file costs about as much as decoding this many


class Reading(NamedTuple):
    """A file to read, and what to seek in it."""

    dump: Dump
    last_time: int | None = None
    # The selection key that it was read under before, if only the ids that have been added since are sought.
    adds_to: str | None = None

    @property
    def cost(self) -> int:
        return self.dump.file.size + OPENING_BYTES

    def name(self, selection_key: str) -> str:
        """All that its rows depend on."""
        return f"{self.dump.source} {selection_key} {self.last_time} {self.adds_to} {RECORD_VERSION}"


class Receipt(msgspec.Struct):
    """A task's word that it has read its files to their ends, and that these parts hold all their rows."""

    readings: list[str]
    files: dict[int, ScannedFile]
    parts: list[Part]


def plan_tasks(readings: Sequence[Reading], limits: Scan) -> list[list[Reading]]:
    """Divide files into tasks, in the order in which free cores take them: largest first. Small files share a task."""
    share = sum(reading.cost for reading in readings) // TASKS
    limit = min(max(share, LEAST_TASK_BYTES), limits.group_mb * 2**20)
    tasks: list[list[Reading]] = []
    load = limit
    for reading in sorted(readings, key=lambda reading: (-reading.cost, reading.dump.file.uri)):
        if load + reading.cost > limit:
            tasks.append([])
            load = 0
        tasks[-1].append(reading)
        load += reading.cost
    return sorted(tasks, key=lambda task: -sum(reading.cost for reading in task))


def scanned_schema(table: str) -> pa.Schema:
    return schema_of(ROW_TYPES[table]).append(pa.field("source", pa.int64()))


@dataclass
class ScanTask:
    """What every task of one scan is given."""

    table: str
    sought: ModeratorReplies | Wanted
    earlier: Wanted | None
    selection_key: str
    limits: Scan
    parts: str
    receipts: str
    meters: str
    last_search: tuple[object, IdSearch] | None = None

    def run(self, readings: Sequence[Reading]) -> Receipt:
        """Write the selected records of these files, and then a receipt, which outlives the driver."""
        writer, meter = PartWriter(self.parts, scanned_schema(self.table)), Meter(self.meters)
        scanned = {reading.dump.source: self.read_file(reading, writer, meter) for reading in readings}
        writer.end_part()
        receipt = Receipt([reading.name(self.selection_key) for reading in readings], scanned, writer.parts)
        files.write_bytes(f"{self.receipts}/{uuid.uuid4().hex}.json", msgspec.json.encode(receipt))
        meter.report()
        return receipt

    def selection_for(self, reading: Reading) -> ModeratorReplies | WantedIds:
        if isinstance(self.sought, ModeratorReplies):
            return self.sought
        if self.last_search is None or self.last_search[0] != reading[1:]:  # a search takes a while to set up
            keys = self.sought.keys_for(reading.last_time, self.earlier if reading.adds_to else None)
            self.last_search = reading[1:], IdSearch(self.sought.field, keys)
        return WantedIds(self.last_search[1])

    def read_file(self, reading: Reading, writer: PartWriter, meter: Meter) -> ScannedFile:
        dump, selection = reading.dump, self.selection_for(reading)
        counts, kept_ids = Counter[str](), IdRanges()
        # A subreddit's file runs up to the day on which it was made, so its last time would rule out nothing.
        last_time = LastTime() if dump.month and isinstance(selection, ModeratorReplies) else None
        rows: list[Any] = []

        def write_rows() -> None:
            batch = to_batch(rows, ROW_TYPES[dump.kind])
            kept_ids.add(key_column(batch["id"]))
            writer.add(batch.append_column("source", pa.array(np.full(len(rows), dump.source, np.int64))))
            rows.clear()

        for records in read(dump, selection, self.limits, counts, meter.add, last_time):
            rows += records
            if len(rows) >= BATCH_ROWS:
                write_rows()
        if rows:
            write_rows()
        return ScannedFile(
            dump.file.uri,
            dict(counts),
            record_version=RECORD_VERSION,
            last_time=last_time.result() if last_time else reading.last_time,
            searched_ids=selection.seen.result() if isinstance(selection, WantedIds) else None,
            kept_ids=kept_ids.result(),
        )
