"""A command that writes to a workspace: its lease, its writes to tables, and its records in the manifest."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, arrow_schema, spark_schema
from plurule_spark.spark.session import as_pattern, is_databricks, spark_address
from plurule_spark.storage import delta
from plurule_spark.storage.lease import Lease
from plurule_spark.storage.ledger import Ledger
from plurule_spark.storage.manifest import StageRecord
from plurule_spark.storage.parts import Part, write_partition
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Rows by drop reason. None stands for the rows that are kept.
Counts = dict[str | None, int]
FILES_TO_LIST = 32  # Spark looks up more files than this in a job of its own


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

    def address(self, table: str) -> str:
        return spark_address(self.workspace.table_uri(table))

    def read(self, table: str) -> "DataFrame":
        """The table as a Spark DataFrame. A column that is newer than the table is null."""
        from pyspark.sql import functions as F

        frame = self.load(table)
        fields = spark_schema(ROW_TYPES[table]).fields if table in ROW_TYPES else []
        present = frame.columns
        absent = {field.name: F.lit(None).cast(field.dataType) for field in fields if field.name not in present}
        return frame.withColumns(absent) if absent else frame

    def load(self, table: str) -> "DataFrame":
        """A table of few files is read as Parquet, as Delta's connector takes seconds to start and to read a log."""
        from pyspark.sql.pandas.types import from_arrow_schema

        reader, address = self.compute.spark.read, self.address(table)
        if self.can_add_parts(table):
            stored = delta.open_table(self.workspace.table_uri(table))
            if 0 < len(names := delta.file_names(stored)) <= FILES_TO_LIST:
                schema = from_arrow_schema(pa.schema(stored.schema().to_arrow()))
                return reader.schema(schema).parquet(*(as_pattern(f"{address}/{name}") for name in names))
        return reader.format("delta").load(address)

    def write(self, table: str, frame: "DataFrame", append: bool = False) -> None:
        """Append a Spark DataFrame, or else replace the table with it."""
        if not self.can_add_parts(table):
            self.write_with_connector(table, frame, append)
            return
        self.check_lease()
        schema = arrow_schema(frame)
        written = frame.mapInArrow(partial(write_partition, self.parts_folder(table), schema), spark_schema(Part))
        parts = [Part(*row) for row in written.collect()]
        if append and self.workspace.version(table) is not None:
            self.prepare_for_parts(table, schema, keep_rows=True)
            self.append_parts(table, parts)
        else:
            self.replace_with_parts(table, parts, schema)

    def write_with_connector(
        self, table: str, frame: "DataFrame", append: bool = False, replace_where: str | None = None
    ) -> None:
        """Append, replace the rows that meet `replace_where`, or else replace the table, through Delta's connector."""
        self.check_lease()
        writer = frame.write.format("delta").mode("append" if append else "overwrite")
        if replace_where:
            writer = writer.option("replaceWhere", replace_where)
        writer = writer.option("mergeSchema" if append or replace_where else "overwriteSchema", "true")
        writer.options(**delta.TABLE_PROPERTIES).save(self.address(table))

    def write_arrow(self, table: str, rows: pa.Table, append: bool = False, replace_where: str | None = None) -> None:
        """Write rows as `write_with_connector` does. It uses `deltalake` unless the user provided Spark."""
        uri = self.workspace.table_uri(table)
        if self.compute.is_provided or not delta.can_write(uri):
            self.write_with_connector(table, self.compute.spark.createDataFrame(rows), append, replace_where)
        else:
            self.check_lease()
            delta.write(uri, rows, append, replace_where)

    def run_sql(self, statement: str, table: str) -> None:
        """Run a Spark SQL statement that changes the table, which it names as `{table}`."""
        self.check_lease()
        self.compute.spark.sql(statement.format(table=f"delta.`{self.address(table).replace('`', '``')}`"))

    def replace_rows(self, table: str, keys: "DataFrame", rows: "DataFrame | None" = None) -> None:
        """In one commit, delete the rows that have a value of `keys`, which is one column, and add `rows`.

        Delta rewrites only the files that hold such a value.
        """
        (column,) = keys.columns
        changes, view = keys.withColumnRenamed(column, "deleted"), f"changes_{uuid.uuid4().hex}"
        statement = f"MERGE INTO {{table}} old USING {view} new ON old.{column} = new.deleted WHEN MATCHED THEN DELETE"
        if rows is not None:
            changes = changes.unionByName(rows, allowMissingColumns=True)
            names, values = ", ".join(rows.columns), ", ".join(f"new.{name}" for name in rows.columns)
            statement += f" WHEN NOT MATCHED AND new.deleted IS NULL THEN INSERT ({names}) VALUES ({values})"
        changes.createTempView(view)
        try:
            self.run_sql(statement, table)
        finally:
            self.compute.spark.catalog.dropTempView(view)

    def ledger(self, table: str) -> Ledger:
        """The dump files whose rows are in the latest version of a scanned table."""
        return self.workspace.ledger(table).settled(self.workspace.version(table))

    def staging(self, table: str) -> str:
        """The folder for what a scan has finished and not yet committed. Unlike scratch space, it outlives a crash."""
        return self.workspace.internal_path(f"scans/{table}/staging")

    def selections(self, table: str) -> str:
        """The folder that holds the ids that a scan wanted, under its selection key."""
        return self.workspace.internal_path(f"scans/{table}/wanted")

    def can_add_parts(self, table: str) -> bool:
        """Whether `deltalake` can commit files as they are. A Databricks volume lacks the hard links that it needs."""
        uri = self.workspace.table_uri(table)
        if is_databricks() or not delta.can_write(uri):
            return False
        return self.workspace.version(table) is None or delta.is_plain(delta.open_table(uri))

    def parts_folder(self, table: str) -> str:
        """Where tasks write the Parquet files for `append_parts` and `replace_with_parts`."""
        return self.workspace.table_uri(table) if self.can_add_parts(table) else f"{self.staging(table)}/parts"

    def prepare_for_parts(self, table: str, schema: pa.Schema, keep_rows: bool) -> None:
        """Give the table these columns, and empty it unless `keep_rows`."""
        uri = self.workspace.table_uri(table)
        if keep_rows and {field.name for field in delta.open_table(uri).schema().fields} >= set(schema.names):
            return
        if self.can_add_parts(table):
            self.check_lease()
            delta.write(uri, schema.empty_table(), keep_rows, None)
        else:
            self.write_with_connector(table, self.compute.spark.createDataFrame(schema.empty_table()), keep_rows)

    def append_parts(self, table: str, parts: Sequence[Part]) -> None:
        """Append the Parquet files in one commit. Where they cannot join the table as they are, Spark copies them."""
        if self.can_add_parts(table):
            self.check_lease()
            delta.add_parts(self.workspace.table_uri(table), parts)
        else:
            self.write_with_connector(table, self.staged(table, parts), append=True)

    def replace_with_parts(self, table: str, parts: Sequence[Part], schema: pa.Schema) -> None:
        """Like `append_parts`, but the files, which have this schema, take the place of all that the table held."""
        if self.can_add_parts(table):
            self.check_lease()
            delta.replace_with_parts(self.workspace.table_uri(table), parts, schema)
        elif parts:
            self.write_with_connector(table, self.staged(table, parts))
            files.remove(self.staging(table))
        else:
            self.prepare_for_parts(table, schema, keep_rows=False)

    def staged(self, table: str, parts: Sequence[Part]) -> "DataFrame":
        folder = as_pattern(spark_address(self.parts_folder(table)))
        return self.compute.spark.read.parquet(*(f"{folder}/{part.name}" for part in parts))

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
