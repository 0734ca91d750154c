"""Reading and writing Delta tables without a JVM, through `deltalake`."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.transaction import AddAction

from plurule_spark import files
from plurule_spark.storage.ledger import Part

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


def equals(values: Mapping[str, str]) -> str | None:
    """The SQL condition that each of these columns has its value."""
    quoted = {column: value.replace("'", "''") for column, value in values.items()}
    return " AND ".join(f"\"{column}\" = '{value}'" for column, value in quoted.items()) or None


def read(table: DeltaTable, columns: Sequence[str] | None, condition: str | None) -> pa.RecordBatchReader:
    """Stream these columns of the rows that meet `condition`. Columns that an older table lacks are left out."""
    schema = pa.schema(table.schema().to_arrow())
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


def add_parts(uri: str, parts: Sequence[Part]) -> None:
    """Commit Parquet files that lie in the table's folder and have its columns."""
    table, now = open_table(uri), int(time.time() * 1000)
    actions: Any = [
        AddAction(part.name, part.size, {}, now, True, json.dumps({"numRecords": part.rows})) for part in parts
    ]
    table.create_write_transaction(actions, "append", table.schema())
