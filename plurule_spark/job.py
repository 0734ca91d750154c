"""What a command that writes works with: the workspace, the settings, and Spark once it is needed."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from plurule_spark import files, session
from plurule_spark.config import Settings
from plurule_spark.errors import UserError
from plurule_spark.lock import Lease
from plurule_spark.manifest import Record
from plurule_spark.rows import schema_of, to_table
from plurule_spark.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

# Databricks turns deletion vectors on, and readers without a JVM refuse them.
TABLE_PROPERTIES = {"delta.enableDeletionVectors": "false", "delta.dataSkippingNumIndexedCols": "0"}
# Format 1 wrote these without that column.
TABLES_WITH_TAKEDOWN = ("mod_replies", "comments", "submissions", "threads")


def spark_schema(row_type: type) -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema_of(row_type))


class Job:
    def __init__(self, workspace: Workspace, settings: Settings, spark: "SparkSession | None" = None) -> None:
        self.workspace, self.settings, self.given_spark = workspace, settings, spark
        self.lease: Lease | None = None
        self.needs_graphframes = self.redraw_splits = False
        # A stage leaves facts here, such as its thresholds, to be recorded with its table.
        self.notes: dict[str, Any] = {}

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.given_spark is not None or session.is_submitted():
            _ = self.spark  # it is running already, so unfit compute is refused before any work
        self.workspace.check_is_ours()
        with Lease(self.workspace.own("lease")) as self.lease:
            self.workspace.reopen_for_writing()
            if "spark" in vars(self):
                self.check_executors()
            try:
                yield
            finally:
                with suppress(OSError, UserError):
                    self.lease.check()
                    files.remove(self.workspace.own("scratch"))

    def check_executors(self) -> None:
        """Executors that wrote to disks of their own would leave tables with most of their rows missing."""
        if self.is_local_mode:
            return
        lease = self.workspace.own("lease")
        probes = self.spark.sparkContext.parallelize(range(self.slots), self.slots)
        try:
            seen = probes.map(lambda _: files.names_in(lease)[-1:]).collect()
        except Exception as error:
            if module := re.search(r"ModuleNotFoundError: (.+)", str(error)):
                raise UserError(f"On the executors: {module[1]}. Ship what `make pack` builds with the job.") from None
            raise
        if not all(seen):
            raise UserError(
                f"The executors cannot see {self.workspace.uri}. Put the workspace on shared or object storage."
            )

    @cached_property
    def log(self) -> str:
        if self.workspace.is_local:
            return self.workspace.own("spark.log")
        return os.path.join(tempfile.mkdtemp(prefix="plurule-"), "spark.log")

    @cached_property
    def spark(self) -> "SparkSession":
        try:
            spark = self.given_spark or session.start(
                self.settings.spark, self.log, self.workspace.uri.startswith("s3")
            )
        except ModuleNotFoundError:
            raise UserError("Spark is not installed here. Install plurule-spark with its `local` extra.") from None
        session.check_compute(spark, self.needs_graphframes)
        return spark

    @property
    def is_local_mode(self) -> bool:
        return str(self.spark.sparkContext.master).startswith("local")

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        context = self.spark.sparkContext
        return max(1, context.defaultParallelism // int(context.getConf().get("spark.task.cpus", "1")))

    def scratch(self) -> str:
        """A new folder that executors can reach, and that is removed when the command ends."""
        return self.workspace.own(f"scratch/{uuid.uuid4().hex}")

    def pin(self, frame: "DataFrame") -> "DataFrame":
        """Computes a frame once. Unlike a local checkpoint, the result outlives an executor."""
        address = session.spark_address(self.scratch())
        frame.write.parquet(address)
        # Spark takes a path to read for a pattern.
        return self.spark.read.schema(frame.schema).parquet(re.sub(r"[][{}*?\\]", r"\\\g<0>", address))

    def pin_counting(self, frame: "DataFrame", condition: str = "true") -> tuple["DataFrame", int]:
        """Also how many rows meet the condition."""
        pinned = self.pin(frame)
        return pinned, pinned.where(condition).count()

    def address(self, table: str) -> str:
        return session.spark_address(f"{self.workspace.uri}/{table}")

    def table(self, name: str) -> "DataFrame":
        from pyspark.sql import functions as F

        frame = self.spark.read.format("delta").load(self.address(name))
        if name in TABLES_WITH_TAKEDOWN and "takedown" not in frame.columns:
            frame = frame.withColumn("takedown", F.lit(None).cast("string"))
        return frame

    def frame(self, rows: Iterable[msgspec.Struct], row_type: type) -> "DataFrame":
        return self.spark.createDataFrame(to_table(rows, row_type), spark_schema(row_type))

    def check_lease(self) -> None:
        assert self.lease, "tables are written inside Job.writing"
        self.lease.check()

    def write(self, table: str, frame: "DataFrame", append: bool = False, replace_where: str | None = None) -> None:
        self.check_lease()
        writer = frame.write.format("delta").mode("append" if append else "overwrite").options(**TABLE_PROPERTIES)
        if replace_where:
            writer = writer.option("replaceWhere", replace_where)
        writer = writer.option("mergeSchema" if append or replace_where else "overwriteSchema", "true")
        writer.save(self.address(table))

    def run_sql(self, statement: str, table: str) -> None:
        """Runs a statement that changes the table, which it names as `{table}`."""
        self.check_lease()
        self.spark.sql(statement.format(table=f"delta.`{self.address(table).replace('`', '``')}`"))

    def begin(self, table: str) -> None:
        """Until `finish`, a table that is being written does not count as finished."""
        self.notes = {}
        if record := self.workspace.manifest.stages.get(table):
            record.interrupted = True
            self.workspace.save_manifest()

    def finish(
        self, table: str, started: float, fingerprint: dict[str, Any], counts: dict[str | None, int] | None = None
    ) -> Record:
        counts = self.workspace.count_by(table, "drop_reason", latest=True) if counts is None else counts
        dropped = {reason: count for reason, count in counts.items() if reason and count}
        version = self.workspace.version(table)
        assert version is not None
        self.check_lease()
        record = self.workspace.manifest.stages[table] = Record(
            fingerprint=fingerprint,
            version=version,
            token=uuid.uuid4().hex,
            seconds=round(time.monotonic() - started, 1),
            kept=counts.get(None, 0),
            dropped=dict(sorted(dropped.items(), key=lambda entry: (-entry[1], entry[0]))),
            notes=self.notes,
        )
        self.workspace.save_manifest()
        return record
