"""Reading and writing Delta tables without a JVM, through `deltalake`."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema, write_deltalake
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from plurule_spark import files
from plurule_spark.storage.parts import Part

# Databricks turns deletion vectors on, and many readers refuse them.
TABLE_PROPERTIES = {"delta.enableDeletionVectors": "false", "delta.dataSkippingNumIndexedCols": "0"}


def address(uri: str) -> str:
    return uri if "://" in uri else Path(uri).as_uri()


def storage_options(uri: str) -> dict[str, str] | None:
    if "://" in uri and os.environ.get("AWS_ENDPOINT_URL", "").startswith("http:"):
        return {"allow_http": "true"}
    return None


def latest_version(uri: str) -> int | None:
    """A table's latest version, or None if there is no table. Listing the log is quicker than loading it."""
    names = files.names_in(f"{uri}/_delta_log")
    return max((int(name[:20]) for name in names if name[20:] == ".json"), default=None)


def open_table(uri: str, version: int | None = None) -> DeltaTable:
    return DeltaTable(address(uri), version, storage_options(uri))


def schema_of(table: DeltaTable) -> pa.Schema:
    return pa.schema(table.schema().to_arrow())


def equals(values: Mapping[str, str]) -> str | None:
    """The SQL condition that each of these columns has its value."""
    quoted = {column: value.replace("'", "''") for column, value in values.items()}
    return " AND ".join(f"\"{column}\" = '{value}'" for column, value in quoted.items()) or None


def read(table: DeltaTable, columns: Sequence[str] | None, condition: str | None) -> pa.RecordBatchReader:
    """Stream these columns of the rows that meet `condition`. Columns that an older table lacks are left out."""
    schema = schema_of(table)
    chosen = [column for column in columns or schema.names if column in schema.names]
    reader = pa.RecordBatchReader.from_stream(table.scan(chosen, condition))
    # The reader gives string views, in which some of Arrow's functions take a null for an empty text.
    return reader.cast(pa.schema(map(schema.field, chosen)))


def can_write(uri: str) -> bool:
    """Whether `deltalake` can write here. Version 1.8 panics at a path with any of the characters `[]|`."""
    return not set(uri).intersection("[]|")


def write(uri: str, rows: pa.Table, append: bool, replace_where: str | None) -> None:
    """Append the rows, replace those that meet `replace_where`, or else replace the table."""
    is_new = latest_version(uri) is None
    mode: Any = "append" if append else "overwrite"
    write_deltalake(
        address(uri),
        rows,
        mode=mode,
        schema_mode="merge" if append or replace_where else "overwrite",
        predicate=None if is_new else replace_where,
        configuration=TABLE_PROPERTIES if is_new else None,
        storage_options=storage_options(uri),
    )


def is_plain(table: DeltaTable) -> bool:
    """Whether the table is just its files' rows. Its user may have added partitions or a feature that hides rows."""
    protocol = table.protocol()
    return (
        protocol.min_reader_version == 1 and protocol.min_writer_version <= 2 and not table.metadata().partition_columns
    )


def file_names(table: DeltaTable) -> list[str]:
    """The names of the table's Parquet files."""
    return [unquote(uri.rpartition("/")[2]) for uri in table.file_uris()]


def add_actions(parts: Sequence[Part]) -> list[Any]:
    now = int(time.time() * 1000)
    return [AddAction(part.name, part.size, {}, now, True, json.dumps({"numRecords": part.rows})) for part in parts]


def add_parts(uri: str, parts: Sequence[Part], in_place_of: Sequence[str] = ()) -> None:
    """Commit Parquet files that lie in the table's folder and have its columns, and take out the named ones."""
    table, now = open_table(uri), int(time.time() * 1000)
    removals = [RemoveAction(name, True, now) for name in in_place_of]
    table.create_write_transaction([*add_actions(parts), *removals], "append", table.schema())


def replace_with_parts(uri: str, parts: Sequence[Part], schema: pa.Schema) -> None:
    """In one commit, make the table consist of these Parquet files, which lie in its folder and have this schema."""
    actions, columns = add_actions(parts), Schema.from_arrow(schema)
    if latest_version(uri) is None:
        create_table_with_add_actions(
            address(uri), columns, actions, configuration=TABLE_PROPERTIES, storage_options=storage_options(uri)
        )
    else:
        open_table(uri).create_write_transaction(actions, "overwrite", columns)
