"""The Spark session of one command, and the scratch space that its tasks share."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from plurule_spark import files
from plurule_spark.errors import UserError, missing_extra
from plurule_spark.schema.arrow import schema_of, to_table
from plurule_spark.settings import Spark
from plurule_spark.spark import session
from plurule_spark.spark.joins import join_few

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType


def spark_schema(row_type: type) -> "StructType":
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema_of(row_type))


def arrow_schema(frame: "DataFrame") -> pa.Schema:
    """The frame's columns, with null allowed in all of them, as in any Delta table that Spark writes."""
    from pyspark.sql.pandas.types import to_arrow_schema

    return to_arrow_schema(frame.schema.toNullable())


class Compute:
    """Spark, started only when it is first used. The log and the scratch space are kept in `folder`."""

    def __init__(self, settings: Spark, folder: str, given: "SparkSession | None" = None) -> None:
        self.settings, self.folder, self.given = settings, folder, given

    @property
    def is_provided(self) -> bool:
        """Whether the session is the user's: one that was passed in, spark-submit's or Databricks'."""
        return self.given is not None or session.is_submitted() or session.is_databricks()

    @cached_property
    def spark(self) -> "SparkSession":
        try:
            spark = self.given or session.start(self.settings, self.log_path(), self.folder.startswith("s3"))
        except ModuleNotFoundError:
            raise missing_extra("Spark", "local") from None
        session.check_has_context(spark)
        return spark

    def log_path(self) -> str:
        if "://" in self.folder:
            return os.path.join(tempfile.mkdtemp(prefix="plurule-"), "spark.log")
        return f"{self.folder}/spark.log"

    @property
    def is_local_mode(self) -> bool:
        return str(self.spark.sparkContext.master).startswith("local")

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        context = self.spark.sparkContext
        return max(1, context.defaultParallelism // int(context.getConf().get("spark.task.cpus", "1")))

    def executors_can_see(self, folder: str) -> bool:
        """Whether every executor finds a file in this folder."""
        if self.is_local_mode:
            return True
        probes = self.spark.sparkContext.parallelize(range(self.slots), self.slots)
        try:
            return all(probes.map(lambda _: bool(files.names_in(folder))).collect())
        except Exception as error:
            if module := re.search(r"ModuleNotFoundError: (.+)", str(error)):
                raise UserError(f"On the executors: {module[1]}. Ship what `make pack` builds with the job.") from None
            raise

    def scratch(self) -> str:
        """A new folder that executors can reach, and that is removed when the command ends."""
        return f"{self.folder}/scratch/{uuid.uuid4().hex}"

    def clear_scratch(self) -> None:
        files.remove(f"{self.folder}/scratch")

    def frame(self, rows: Iterable[msgspec.Struct], row_type: type) -> "DataFrame":
        """A DataFrame of rows that the driver holds."""
        return self.spark.createDataFrame(to_table(rows, row_type), spark_schema(row_type))

    def materialize(self, frame: "DataFrame") -> "DataFrame":
        """Compute a frame once, into scratch space. Unlike a local checkpoint, the result outlives an executor."""
        address = session.spark_address(self.scratch())
        frame.write.parquet(address)
        return self.spark.read.schema(frame.schema).parquet(session.as_pattern(address))

    def materialize_and_count(self, frame: "DataFrame", condition: str = "true") -> tuple["DataFrame", int]:
        """Materialize the frame, and count its rows that meet `condition`."""
        stored = self.materialize(frame)
        return stored, stored.where(condition).count()

    def narrow(self, large: "DataFrame", keys: "DataFrame") -> "DataFrame":
        """The rows of `large` whose values are among `keys`, which is one column."""
        (key,) = keys.columns
        keys, count = self.materialize_and_count(keys)
        return join_few(large, keys, count, key, "left_semi")
