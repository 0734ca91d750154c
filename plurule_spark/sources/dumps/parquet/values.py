"""Turning Parquet columns back into the values that the JSON dumps hold, whichever tool converted them."""

import datetime
import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

NESTED = ("_meta", "media", "secure_media", "media_metadata", "gallery_data", "preview", "crosspost_parent_list")
FLAGS = ("edited", "over_18", "is_self", "is_video")
# Columns that never hold a user's words, so that such a text can only be a null that was printed.
NOT_PROSE = (*NESTED, *FLAGS, "crosspost_parent", "score", "parent_id", "distinguished")
PRINTED_NULLS = ("", "null", "None", "nan", "NaN", "<NA>")
PRINTED_FALSES = ("false", "0", "0.0")
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TEXT_TYPES = (pa.large_string(), pa.binary(), pa.large_binary())


def simplified(name: str, column: pa.Array) -> pa.Array:
    """The column with plain strings, times in Unix seconds, and a null for whatever stands for one."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.JsonType):
        column = column.storage if name in NESTED else unquoted(column.storage)
    kind = column.type
    if pa.types.is_timestamp(kind):
        return pc.divide(column.cast(pa.int64()), TICKS_PER_SECOND[kind.unit])
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.bool_()) if name in FLAGS else column
    if kind in TEXT_TYPES:
        column = column.cast(pa.string())
    if column.type == pa.string() and name in NOT_PROSE:
        column = pc.if_else(pc.is_in(column, pa.array(PRINTED_NULLS)), None, column)
        if name in FLAGS:
            is_false = pc.is_in(pc.ascii_lower(column), pa.array(PRINTED_FALSES))
            return pc.if_else(column.is_null(), None, pc.invert(is_false))
    return column


def unquoted(column: pa.Array) -> pa.Array:
    """JSON scalars as plain text. DuckDB stores a field as JSON where its type varies."""
    encoded = column.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    plain = [json.loads(text) if text.startswith('"') or text == "null" else text for text in texts]
    return pa.array(plain, pa.string()).take(encoded.indices)


def json_values(name: str, column: pa.Array) -> list[Any]:
    """The column's values as a JSON parser would give them. One that makes no sense is left as it is."""
    column = simplified(name, column)
    if column.null_count == len(column):
        return [None] * len(column)
    values: list[Any] = column.to_pylist()
    if name in NESTED and column.type == pa.string():
        return [None if text is None else parsed(text) for text in values]
    if name in NESTED:
        return [nested(value, column.type) for value in values]
    if name == "created_utc" and column.type == pa.string():
        return [seconds_of(text) if text and "-" in text else text for text in values]
    return values


def parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def seconds_of(text: str) -> float | str:
    """A printed time in Unix seconds. One without a zone is in UTC, as the column's name says."""
    with suppress(ValueError):
        time = datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
        return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return text


def nested(value: Any, kind: pa.DataType) -> Any:
    """A struct, map or list as JSON has it. A struct has the keys of all rows, so its null ones are left out."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        return parsed(value)
    if pa.types.is_struct(kind):
        return {key: nested(part, kind.field(key).type) for key, part in value.items() if part is not None}
    if pa.types.is_map(kind):
        return {key: nested(part, kind.item_type) for key, part in value}
    if isinstance(value, list):
        return [nested(part, kind.value_type) for part in value]
    return value
