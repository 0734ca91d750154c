"""Parquet files that tasks write for a table. They belong to it once the driver has committed them."""

import uuid
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from plurule_spark import files
from plurule_spark.schema.arrow import to_batch
from plurule_spark.spark.tasks import forget_archives, freeze_libraries

ROW_GROUP_BYTES = 8 << 20
PART_BYTES = 64 << 20  # what one repeated id makes Delta rewrite
# Trying a dictionary on these columns is wasted work, as they seldom repeat a value.
SELDOM_REPEATED = ("id", "parent_id", "author", "body", "created_utc", "mod_comment_id", "comment_id", "key", "vector")


class Part(Struct, array_like=True):
    """A Parquet file, by its name in the folder that it was written to."""

    name: str
    size: int
    rows: int


def leaf_paths(path: str, kind: pa.DataType) -> list[str]:
    """Parquet's names for the columns that hold a field."""
    if pa.types.is_list(kind):
        return leaf_paths(f"{path}.list.element", kind.value_type)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in leaf_paths(f"{path}.{field.name}", field.type)]
    return [path]


class PartWriter:
    """Writes rows as Parquet files of limited size."""

    def __init__(self, folder: str, schema: pa.Schema) -> None:
        self.folder, self.schema = folder, schema
        leaves = [leaf for field in schema for leaf in leaf_paths(field.name, field.type)]
        self.repetitive = [leaf for leaf in leaves if leaf.rpartition(".")[2] not in SELDOM_REPEATED]
        self.parts: list[Part] = []
        self.waiting: list[pa.RecordBatch] = []
        self.waiting_bytes = 0
        self.start_part()

    def start_part(self) -> None:
        self.sink, self.rows = pa.BufferOutputStream(), 0
        self.writer = pq.ParquetWriter(
            self.sink, self.schema, use_dictionary=self.repetitive, write_statistics=["source", "split", "subreddit"]
        )

    def add(self, batch: pa.RecordBatch) -> None:
        self.waiting.append(batch)
        self.waiting_bytes += batch.get_total_buffer_size()
        self.rows += len(batch)
        if self.waiting_bytes >= ROW_GROUP_BYTES:
            self.end_row_group()
            if self.sink.tell() >= PART_BYTES:
                self.end_part()
                self.start_part()

    def end_row_group(self) -> None:
        if self.waiting:
            self.writer.write_table(pa.Table.from_batches(self.waiting))
        self.waiting, self.waiting_bytes = [], 0

    def end_part(self) -> None:
        self.end_row_group()
        self.writer.close()
        if self.rows:
            name, content = f"part-{uuid.uuid4().hex}.parquet", self.sink.getvalue().to_pybytes()
            # With no hidden temporary file, VACUUM finds whatever text a killed task has left.
            files.create(f"{self.folder}/{name}", content)
            self.parts.append(Part(name, len(content), self.rows))


def write_parts(folder: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> list[Part]:
    """Write the batches into `folder`, with the types of `schema`."""
    writer = PartWriter(folder, schema)
    for batch in batches:
        writer.add(batch.cast(schema))
    writer.end_part()
    return writer.parts


def write_partition(folder: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`write_parts` as a function for `mapInArrow`. Its rows are Parts."""
    freeze_libraries()
    yield to_batch(write_parts(folder, schema, batches), Part)
    forget_archives()
