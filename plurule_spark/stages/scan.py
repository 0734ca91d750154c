"""Scanning dumps into a Delta table: in groups of files, each file once, each record once."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct
from pyspark.accumulators import AccumulatorParam
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark import files
from plurule_spark.dumps.find import Dump, Kind
from plurule_spark.dumps.read import Selection, is_too_unreadable, read
from plurule_spark.dumps.records import Comment, Submission
from plurule_spark.dumps.search import Keys, distinct, keys_of
from plurule_spark.errors import UserError
from plurule_spark.job import Job, spark_schema
from plurule_spark.progress import Meter, bar, say, watching
from plurule_spark.rows import flat_batch
from plurule_spark.workers import forget_archives, freeze_libraries
from plurule_spark.workspace import Workspace

ROW_TYPES: dict[Kind, type] = {"comments": Comment, "submissions": Submission}
BATCH_ROWS = 2048  # few enough to be in the CPU's cache still when they become columns
TASK_BYTES = 256 << 20
LINES_WORTH_GUARDING = 100_000_000  # some minutes of scanning
OPENING_BYTES = 20_000  # opening a file costs about as much as decoding this many
IDS_FOR_THE_DRIVER = 2_000_000  # 16 MB of keys, which it sorts sooner than Spark plans a query


class Scanned(Struct):
    uri: str
    counts: dict[str, int]
    # Some of its records are in other files too, so it is read again when any file goes.
    overlaps: bool = False


class Ledger(Struct):
    """The files whose rows are in the table. Rows of any other file are from a run that died."""

    purpose: str = ""
    version: int | None = None
    files: dict[int, Scanned] = {}


class CountsBySource(AccumulatorParam[dict[int, dict[str, int]]]):
    """A task that Spark runs twice overwrites its own counts."""

    def zero(self, value: dict[int, dict[str, int]]) -> dict[int, dict[str, int]]:
        return {}

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1.update(value2)
        return value1


def plan_groups(dumps: Sequence[Dump], slots: int, group_bytes: float) -> list[list[list[Dump]]]:
    """Groups of tasks of files. The largest files start first, and tiny ones share a task."""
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
    waves = 1 + sum(dump.file.size for dump in dumps) // (TASK_BYTES * slots)
    tasks: list[list[Dump]] = [[] for _ in range(min(len(dumps), waves * slots))]
    loads = [(0, number) for number in range(len(tasks))]
    for dump in dumps:
        load, number = loads[0]
        tasks[number].append(dump)
        heapq.heapreplace(loads, (load + dump.file.size + OPENING_BYTES, number))
    return tasks


def read_task(
    dumps: Sequence[Dump], selection: Selection, limits: Any, meter: Meter, counts: dict[int, dict[str, int]]
) -> Iterator[pa.RecordBatch]:
    rows: list[Any] = []
    sources = array("q")

    def batch() -> pa.RecordBatch:
        full = flat_batch(rows, ROW_TYPES[dumps[0].kind]).append_column("source", pa.array(np.array(sources)))
        del rows[:], sources[:]
        return full

    for dump in dumps:
        source, tally = dump.source, Counter[str]()
        for records in read(dump, selection, limits, tally, meter.add):
            rows += records
            sources += array("q", [source]) * len(records)
            if len(rows) >= BATCH_ROWS:
                yield batch()
        counts[source] = dict(tally)
    if rows:
        yield batch()
    meter.report()


def best_copies(records: DataFrame) -> DataFrame:
    """One row per id. The choice depends on content alone, so not on file or partition order."""
    # A moderator's mark or an edit that any copy shows must not be lost to a copy taken earlier.
    marks = [F.col("distinguished").isNull(), *([~F.col("is_edited")] if "is_edited" in records.columns else [])]
    copies = Window.partitionBy("id")
    order = copies.orderBy(~F.col("takedown").eqNullSafe("withdrawn"), "is_gone", *marks, *records.columns)
    ranked = records.withColumn("rank", F.row_number().over(order))
    return ranked.withColumn("takedown", F.max("takedown").over(copies)).where("rank = 1").drop("rank")


def keys_in(workspace: Workspace, table: str, column: str) -> Keys:
    batches = workspace.batches(table, [column], latest=True)
    return distinct(np.concatenate([keys_of([]), *(keys_of(batch[0]) for batch in batches)]))


class Scanner:
    def __init__(self, job: Job, table: str, kind: Kind) -> None:
        self.job, self.table = job, table
        self.schema = spark_schema(ROW_TYPES[kind]).add("source", "long")
        self.place = job.workspace.own(f"scans/{table}.json")
        self.ledger = Ledger()
        if files.exists(self.place):
            self.ledger = msgspec.json.decode(files.read_bytes(self.place), type=Ledger)

    def save(self) -> None:
        self.ledger.version = self.job.workspace.version(self.table)
        files.write_bytes(self.place, msgspec.json.encode(self.ledger))

    def forget_stale(self, dumps: Sequence[Dump], purpose: str, keep_absent: bool) -> None:
        """Leaves in the ledger and the table only the files that need no new reading."""
        known, version = self.ledger.files, self.job.workspace.version(self.table)
        if purpose != self.ledger.purpose or version is None or version < (self.ledger.version or 0):
            known = {}
        limits = self.job.settings.scan
        present = {dump.source for dump in dumps}
        unfit = {source for source, file in known.items() if is_too_unreadable(file.counts, limits)}
        if gone := unfit | (set() if keep_absent else known.keys() - present):
            self.refuse_great_loss(dumps, [known[source] for source in gone])
            say(f"{self.table}: {len(gone):,} file(s) removed or changed, such as {known[min(gone)].uri}")
            known = {source: file for source, file in known.items() if source not in gone and not file.overlaps}
        if len(known) == len(self.ledger.files) and version == self.ledger.version:
            self.ledger.purpose = purpose
            return
        # The ledger goes first: rows that it does not list are harmless, and the reverse is not.
        self.ledger = Ledger(purpose, None, known)
        files.write_bytes(self.place, msgspec.json.encode(self.ledger))
        if known:
            self.job.check_lease()
            rows = self.job.address(self.table).replace("`", "``")
            self.job.spark.sql(f"DELETE FROM delta.`{rows}` WHERE source NOT IN ({','.join(map(str, known))})")
            self.save()

    def refuse_great_loss(self, dumps: Sequence[Dump], gone: Sequence[Scanned]) -> None:
        """Giving only the new month, or forgetting to mount a disk, would throw away hours of scanning."""
        names = {dump.file.name for dump in dumps}
        lost = sum(file.counts.get("lines", 0) for file in gone if file.uri.rsplit("/", 1)[-1] not in names)
        if lost > max(
            LINES_WORTH_GUARDING, sum(file.counts.get("lines", 0) for file in self.ledger.files.values()) / 2
        ):
            raise UserError(
                f"Most of the files scanned before are not among --dumps, such as {gone[0].uri}. "
                f"Give the old files along with the new, or drop them with --force {self.table}."
            )

    def read_group(self, tasks: list[list[Dump]], selection: Any, meters: str) -> None:
        context, limits = self.job.spark.sparkContext, self.job.settings.scan
        counted = context.accumulator({}, CountsBySource())
        shared_tasks = context.broadcast(tasks)

        def scan_files(numbers: Any) -> Iterator[pa.RecordBatch]:
            freeze_libraries()
            counts: dict[int, dict[str, int]] = {}
            for number in [number for batch in numbers for number in batch["id"].to_pylist()]:
                yield from read_task(shared_tasks.value[number], selection.value, limits, Meter(meters, number), counts)
            counted.add(counts)
            forget_archives()

        rows = self.job.spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(scan_files, self.schema)
        self.job.write(self.table, rows, append=bool(self.ledger.files))
        for dump in (dump for task in tasks for dump in task):
            self.ledger.files[dump.source] = Scanned(dump.file.uri, counted.value[dump.source])
        self.save()

    def remove_copies(self) -> int:
        """Returns how many rows the table is left with."""
        workspace = self.job.workspace
        total = sum(part.metadata.num_rows for part in workspace.parts(self.table, latest=True))
        if total <= IDS_FOR_THE_DRIVER and len(keys_in(workspace, self.table, "id")) == total:
            return int(total)
        rows = self.job.table(self.table)
        repeated = rows.groupBy("id").count().where("count > 1").select("id")
        if repeated.isEmpty():
            return int(total)
        repeated = self.job.pin(repeated)
        copies = rows.join(repeated, "id", "left_semi")
        for (source,) in copies.select("source").distinct().collect():
            self.ledger.files[source].overlaps = True
        self.save()
        self.job.write(self.table, rows.join(repeated, "id", "left_anti").unionByName(best_copies(copies)))
        self.save()
        return self.job.table(self.table).count()


def scan(
    job: Job,
    table: str,
    kind: Kind,
    dumps: Sequence[Dump],
    selection: Selection,
    purpose: str,
    keep_absent: bool = False,
) -> dict[str | None, int]:
    """Brings the table up to date with these files, and returns the funnel's counts.

    `purpose` stands for the selection: files read for the same purpose are not read again.
    The rows of a file that is no longer given are deleted, unless `keep_absent`.
    """
    scanner = Scanner(job, table, kind)
    scanner.forget_stale(dumps, purpose, keep_absent)
    unread = [dump for dump in dumps if dump.source not in scanner.ledger.files]
    if not dumps:
        job.write(table, job.spark.createDataFrame([], scanner.schema))
        scanner.save()
    shared = job.spark.sparkContext.broadcast(selection)
    with bar(table, sum(dump.file.size for dump in unread), "B") as progress:
        for tasks in plan_groups(unread, job.slots, job.settings.scan.group_mb * 2**20):
            meters = job.scratch()
            with watching(meters, progress, sum(dump.file.size for task in tasks for dump in task)):
                scanner.read_group(tasks, shared, meters)
    shared.unpersist()
    kept = scanner.remove_copies()
    scanned = scanner.ledger.files.values()
    totals: Counter[Any] = Counter()
    for file in scanned:
        totals.update(file.counts)
    job.notes |= {
        "files": len(scanned),
        "files_read": len(unread),
        "unreadable_lines": {file.uri: bad for file in scanned if (bad := file.counts.get("unreadable"))},
    }
    lines, found = totals.pop("lines", 0), totals.pop("kept", 0)
    unwanted = "not_a_moderator" if table == "mod_replies" else "not_needed"
    return {None: kept, "duplicate": found - kept, unwanted: lines - found - totals.total(), **totals}
