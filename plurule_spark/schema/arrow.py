"""Typed rows to and from Arrow, so that a table's columns are declared once, as a Struct."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter

import msgspec
import msgspec.inspect as types
import pyarrow as pa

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
    return pa.schema(list(arrow_type(types.type_info(row_type))))


def to_table(rows: Iterable[msgspec.Struct], row_type: type) -> pa.Table:
    return pa.Table.from_pylist(msgspec.to_builtins(list(rows), builtin_types=[bytes]), schema_of(row_type))


def flat_batch(rows: Sequence[msgspec.Struct], row_type: type) -> pa.RecordBatch:
    """Several times faster than `to_table`, for rows that hold no other Struct."""
    schema = schema_of(row_type)
    return pa.record_batch([list(map(attrgetter(name), rows)) for name in schema.names], schema=schema)
