"""Typed rows to and from Arrow, so that a table's columns are declared once, as a Struct."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import msgspec.inspect as types
import pyarrow as pa

ROWS_PER_BATCH = 20_000  # a column of one batch holds at most 2 GB of text
SCALARS = {
    types.StrType: pa.string(),
    types.LiteralType: pa.string(),
    types.IntType: pa.int64(),
    types.FloatType: pa.float64(),
    types.BoolType: pa.bool_(),
    types.BytesType: pa.binary(),
}


def arrow_type(kind: types.Type) -> pa.DataType:
    match kind:
        case types.UnionType():
            (present,) = (part for part in kind.types if not isinstance(part, types.NoneType))
            return arrow_type(present)
        case types.ListType():
            return pa.list_(arrow_type(kind.item_type))
        case types.StructType():
            return pa.struct([(field.name, arrow_type(field.type)) for field in kind.fields])
    return SCALARS[type(kind)]


@cache
def schema_of(row_type: type) -> pa.Schema:
    """The Arrow schema of a Struct's fields."""
    return pa.schema(list(arrow_type(types.type_info(row_type))))


def to_column(values: list[Any], kind: pa.DataType) -> pa.Array:
    inner = kind.value_type if pa.types.is_list(kind) else kind
    if not pa.types.is_struct(inner):
        return pa.array(values, kind)
    # Rows share their larger parts, such as a subreddit's rules, and each of those is converted once.
    distinct = {id(value): value for value in values}
    position = {identity: number for number, identity in enumerate(distinct)}
    converted = pa.array(msgspec.to_builtins(list(distinct.values()), builtin_types=[bytes]), kind)
    return converted.take(pa.array([position[id(value)] for value in values], pa.int64()))


def to_batch(rows: Sequence[msgspec.Struct], row_type: type) -> pa.RecordBatch:
    schema = schema_of(row_type)
    columns = [to_column(list(map(attrgetter(field.name), rows)), field.type) for field in schema]
    return pa.record_batch(columns, schema=schema)


def to_table(rows: Iterable[msgspec.Struct], row_type: type) -> pa.Table:
    listed = list(rows)
    starts = range(0, max(1, len(listed)), ROWS_PER_BATCH)
    return pa.Table.from_batches([to_batch(listed[start : start + ROWS_PER_BATCH], row_type) for start in starts])
