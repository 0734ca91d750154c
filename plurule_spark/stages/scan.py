"""Scanning dumps into a Delta table: in groups of files, each file once, each record once."""

import heapq
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyspark.accumulators import AccumulatorParam
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.dumps.find import Dump, Kind
from plurule_spark.dumps.read import Selection, is_too_unreadable, read
from plurule_spark.dumps.records import RECORD_VERSION, Comment, Submission
from plurule_spark.dumps.search import Keys, distinct, keys_of
from plurule_spark.errors import UserError
from plurule_spark.job import Job, spark_schema
from plurule_spark.ledger import Ledger, ScannedFile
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


def must_read_again(file: ScannedFile) -> UserError:
    return UserError(
        f"{file.uri} must be read again for this build, and it is absent. "
        "Put it back, or give --dumps to build from the files that are left."
    )


class Scanner:
    def __init__(self, job: Job, table: str, kind: Kind) -> None:
        self.job, self.table = job, table
        self.schema = spark_schema(ROW_TYPES[kind]).add("source", "long")
        self.ledger = job.workspace.ledger(table)

    def save(self) -> None:
        self.ledger.version = self.job.workspace.version(self.table)
        self.job.workspace.save_ledger(self.table, self.ledger)

    def files_to_keep(
        self, dumps: Sequence[Dump], selection_key: str, absent: Collection[int]
    ) -> dict[int, ScannedFile]:
        """The scanned files whose rows stay: those that need no new reading, and the `absent` ones."""
        ledger, limits = self.ledger, self.job.settings.scan
        version = self.job.workspace.version(self.table)
        has_rows = version is not None and version >= (ledger.version or 0)
        is_same_selection = selection_key == ledger.selection_key
        present, kept = {dump.source for dump in dumps}, {}
        for source, file in ledger.files.items():
            is_sound = has_rows and file.record_version == RECORD_VERSION and not is_too_unreadable(file.counts, limits)
            if source in absent:
                # More discussions leave its rows right, if incomplete. Other moderator replies do not.
                if not is_sound or (self.table == "mod_replies" and not is_same_selection):
                    raise must_read_again(file)
                kept[source] = msgspec.structs.replace(file, is_incomplete=file.is_incomplete or not is_same_selection)
            elif source in present and is_sound and is_same_selection and not file.is_incomplete:
                kept[source] = file
        if gone := [file for source, file in ledger.files.items() if source not in present and source not in absent]:
            self.refuse_great_loss(dumps, gone)
            say(f"{self.table}: {len(gone):,} file(s) removed or changed, such as {gone[0].uri}")
        if len(kept) == len(ledger.files):
            return kept
        return {source: file for source, file in kept.items() if source in absent or not file.overlaps}

    def keep_only(self, kept: dict[int, ScannedFile], selection_key: str) -> None:
        """Deletes the rows of every other file."""
        workspace = self.job.workspace
        if len(kept) == len(self.ledger.files) and workspace.version(self.table) == self.ledger.version:
            self.ledger = Ledger(selection_key, self.ledger.version, kept)
            self.save()
            return
        # The ledger goes first: rows that it does not list are harmless, and the reverse is not.
        self.ledger = Ledger(selection_key, None, kept)
        workspace.save_ledger(self.table, self.ledger)
        if kept:
            self.job.run_sql(f"DELETE FROM {{table}} WHERE source NOT IN ({','.join(map(str, kept))})", self.table)
            self.save()

    def refuse_great_loss(self, dumps: Sequence[Dump], gone: Sequence[ScannedFile]) -> None:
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
            self.ledger.files[dump.source] = ScannedFile(
                dump.file.uri, counted.value[dump.source], record_version=RECORD_VERSION
            )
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
    selection_key: str,
    absent: Collection[int] = (),
) -> dict[str | None, int]:
    """Brings the table up to date with these files, and returns the funnel's counts.

    A file that was read under the same `selection_key` is not read again. The rows of a file that
    is not among `dumps` are deleted, unless its source is in `absent`.
    """
    scanner = Scanner(job, table, kind)
    scanner.keep_only(scanner.files_to_keep(dumps, selection_key, absent), selection_key)
    unread = [dump for dump in dumps if dump.source not in scanner.ledger.files]
    if not dumps and not scanner.ledger.files:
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
    if incomplete := [file.uri for file in scanned if file.is_incomplete]:
        job.notes["remarks"] = [
            f"{len(incomplete):,} absent file(s), such as {incomplete[0]}, were not searched for the new discussions"
        ]
    lines, found = totals.pop("lines", 0), totals.pop("kept", 0)
    unwanted = "not_a_moderator" if table == "mod_replies" else "not_needed"
    return {None: kept, "duplicate": found - kept, unwanted: lines - found - totals.total(), **totals}
