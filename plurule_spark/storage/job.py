"""A command that writes to a workspace: its lease, its writes to tables, and its records in the manifest."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.schema.arrow import schema_of
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, spark_schema
from plurule_spark.storage import delta
from plurule_spark.storage.lease import Lease
from plurule_spark.storage.ledger import Ledger
from plurule_spark.storage.manifest import StageRecord
from plurule_spark.storage.parts import Part
from plurule_spark.storage.spark_tables import ConnectorTable, DirectTable
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Rows by drop reason. None stands for the rows that are kept.
Counts = dict[str | None, int]


class Job:
    """The workspace, settings and Spark session of one command. All writes to tables go through it."""

    def __init__(self, workspace: Workspace, settings: Settings, spark: "SparkSession | None" = None) -> None:
        self.workspace, self.settings = workspace, settings
        self.compute = Compute(settings.spark, workspace.internal_folder, spark)
        self.lease: Lease | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the workspace's lease. Every write happens inside this block."""
        workspace, compute = self.workspace, self.compute
        if compute.is_provided:
            _ = compute.spark  # it is running already, so an unsupported session is refused before any work
        workspace.check_is_ours()
        with Lease(workspace.internal_path("lease")) as self.lease:
            workspace.manifest = workspace.read_manifest()  # another command may have written since
            workspace.save_manifest()
            # Executors that wrote to disks of their own would leave tables with most of their rows missing.
            if compute.is_provided and not compute.executors_can_see(self.lease.folder):
                raise UserError(
                    f"The executors cannot see {workspace.uri}. Put the workspace on shared or object storage."
                )
            try:
                yield
            finally:
                with suppress(OSError, UserError):
                    self.lease.check()
                    compute.clear_scratch()

    def check_lease(self) -> None:
        assert self.lease, "tables are written inside Job.writing"
        self.lease.check()

    def table(self, name: str) -> ConnectorTable:
        """The table as Spark reads and writes it, in the quicker way where that is possible."""
        uri = self.workspace.table_uri(name)
        kind = DirectTable if DirectTable.is_possible(uri) else ConnectorTable
        return kind(uri, self.staging(name), self.compute, self.check_lease)

    def read(self, table: str, follow: bool = False) -> "DataFrame":
        """The table as a Spark DataFrame. A column that is newer than the table is null.

        Only with `follow` is the frame sure to show what is committed later.
        """
        from pyspark.sql import functions as F

        frame = self.table(table).follow() if follow else self.table(table).read()
        fields = spark_schema(ROW_TYPES[table]).fields if table in ROW_TYPES else []
        present = frame.columns
        absent = {field.name: F.lit(None).cast(field.dataType) for field in fields if field.name not in present}
        return frame.withColumns(absent) if absent else frame

    def write(self, table: str, frame: "DataFrame", append: bool = False) -> None:
        """Append a Spark DataFrame, or else replace the table with it."""
        self.table(table).write(frame, append)

    def write_parts(self, table: str, parts: Sequence[Part]) -> None:
        """Replace the table with the files that tasks have written into its `parts_folder`."""
        self.table(table).replace_with_parts(parts, schema_of(ROW_TYPES[table]))

    def write_arrow(self, table: str, rows: pa.Table, append: bool = False, replace_where: str | None = None) -> None:
        """Append the rows, replace those that meet `replace_where`, or else replace the table.

        It uses `deltalake` unless the user provided Spark.
        """
        uri = self.workspace.table_uri(table)
        if self.compute.is_provided or not delta.can_write(uri):
            self.table(table).save(self.compute.spark.createDataFrame(rows), append, replace_where)
        else:
            self.check_lease()
            delta.write(uri, rows, append, replace_where)

    def ledger(self, table: str) -> Ledger:
        """The dump files whose rows are in the latest version of a scanned table."""
        return self.workspace.ledger(table).settled(self.workspace.version(table))

    def staging(self, table: str) -> str:
        """The folder for what a scan has finished and not yet committed. Unlike scratch space, it outlives a crash."""
        return self.workspace.internal_path(f"scans/{table}/staging")

    def selections(self, table: str) -> str:
        """The folder that holds the ids that a scan wanted, under its selection key."""
        return self.workspace.internal_path(f"scans/{table}/wanted")

    def delete_history(self, table: str) -> None:
        """Delete the table's earlier and uncommitted files, which can hold text that has since been withdrawn."""
        self.check_lease()
        record = self.workspace.manifest.stages.get(table)
        # Readers see an earlier version of an unfinished table, and its scan resumes from the uncommitted files.
        if record is None or record.interrupted or self.workspace.version(table) is None:
            return
        files.remove(self.staging(table))
        uri = self.workspace.table_uri(table)
        current = set(delta.file_names(delta.open_table(uri)))
        for name in files.names_in(uri):
            if name.startswith("part-") and name not in current:
                files.remove(f"{uri}/{name}")
        for key in set(files.names_in(self.selections(table))) - {self.ledger(table).selection_key}:
            files.remove(f"{self.selections(table)}/{key}")

    def begin(self, table: str) -> None:
        """Mark a table as being written. Until `finish`, readers see its earlier version."""
        self.workspace.check_is_ours([table])
        if record := self.workspace.manifest.stages.get(table):
            record.interrupted = True
            self.workspace.save_manifest()

    def finish(
        self,
        table: str,
        started: float,
        notes: dict[str, Any],
        fingerprint: dict[str, Any] | None = None,
        counts: Counts | None = None,
        reasons: Mapping[str, str] | None = None,
    ) -> StageRecord:
        """Record a table as finished. Without `counts`, its rows are counted by their `drop_reason`."""
        if counts is None:
            counts = self.workspace.count_by(table, "drop_reason", latest=True)
        dropped = {reason: count for reason, count in counts.items() if reason and count}
        version = self.workspace.version(table)
        assert version is not None
        self.check_lease()
        record = self.workspace.manifest.stages[table] = StageRecord(
            fingerprint=fingerprint or {},
            version=version,
            token=uuid.uuid4().hex,
            seconds=round(time.monotonic() - started, 1),
            kept=counts.get(None, 0),
            dropped=dict(sorted(dropped.items(), key=lambda entry: (-entry[1], entry[0]))),
            notes=notes,
            reasons=dict(reasons or {}),
        )
        self.workspace.save_manifest()
        return record
