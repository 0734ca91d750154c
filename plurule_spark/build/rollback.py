"""Undoing a build that is refused part of the way, so that a slip of the hand costs no finished work."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.storage.job import Job
from plurule_spark.storage.ledger import SCANNED_TABLES, Ledger


class WouldEmptyError(UserError):
    """The build would leave an earlier benchmark with no instance."""


class Snapshot:
    """The manifest, the ledgers and the version of each table, as they were before a build."""

    def __init__(self, job: Job, tables: Sequence[str]) -> None:
        self.job, workspace = job, job.workspace
        self.manifest = copy.deepcopy(workspace.manifest)
        self.ledgers = {table: job.ledger(table) for table in SCANNED_TABLES}
        self.versions = {table: workspace.version(table) for table in (*tables, "splits")}

    def has_new_scan(self) -> bool:
        """Whether the build has finished a new scan, and found rules for it."""
        workspace = self.job.workspace
        if all(workspace.version(table) == self.versions[table] for table in SCANNED_TABLES):
            return False
        records = [workspace.manifest.stages.get(table) for table in (*SCANNED_TABLES, "subreddits")]
        return all(record and not record.interrupted for record in records) and not workspace.is_outdated("subreddits")

    def restore(self) -> None:
        """Put everything back, but for the tables that the build made for the first time."""
        workspace, manifest = self.job.workspace, self.manifest
        if not manifest.stages and workspace.manifest.stages:
            return  # a first build has replaced nothing, and the next one goes on from it
        for table, version in self.versions.items():
            is_changed = workspace.version(table) != version
            is_new = version is None or (table != "splits" and table not in manifest.stages)
            if is_changed and is_new:
                if table in workspace.manifest.stages:
                    manifest.stages[table] = workspace.manifest.stages[table]
                continue
            if is_changed:
                self.restore_table(table)
            if table in self.ledgers:
                workspace.save_ledger(table, self.ledgers[table])
        workspace.manifest = manifest
        workspace.save_manifest()

    def restore_table(self, table: str) -> None:
        workspace, version = self.job.workspace, self.versions[table]
        if table in self.ledgers:
            workspace.save_ledger(table, Ledger())  # a ledger must never list rows that its table lacks
        self.job.table(table).run_sql(f"RESTORE TABLE {{table}} TO VERSION AS OF {version}")
        # Delta restores by committing a new version.
        restored = workspace.version(table)
        for holder in (self.manifest.stages.get(table), self.ledgers.get(table)):
            if holder and restored and holder.version == version:
                holder.version = restored


def is_refusal(error: Exception) -> bool:
    """A crash, a full disk or a model that fails for now is no refusal: the next build resumes after those."""
    if isinstance(error, UserError):
        return not isinstance(error, UnansweredError)
    return "plurule_spark.errors.UserError" in str(error)  # raised inside a task


@contextmanager
def undone_if_refused(job: Job, tables: Sequence[str]) -> Iterator[None]:
    """Put the tables and the manifest back if the block is refused."""
    snapshot = Snapshot(job, tables)
    try:
        yield
    except Exception as error:
        # Once new dumps have been accepted, a model that cannot be reached must not cost hours of scanning.
        if isinstance(error, WouldEmptyError) or (is_refusal(error) and not snapshot.has_new_scan()):
            job.check_lease()
            snapshot.restore()
        raise
