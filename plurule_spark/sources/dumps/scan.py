"""Scanning dumps into a Delta table: tasks write the rows, and the driver commits those of the finished tasks."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say, watching
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.file import REFUSED, WHY_REFUSED, all_refused
from plurule_spark.sources.dumps.repeats import best_copies, find_copies, marks_by_source
from plurule_spark.sources.dumps.scan_plan import added_up, must_read_again, plan_scan
from plurule_spark.sources.dumps.scan_tasks import Reading, Receipt, ScanTask, plan_tasks, scanned_schema
from plurule_spark.sources.dumps.selections import ModeratorReplies, is_too_unreadable
from plurule_spark.sources.dumps.wanted import Change, Wanted
from plurule_spark.spark.tasks import forget_archives, freeze_libraries
from plurule_spark.storage.job import Counts, Job
from plurule_spark.storage.ledger import Ledger, ScannedFile

LINES_WORTH_GUARDING = 100_000_000  # some minutes of scanning
SCAN_REASONS = {
    "duplicate": "Another copy of the record was kept.",
    "unreadable": "The line or row is not a record.",
    REFUSED: WHY_REFUSED,
}
ID_SCAN_REASONS = {"not_needed": "The record is not part of any wanted discussion.", **SCAN_REASONS}


class Scanner:
    """Keeps one table in step with a set of dump files. It reports what it read in `notes`."""

    def __init__(self, job: Job, table: str, notes: dict[str, Any], start_afresh: bool = False) -> None:
        self.job, self.table, self.notes = job, table, notes
        self.ledger = Ledger() if start_afresh else job.ledger(table)
        self.earlier_record = job.workspace.manifest.stages.get(table)
        self.receipts = f"{job.staging(table)}/receipts"
        if start_afresh:
            files.remove(job.staging(table))

    def scan_for_replies(
        self, dumps: Sequence[Dump], replies: ModeratorReplies, key: str, limits: Scan, absent: Collection[int] = ()
    ) -> Counts:
        """Scan for moderators' replies. `key` is a digest of what decides which ones. See `scan`."""
        # An absent file's rows would be wrong, where in a scan for ids they are only incomplete.
        if key != self.ledger.selection_key and (lost := self.ledger.files.keys() & absent):
            raise must_read_again(self.ledger.files[min(lost)])
        return self.scan(dumps, self.task(replies, None, key, limits), absent, {})

    def scan_for_ids(self, dumps: Sequence[Dump], wanted: Wanted, limits: Scan, absent: Collection[int] = ()) -> Counts:
        """Scan for the wanted records. A file that was read before is read only if it can hold new ones. See `scan`."""
        key = wanted.selection_key()
        earlier = None if key == self.ledger.selection_key else self.wanted_before(wanted.field)
        files.write_bytes(f"{self.job.selections(self.table)}/{key}", wanted.to_bytes())
        first_pass = self.job.ledger("mod_replies").files if wanted.has_times else {}
        last_times = {source: file.last_time for source, file in first_pass.items()}
        return self.scan(dumps if len(wanted.keys) else [], self.task(wanted, earlier, key, limits), absent, last_times)

    def wanted_before(self, field: str) -> Wanted | None:
        """The ids of this field that the ledger's files were searched for, if they are known."""
        stored = f"{self.job.selections(self.table)}/{self.ledger.selection_key}"
        if not self.ledger.files or not files.exists(stored):
            return None
        earlier = Wanted.from_bytes(field, files.read_bytes(stored))
        return earlier if earlier.selection_key() == self.ledger.selection_key else None

    def task(self, sought: ModeratorReplies | Wanted, earlier: Wanted | None, key: str, limits: Scan) -> ScanTask:
        parts, meters = self.job.table(self.table).parts_folder, self.job.compute.scratch()
        return ScanTask(self.table, sought, earlier, key, limits, parts, self.receipts, meters)

    def scan(
        self, dumps: Sequence[Dump], task: ScanTask, absent: Collection[int], last_times: Mapping[int, int | None]
    ) -> Counts:
        """Bring the table up to date with these files, and return the funnel's counts.

        The rows of a file that is not among `dumps` are deleted, unless its source is in `absent`.
        """
        self.check_missing_files(dumps, absent)
        change = Change(task.earlier, task.sought) if task.earlier and isinstance(task.sought, Wanted) else None
        kept, readings = plan_scan(self.ledger, dumps, absent, task.selection_key, change, last_times, task.limits)
        self.refuse_loss_of_marks(kept, absent)
        self.keep_only(kept)
        receipts, unread = self.finished_before(readings, task)
        self.commit(receipts + self.read(unread, task), task.selection_key)
        self.write_notes(len(unread))
        self.report_refused()
        self.remove_repeats()
        return self.counts(self.job.workspace.count(self.table))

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

    def check_missing_files(self, dumps: Sequence[Dump], absent: Collection[int]) -> None:
        """Report the scanned files that are gone, and forget all files if the table has lost their rows."""
        scanned, version = self.ledger.files, self.job.workspace.version(self.table)
        present = {dump.source for dump in dumps}
        if gone := [file for source, file in scanned.items() if source not in present and source not in absent]:
            if not self.job.workspace.is_imported:  # an import's instances already hold the text
                self.refuse_large_loss(dumps, gone)
            say(f"{self.table}: {len(gone):,} file(s) removed or changed, such as {gone[0].uri}")
        if version is None or version < (self.ledger.version or 0):
            if lost := scanned.keys() & absent:
                raise must_read_again(scanned[min(lost)])
            self.ledger = Ledger()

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

    def refuse_loss_of_marks(self, kept: Collection[int], absent: Collection[int]) -> None:
        """Refuse to delete rows whose takedown marks may have come from a file that cannot be read again."""
        scanned = self.ledger.files
        if self.job.workspace.is_imported:  # an import's instances already hold the marks
            return
        if any(file.overlaps for source, file in scanned.items() if source not in kept):
            for source, file in scanned.items():
                if file.lends_marks and source in absent:
                    raise must_read_again(file)

    def keep_only(self, kept: dict[int, ScannedFile]) -> None:
        """Delete the rows and ledger entries of all files but `kept`. If that is none, `commit` empties the table."""
        job, key = self.job, self.ledger.selection_key
        if len(kept) == len(self.ledger.files) and job.workspace.version(self.table) == self.ledger.version:
            self.ledger = Ledger(key, self.ledger.version, kept)
            self.save()
            return
        # Save the ledger first: after a crash, unlisted rows are harmless, but listed files without rows are not.
        self.ledger = Ledger(key, None, kept)
        job.workspace.save_ledger(self.table, self.ledger)
        if kept:
            found = job.read(self.table).select("source").distinct().collect()
            if unlisted := [(source,) for (source,) in found if source not in kept]:
                job.table(self.table).replace_rows(job.compute.spark.createDataFrame(unlisted, "source long"))
            self.save()

    def finished_before(self, readings: Sequence[Reading], task: ScanTask) -> tuple[list[Receipt], list[Reading]]:
        """The receipts that a scan which did not end has left for these readings, and the readings that have none."""
        unread, receipts = {reading.name(task.selection_key): reading for reading in readings}, []
        names = files.names_in(self.receipts)
        parts = set(files.names_in(task.parts)) if names else set()
        for name in names:
            try:
                receipt = msgspec.json.decode(files.read_bytes(f"{self.receipts}/{name}"), type=Receipt)
            except msgspec.DecodeError:
                continue  # cut short by a loss of power
            is_whole = all(part.name in parts for part in receipt.parts)
            is_readable = not any(is_too_unreadable(file.counts, task.limits) for file in receipt.files.values())
            if is_whole and is_readable and all(reading in unread for reading in receipt.readings):
                receipts.append(receipt)
                for reading in receipt.readings:
                    del unread[reading]
        return receipts, list(unread.values())

    def read(self, readings: Sequence[Reading], task: ScanTask) -> list[Receipt]:
        """Read the files in one Spark job, so that any core that is free, or that joins, takes the next task."""
        if not readings:
            return []
        context, tasks = self.job.compute.spark.sparkContext, plan_tasks(readings, task.limits)
        shared, size = context.broadcast(task), sum(reading.dump.file.size for reading in readings)

        def run(own: list[Reading]) -> Receipt:
            freeze_libraries()
            receipt = shared.value.run(own)
            forget_archives()
            return receipt

        with bar(self.table, size, "B") as progress, watching(task.meters, progress, size):
            receipts = context.parallelize(tasks, len(tasks)).map(run).collect()
        shared.unpersist()
        return receipts

    def commit(self, receipts: Sequence[Receipt], selection_key: str) -> None:
        """Add the finished tasks' rows to the table and their files to the ledger: both or, after a crash, neither."""
        job = self.job
        job.table(self.table).prepare_for_parts(scanned_schema(self.table), keep_rows=bool(self.ledger.files))
        self.save()
        scanned = dict(self.ledger.files)
        for receipt in receipts:
            scanned |= {source: added_up(scanned.get(source), file) for source, file in receipt.files.items()}
        after = Ledger(selection_key, (self.ledger.version or 0) + 1, scanned)
        if parts := [part for receipt in receipts for part in receipt.parts]:
            self.ledger.pending = after
            self.save()
            job.table(self.table).append_parts(parts)
        self.ledger = after
        self.save()
        files.remove(job.staging(self.table))

    def remove_repeats(self) -> None:
        """Keep one row for each id. Only the table's files that hold a repeated one are written again."""
        scanned = self.ledger.files
        if (copies := find_copies(self.job, self.table, scanned)) is not None:
            for source, has_marks in marks_by_source(copies):
                scanned[source].overlaps = True
                scanned[source].lends_marks |= has_marks
            self.save()
            self.job.table(self.table).replace_rows(copies.select("id").distinct(), best_copies(copies))
        for file in scanned.values():
            file.is_checked = True
        self.save()
