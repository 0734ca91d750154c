"""Scanning dumps into a Delta table, with one commit for each group of files and one row for each record."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyspark.accumulators import AccumulatorParam
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.errors import UserError
from plurule_spark.progress import Meter, bar, say, watching
from plurule_spark.schema.digest import digest
from plurule_spark.schema.reddit import UNNAMED_IMAGE
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.file import REFUSED, WHY_REFUSED, all_refused
from plurule_spark.sources.dumps.records import RECORD_VERSION
from plurule_spark.sources.dumps.scan_tasks import plan_groups, read_task
from plurule_spark.sources.dumps.search import IdSearch, distinct, keys_of
from plurule_spark.sources.dumps.selections import Selection, WantedIds, is_too_unreadable
from plurule_spark.spark.compute import spark_schema
from plurule_spark.spark.tasks import forget_archives, freeze_libraries
from plurule_spark.storage.job import Counts, Job
from plurule_spark.storage.ledger import Ledger, ScannedFile

LINES_WORTH_GUARDING = 100_000_000  # some minutes of scanning
IDS_FOR_THE_DRIVER = 2_000_000  # 16 MB of keys, which the driver sorts faster than Spark plans a query
SCAN_REASONS = {
    "duplicate": "Another copy of the record was kept.",
    "unreadable": "The line or row is not a record.",
    REFUSED: WHY_REFUSED,
}
ID_SCAN_REASONS = {"not_needed": "The record is not part of any wanted discussion.", **SCAN_REASONS}


def selection_key(*selection: object) -> str:
    """A digest of what decides which records a scan keeps."""
    return digest([1, *selection])  # the 1 is in every key that a ledger holds


class CountsBySource(AccumulatorParam[dict[int, dict[str, int]]]):
    """Accumulates line counts by file. A task that Spark runs twice overwrites its counts, and adds none."""

    def zero(self, value: dict[int, dict[str, int]]) -> dict[int, dict[str, int]]:
        return {}

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1.update(value2)
        return value1


def best_copies(records: DataFrame) -> DataFrame:
    """One row per id. The choice depends on content alone, so not on file or partition order."""
    # A moderator's mark or an edit that any copy shows must not be lost to a copy taken earlier.
    # After those, a copy from a source with all its columns wins.
    marks = [F.col("distinguished").isNull()]
    of_any_copy = ["takedown"]
    if "is_edited" in records.columns:
        marks += [~F.col("is_edited"), F.col("edits_unknown").isNotNull()]
        of_any_copy.append("has_meta")
    else:
        marks += [F.col("marks_unknown").isNotNull(), F.array_contains("image_urls", UNNAMED_IMAGE)]
    copies = Window.partitionBy("id")
    order = copies.orderBy(~F.col("takedown").eqNullSafe("withdrawn"), "is_gone", *marks, *records.columns)
    ranked = records.withColumn("rank", F.row_number().over(order))
    merged = ranked.withColumns({name: F.max(name).over(copies) for name in of_any_copy})
    return merged.where("rank = 1").drop("rank")


def must_read_again(file: ScannedFile) -> UserError:
    return UserError(
        f"{file.uri} must be read again for this build, and it is absent. "
        "Put it back, or give --dumps to build from the files that are left."
    )


class Scanner:
    """Keeps one table in step with a set of dump files. It reports what it read in `notes`."""

    def __init__(self, job: Job, table: str, notes: dict[str, Any], start_afresh: bool = False) -> None:
        self.job, self.table, self.notes = job, table, notes
        self.schema = spark_schema(ROW_TYPES[table]).add("source", "long")
        self.ledger = Ledger() if start_afresh else job.workspace.ledger(table)
        self.earlier_record = job.workspace.manifest.stages.get(table)

    def scan(
        self, dumps: Sequence[Dump], selection: Selection, key: str, limits: Scan, absent: Collection[int] = ()
    ) -> Counts:
        """Bring the table up to date with these files, and return the funnel's counts.

        A file that was read under the same selection `key` is not read again. The rows of a file that
        is not among `dumps` are deleted, unless its source is in `absent`.
        """
        compute = self.job.compute
        self.keep_only(self.files_to_keep(dumps, key, limits, absent), key)
        unread = [dump for dump in dumps if dump.source not in self.ledger.files]
        if not dumps and not self.ledger.files:
            self.job.write(self.table, compute.spark.createDataFrame([], self.schema))
            self.save()
        shared = compute.spark.sparkContext.broadcast(selection)
        with bar(self.table, sum(dump.file.size for dump in unread), "B") as progress:
            for tasks in plan_groups(unread, compute.slots, limits.group_mb * 2**20):
                meters = compute.scratch()
                with watching(meters, progress, sum(dump.file.size for task in tasks for dump in task)):
                    self.read_group(tasks, shared, limits, meters)
        shared.unpersist()
        self.write_notes(len(unread))
        self.report_refused()
        return self.counts(self.remove_duplicates())

    def scan_for_ids(
        self, dumps: Sequence[Dump], field: str, ids: Iterable[str], limits: Scan, absent: Collection[int] = ()
    ) -> Counts:
        """Scan for the records whose `field` holds one of these ids. See `scan`."""
        chunks = ids.chunks if isinstance(ids, pa.ChunkedArray) else [ids]
        keys = distinct(np.concatenate([keys_of([]), *map(keys_of, chunks)]))
        key = selection_key(field, hashlib.sha256(keys.tobytes()).hexdigest())
        return self.scan(dumps if len(keys) else [], WantedIds(IdSearch(field, keys)), key, limits, absent)

    def subreddits_found(self) -> set[str]:
        return set(self.job.workspace.count_by(self.table, "subreddit", latest=True))

    def write_notes(self, files_read: int) -> None:
        scanned = self.ledger.files.values()
        unreadable = {file.uri: count for file in scanned if (count := file.counts.get("unreadable"))}
        self.notes |= {"files": len(scanned), "files_read": files_read, "unreadable_lines": unreadable}
        if incomplete := [file.uri for file in scanned if file.is_incomplete]:
            self.notes["remarks"] = [
                f"{len(incomplete):,} absent file(s), such as {incomplete[0]}, were not searched for new discussions"
            ]

    def report_refused(self) -> None:
        """Say how many records were refused for lack of `_meta`, and stop if that leaves nothing."""
        counts = [file.counts for file in self.ledger.files.values()]
        refused, lines, kept = (sum(own.get(key, 0) for own in counts) for key in (REFUSED, "lines", "kept"))
        if not refused:
            return
        first = min(file.uri for file in self.ledger.files.values() if file.counts.get(REFUSED))
        if refused == lines or (self.table == "mod_replies" and not kept):
            raise all_refused(first)
        self.notes.setdefault("remarks", []).append(f"{refused:,} left out, as in {first}. {WHY_REFUSED}")

    def counts(self, kept: int) -> Counts:
        """The number of scanned lines by drop reason. The key None has the rows that are kept."""
        totals: Counter[Any] = Counter()
        for file in self.ledger.files.values():
            totals.update(file.counts)
        lines, found = totals.pop("lines", 0), totals.pop("kept", 0)
        unwanted = "not_a_moderator" if self.table == "mod_replies" else "not_needed"
        return {None: kept, "duplicate": found - kept, unwanted: lines - found - totals.total(), **totals}

    def save(self) -> None:
        """Save the ledger with the table's current version."""
        self.ledger.version = self.job.workspace.version(self.table)
        self.job.workspace.save_ledger(self.table, self.ledger)

    def files_to_keep(
        self, dumps: Sequence[Dump], selection_key: str, limits: Scan, absent: Collection[int]
    ) -> dict[int, ScannedFile]:
        """The scanned files whose rows stay: those that need no new reading, and the `absent` ones."""
        ledger = self.ledger
        version = self.job.workspace.version(self.table)
        has_rows = version is not None and version >= (ledger.version or 0)
        is_same_selection = selection_key == ledger.selection_key
        present, kept = {dump.source for dump in dumps}, {}
        for source, file in ledger.files.items():
            is_reusable = (
                has_rows and file.record_version == RECORD_VERSION and not is_too_unreadable(file.counts, limits)
            )
            if source in absent:
                # If more discussions are wanted, its rows are incomplete but still right.
                # If other moderator replies are wanted, its rows are wrong.
                if not is_reusable or (self.table == "mod_replies" and not is_same_selection):
                    raise must_read_again(file)
                kept[source] = msgspec.structs.replace(file, is_incomplete=file.is_incomplete or not is_same_selection)
            elif source in present and is_reusable and is_same_selection and not file.is_incomplete:
                kept[source] = file
        if gone := [file for source, file in ledger.files.items() if source not in present and source not in absent]:
            if not self.job.workspace.is_imported:  # an import's instances already hold the text
                self.refuse_large_loss(dumps, gone)
            say(f"{self.table}: {len(gone):,} file(s) removed or changed, such as {gone[0].uri}")
        if len(kept) == len(ledger.files):
            return kept
        return {source: file for source, file in kept.items() if source in absent or not file.overlaps}

    def keep_only(self, kept: dict[int, ScannedFile], selection_key: str) -> None:
        """Delete the rows and ledger entries of all files but `kept`."""
        workspace = self.job.workspace
        if len(kept) == len(self.ledger.files) and workspace.version(self.table) == self.ledger.version:
            self.ledger = Ledger(selection_key, self.ledger.version, kept)
            self.save()
            return
        # Save the ledger first: after a crash, unlisted rows are harmless, but listed files without rows are not.
        self.ledger = Ledger(selection_key, None, kept)
        workspace.save_ledger(self.table, self.ledger)
        if kept:
            self.job.run_sql(f"DELETE FROM {{table}} WHERE source NOT IN ({','.join(map(str, kept))})", self.table)
            self.save()

    def refuse_large_loss(self, dumps: Sequence[Dump], gone: Sequence[ScannedFile]) -> None:
        """Refuse to delete most of a long scan, as a build that is given only the new month would."""
        names = {dump.file.name for dump in dumps}
        lost = sum(file.counts.get("lines", 0) for file in gone if file.uri.rsplit("/", 1)[-1] not in names)
        total = sum(file.counts.get("lines", 0) for file in self.ledger.files.values())
        if lost > max(LINES_WORTH_GUARDING, total / 2):
            raise UserError(
                f"Most of the files scanned before are not among --dumps, such as {gone[0].uri}. "
                f"Give the old files along with the new, or drop them with --force {self.table}."
            )

    def read_group(self, tasks: list[list[Dump]], selection: Any, limits: Scan, meters: str) -> None:
        """Read one group of files in tasks, commit their rows, and add the files to the ledger."""
        context = self.job.compute.spark.sparkContext
        counted = context.accumulator({}, CountsBySource())
        shared_tasks = context.broadcast(tasks)

        def scan_files(numbers: Any) -> Iterator[pa.RecordBatch]:
            freeze_libraries()
            counts: dict[int, dict[str, int]] = {}
            for number in [number for batch in numbers for number in batch["id"].to_pylist()]:
                yield from read_task(shared_tasks.value[number], selection.value, limits, Meter(meters), counts)
            counted.add(counts)
            forget_archives()

        rows = self.job.compute.spark.range(len(tasks), numPartitions=len(tasks)).mapInArrow(scan_files, self.schema)
        self.job.write(self.table, rows, append=bool(self.ledger.files))
        for dump in (dump for task in tasks for dump in task):
            self.ledger.files[dump.source] = ScannedFile(
                dump.file.uri, counted.value[dump.source], record_version=RECORD_VERSION
            )
        self.save()

    def remove_duplicates(self) -> int:
        """Keep one row for each id, and return how many rows are left."""
        workspace = self.job.workspace
        total = workspace.count(self.table)
        if total <= IDS_FOR_THE_DRIVER:
            keys = [keys_of(batch[0]) for batch in workspace.batches(self.table, ["id"], latest=True)]
            if not keys or len(distinct(np.concatenate(keys))) == total:
                return total
        rows = self.job.read(self.table)
        repeated = rows.groupBy("id").count().where("count > 1").select("id")
        if repeated.isEmpty():
            return total
        repeated = self.job.compute.materialize(repeated)
        copies = rows.join(repeated, "id", "left_semi")
        for (source,) in copies.select("source").distinct().collect():
            self.ledger.files[source].overlaps = True
        self.save()
        self.job.write(self.table, rows.join(repeated, "id", "left_anti").unionByName(best_copies(copies)))
        self.save()
        return self.job.read(self.table).count()
