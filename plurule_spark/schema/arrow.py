"""Typed rows to and from Arrow, so that a table's columns are declared once, as a Struct."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any, cast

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


def to_column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Convert field by field, which is many times faster than giving Arrow a dictionary for each Struct."""
    inner = kind.value_type if pa.types.is_list(kind) else kind
    if not pa.types.is_struct(inner):
        return pa.array(values, kind)
    # Rows share their larger parts, such as a subreddit's rules, and each of those is converted once.
    distinct = {id(value): value for value in values if value is not None}
    present = list(distinct.values())
    if pa.types.is_list(kind):
        offsets = pa.array(accumulate(map(len, present), initial=0), pa.int32())
        converted = pa.ListArray.from_arrays(offsets, to_column(list(chain.from_iterable(present)), inner), kind)
    else:
        converted = to_batch_of(present, pa.schema(list(kind))).to_struct_array()
    if len(present) == len(values):
        return converted
    position = {identity: number for number, identity in enumerate(distinct)}
    return converted.take(pa.array([position.get(id(value)) for value in values], pa.int64()))


def to_batch_of(rows: Sequence[msgspec.Struct], schema: pa.Schema) -> pa.RecordBatch:
    columns = [to_column(list(map(attrgetter(field.name), rows)), field.type) for field in schema]
    return pa.record_batch(columns, schema=schema)


def to_batch(rows: Sequence[msgspec.Struct], row_type: type) -> pa.RecordBatch:
    return to_batch_of(rows, schema_of(row_type))


def to_table(rows: Iterable[msgspec.Struct], row_type: type) -> pa.Table:
    listed = list(rows)
    starts = range(0, max(1, len(listed)), ROWS_PER_BATCH)
    return pa.Table.from_batches([to_batch(listed[start : start + ROWS_PER_BATCH], row_type) for start in starts])


def from_table[Row](table: pa.Table, row_type: type[Row]) -> list[Row]:
    """The table's rows as Structs. Other columns than the Struct's are left out."""
    rows = table.select(schema_of(cast(type, row_type)).names).to_pylist()
    return msgspec.convert(rows, list[row_type])  # type: ignore[valid-type]
