"""The two ways in which Spark reads and writes one Delta table.

`DirectTable` has tasks write Parquet files, and `deltalake` commit them. That spares Delta's Spark connector, which
takes ten seconds to start and one for each table. It builds on `ConnectorTable`, which works everywhere.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from plurule_spark import files
from plurule_spark.spark.compute import Compute, arrow_schema, spark_schema
from plurule_spark.spark.session import as_pattern, is_databricks, spark_address
from plurule_spark.storage import delta
from plurule_spark.storage.parts import Part, write_partition

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FILES_TO_LIST = 32  # Spark looks up more files than this in a job of its own, and the connector does not


@dataclass
class ConnectorTable:
    """A table that goes through Delta's Spark connector. `check_lease` is called before each commit."""

    uri: str
    staging: str
    compute: Compute
    check_lease: Callable[[], None]

    @property
    def parts_folder(self) -> str:
        """Where tasks write the files for `append_parts` and `replace_with_parts`."""
        return f"{self.staging}/parts"

    def read(self) -> "DataFrame":
        """The table, for use at once."""
        return self.follow()

    def follow(self) -> "DataFrame":
        """The table as a frame that shows later commits too."""
        return self.compute.spark.read.format("delta").load(spark_address(self.uri))

    def write(self, frame: "DataFrame", append: bool = False) -> None:
        """Append the frame, or else replace the table with it."""
        self.save(self.with_stored_types(frame) if append else frame, append)

    def with_stored_types(self, frame: "DataFrame") -> "DataFrame":
        """The frame, with its integers as wide as the table's. Format 1 has some of 32 bits."""
        if delta.latest_version(self.uri) is None:
            return frame
        stored = delta.schema_of(delta.open_table(self.uri))
        narrow = [field.name for field in stored if field.type == pa.int32() and field.name in frame.columns]
        return frame.withColumns({name: frame[name].cast("int") for name in narrow})

    def save(self, frame: "DataFrame", append: bool, replace_where: str | None = None) -> None:
        """Like `write`, or replace only the rows that meet `replace_where`."""
        self.check_lease()
        writer = frame.write.format("delta").mode("append" if append else "overwrite")
        if replace_where:
            writer = writer.option("replaceWhere", replace_where)
        writer = writer.option("mergeSchema" if append or replace_where else "overwriteSchema", "true")
        writer.options(**delta.TABLE_PROPERTIES).save(spark_address(self.uri))

    def run_sql(self, statement: str) -> None:
        """Run a Spark SQL statement that changes the table, which it names as `{table}`."""
        self.check_lease()
        self.compute.spark.sql(statement.format(table=f"delta.`{spark_address(self.uri).replace('`', '``')}`"))

    def replace_rows(self, keys: "DataFrame", rows: "DataFrame | None" = None) -> None:
        """In one commit, delete the rows that have a value of `keys`, which is one column, and add `rows`.

        Only the files that hold such a value are written again.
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
            self.run_sql(statement)
        finally:
            self.compute.spark.catalog.dropTempView(view)

    def prepare_for_parts(self, schema: pa.Schema, keep_rows: bool) -> None:
        """Give the table these columns, and empty it unless `keep_rows`."""
        if not keep_rows or not set(schema.names) <= set(delta.schema_of(delta.open_table(self.uri)).names):
            self.write_no_rows(schema, append=keep_rows)

    def write_no_rows(self, schema: pa.Schema, append: bool) -> None:
        self.save(self.compute.spark.createDataFrame(schema.empty_table()), append)

    def append_parts(self, parts: Sequence[Part]) -> None:
        """Append the rows of these files in one commit."""
        self.save(self.read_parts(parts), append=True)

    def replace_with_parts(self, parts: Sequence[Part], schema: pa.Schema) -> None:
        """Replace the table with the rows of these files, which have this schema."""
        if parts:
            self.save(self.read_parts(parts), append=False)
        else:
            self.write_no_rows(schema, append=False)
        files.remove(self.staging)

    def read_parts(self, parts: Sequence[Part]) -> "DataFrame":
        return self.compute.spark.read.parquet(*self.addresses([part.name for part in parts]))

    def addresses(self, names: Sequence[str]) -> list[str]:
        return [as_pattern(spark_address(f"{self.parts_folder}/{name}")) for name in names]


class DirectTable(ConnectorTable):
    """A table whose files are written in its own folder, and committed as they are."""

    @staticmethod
    def is_possible(uri: str) -> bool:
        # A Databricks volume lacks the hard links that `deltalake` commits with.
        if is_databricks() or not delta.can_write(uri):
            return False
        return delta.latest_version(uri) is None or delta.is_plain(delta.open_table(uri))

    @property
    def parts_folder(self) -> str:
        return self.uri

    def read(self) -> "DataFrame":
        names = delta.file_names(delta.open_table(self.uri))
        return self.read_files(names) if 0 < len(names) <= FILES_TO_LIST else self.follow()

    def read_files(self, names: Sequence[str]) -> "DataFrame":
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = from_arrow_schema(delta.schema_of(delta.open_table(self.uri)))
        return self.compute.spark.read.schema(schema).parquet(*self.addresses(names))

    def write(self, frame: "DataFrame", append: bool = False) -> None:
        if append and delta.latest_version(self.uri) is not None:
            frame = self.with_stored_types(frame)
            parts = self.write_parts(frame)
            self.prepare_for_parts(arrow_schema(frame), keep_rows=True)
            self.append_parts(parts)
        else:
            self.replace_with_parts(self.write_parts(frame), arrow_schema(frame))

    def write_parts(self, frame: "DataFrame") -> list[Part]:
        self.check_lease()
        written = frame.mapInArrow(partial(write_partition, self.uri, arrow_schema(frame)), spark_schema(Part))
        return [Part(*row) for row in written.collect()]

    def replace_rows(self, keys: "DataFrame", rows: "DataFrame | None" = None) -> None:
        from pyspark.sql import functions as F

        stored = self.read().select(*keys.columns, F.col("_metadata.file_name").alias("file"))
        holders = [name for (name,) in stored.join(keys, keys.columns, "left_semi").select("file").distinct().collect()]
        rewritten = self.read_files(holders).join(keys, keys.columns, "left_anti") if holders else self.read().limit(0)
        parts = self.write_parts(rewritten if rows is None else rewritten.unionByName(rows))
        self.check_lease()
        delta.add_parts(self.uri, parts, in_place_of=holders)

    def write_no_rows(self, schema: pa.Schema, append: bool) -> None:
        self.check_lease()
        delta.write(self.uri, schema.empty_table(), append, None)

    def append_parts(self, parts: Sequence[Part]) -> None:
        self.check_lease()
        delta.add_parts(self.uri, parts)

    def replace_with_parts(self, parts: Sequence[Part], schema: pa.Schema) -> None:
        self.check_lease()
        delta.replace_with_parts(self.uri, parts, schema)
