"""Parquet rows as the lines that JSON is parsed into, with a mark for what their file cannot show."""

import re
from itertools import repeat
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from plurule_spark.errors import UserError
from plurule_spark.schema.reddit import UNNAMED_IMAGE
from plurule_spark.sources.dumps.parquet.file import ParquetDump
from plurule_spark.sources.dumps.parquet.values import NESTED, json_values, simplified
from plurule_spark.sources.dumps.records import CommentLine, SubmissionLine
from plurule_spark.sources.reddit.image_urls import DIRECT_LINK

# How Reddit writes an uploaded image, a GIF or an emote into a text.
INLINE_IMAGE = r"!\[(?:img|gif)\]\(|https://(?:preview|i)\.redd\.it/"


class CommentRow(CommentLine, array_like=True, gc=False):
    """A `CommentLine` that is made from a tuple, which is quicker than from a dictionary."""


class SubmissionRow(SubmissionLine, array_like=True):
    """A `SubmissionLine` that is made from a tuple."""


ROW_TYPES: dict[str, Any] = {"comments": CommentRow, "submissions": SubmissionRow}


def needed_columns(source: ParquetDump) -> list[str]:
    """The file's columns that records are made from."""
    return [name for name in ROW_TYPES[source.dump.kind].__struct_encode_fields__ if name in source.columns]


def lines_of(source: ParquetDump, rows: pa.RecordBatch) -> list[Any]:
    """A line for each row, or the error that makes it unreadable."""
    values = {name: json_values(name, rows[name]) for name in needed_columns(source)}
    for name in values.keys() & set(NESTED):
        if any(isinstance(value, str) for value in values[name]):
            raise UserError(
                f"{source.dump.file.uri}: {name} holds text that is not JSON. Convert it again: in pandas, "
                "turn that column into text with json.dumps, not with str."
            )
    if source.dump.kind == "comments":
        values |= comment_gaps(source, rows)
    else:
        values |= submission_gaps(source, values)
    row_type = ROW_TYPES[source.dump.kind]
    tuples = list(zip(*(values.get(name, repeat(None)) for name in row_type.__struct_encode_fields__), strict=False))
    try:
        return msgspec.convert(tuples, list[row_type], strict=False)  # type: ignore[valid-type]
    except msgspec.ValidationError:
        return [line_or_error(row, row_type) for row in tuples]


def line_or_error(row: tuple[Any, ...], row_type: Any) -> Any:
    try:
        return msgspec.convert(row, row_type, strict=False)
    except msgspec.ValidationError as error:
        return ValueError(re.sub(r"\$\[(\d+)\]", lambda at: row_type.__struct_encode_fields__[int(at[1])], str(error)))


def comment_gaps(source: ParquetDump, rows: pa.RecordBatch) -> dict[str, list[Any]]:
    """Values in place of the comment columns that the file lacks."""
    values: dict[str, list[Any]] = {}
    if not source.shows_edits:
        values["_edits_unknown"] = [True] * len(rows)
    if "media_metadata" not in source.columns:
        bodies = simplified("body", rows["body"]).cast(pa.string())
        values["media_metadata"] = pc.match_substring_regex(bodies, INLINE_IMAGE).to_pylist()
    return values


def submission_gaps(source: ParquetDump, known: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Values in place of the submission columns that the file lacks, from what a post's link and text show."""
    values: dict[str, list[Any]] = {}
    urls = [str(url or "") for url in known["url"]]
    is_self = known.get("is_self") or [
        not url or f"/comments/{name}/" in f"{url}/" for name, url in zip(known["id"], urls, strict=True)
    ]
    if "distinguished" not in source.columns:
        values["_marks_unknown"] = [True] * len(urls)
    if not source.columns & {"crosspost_parent", "crosspost_parent_list"}:
        # A crosspost of a text post links to it by a relative path.
        values["crosspost_parent"] = [url.startswith("/r/") and not own for url, own in zip(urls, is_self, strict=True)]
    values["media_metadata"] = [
        {"unnamed": {"s": {"u": UNNAMED_IMAGE}}} if not media and has_unnamed_image(source, url, text, own) else media
        for media, url, text, own in zip(
            known.get("media_metadata") or [None] * len(urls), urls, known["selftext"], is_self, strict=True
        )
    ]
    return values


def has_unnamed_image(source: ParquetDump, url: str, text: Any, is_self: bool) -> bool:
    """Whether a post may have an image whose address is in a column that the file lacks."""
    is_gallery = "reddit.com/gallery/" in url
    if "media_metadata" not in source.columns and (is_gallery or re.search(INLINE_IMAGE, str(text))):
        return True
    return not is_self and not DIRECT_LINK.fullmatch(url) and "preview" not in source.columns
