"""Parsing dump lines, whose format changed over the years, into `Comment` and `Submission` records."""

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from plurule_spark.schema.reddit import Comment, Submission, Takedown
from plurule_spark.sources.reddit.image_urls import image_urls
from plurule_spark.sources.reddit.text import is_gone

DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# What a line that is not a record raises. msgspec's own errors are ValueErrors too.
UNREADABLE = (ValueError, OverflowError, RecursionError, msgspec.MsgspecError)
# Raise this when a record's fields or their meaning change, so that every dump is read again.
RECORD_VERSION = 2
DELETED = "[deleted]"
# Dumps from this time on (2023-11-01 UTC) keep the text of what was taken down, and mark it in `_meta`.
TAKEDOWNS_MARKED_FROM = 1_698_796_800


class Retrieval(Struct, gc=False):
    """A record's `_meta`: its state when the archive fetched it again, 36 hours later."""

    is_edited: bool | None = None
    was_deleted_later: bool | None = None
    removal_type: str | None = None

    def takedown(self) -> Takedown | None:
        if not self.was_deleted_later:
            return None
        return "removed" if self.removal_type == "removed" else "withdrawn"


class CommentLine(Struct, gc=False):
    """A comment as the dumps hold it."""

    id: str
    link_id: str
    parent_id: str | int | None
    created_utc: int | float | str
    subreddit: str
    body: str | None
    author: str | None = None
    score: int | float | str | None = None
    author_flair_text: str | None = None
    distinguished: str | None = None
    edited: bool | int | float | str | None = None
    media: Any = None
    media_metadata: Any = None
    meta: Retrieval | None = msgspec.field(default=None, name="_meta")
    # Not Reddit's: it marks a record whose source could not show edits.
    edits_unknown: bool | None = msgspec.field(default=None, name="_edits_unknown")

    def parent(self) -> str | None:
        """The parent comment's id, or None for a top-level comment. Some dumps give it as a decimal number."""
        parent = self.parent_id
        if isinstance(parent, str):
            if parent.startswith("t1_"):
                return parent[3:]
            if not parent or parent.startswith("t3_"):
                return None
        if parent is None:
            return None
        name = base36(int(parent)) if isinstance(parent, int) or parent.isdecimal() else parent
        return None if name == self.link_id.removeprefix("t3_") else name

    def record(self) -> Comment:
        """Convert to a `Comment`. A withdrawn comment loses its author, body and flair."""
        author, flair = self.author or DELETED, self.author_flair_text
        body = DELETED if self.body is None else self.body
        takedown = self.meta.takedown() if self.meta else None
        if takedown == "withdrawn":
            author, body, flair = DELETED, DELETED, None
        return Comment(
            self.id,
            self.link_id.removeprefix("t3_"),
            self.parent(),
            self.subreddit.lower(),
            author,
            body,
            to_int(self.created_utc),
            None if self.score is None else to_int(self.score),
            flair,
            self.distinguished,
            self.edited not in (False, None, "", "false", "False", "0") or bool(self.meta and self.meta.is_edited),
            bool(self.media or self.media_metadata),
            is_gone(body) or is_gone(author),
            takedown,
            self.edits_unknown,
            True if self.meta else None,
        )


class SubmissionLine(Struct):
    """A submission as the dumps hold it."""

    id: str
    title: str
    created_utc: int | float | str
    subreddit: str | None = None
    author: str | None = None
    selftext: str | None = None
    url: str | None = None
    link_flair_text: str | None = None
    distinguished: str | None = None
    over_18: bool | None = None
    is_self: bool | None = None
    is_video: bool | None = None
    crosspost_parent: Any = None
    crosspost_parent_list: Any = None
    media: Any = None
    secure_media: Any = None
    media_metadata: Any = None
    gallery_data: Any = None
    preview: Any = None
    meta: Retrieval | None = msgspec.field(default=None, name="_meta")
    # Not Reddit's: it marks a record whose source could not show `distinguished`.
    marks_unknown: bool | None = msgspec.field(default=None, name="_marks_unknown")

    def record(self) -> Submission:
        """Convert to a `Submission`. One that was taken down keeps only its id, time and subreddit."""
        if self.meta and self.meta.was_deleted_later:
            blank = SubmissionLine(self.id, DELETED, self.created_utc, self.subreddit)
            return msgspec.structs.replace(blank.record(), takedown="withdrawn")
        author = self.author or DELETED
        media = self.media or self.secure_media
        return Submission(
            id=self.id,
            subreddit=self.subreddit and self.subreddit.lower(),
            author=author,
            title=self.title,
            selftext=self.selftext or "",
            url=self.url,
            created_utc=to_int(self.created_utc),
            flair=self.link_flair_text,
            distinguished=self.distinguished,
            over_18=bool(self.over_18),
            is_crosspost=bool(self.crosspost_parent or self.crosspost_parent_list),
            is_video=bool(self.is_video)
            or (isinstance(media, dict) and "reddit_video" in media)
            or (self.url or "").startswith(("https://v.redd.it/", "http://v.redd.it/")),
            is_gone=any(map(is_gone, (self.title, self.selftext, author))),
            image_urls=image_urls(
                self.media_metadata, self.gallery_data, self.url, media, None if self.is_self else self.preview
            ),
            marks_unknown=self.marks_unknown,
        )


def to_int(value: int | float | str) -> int:
    """Convert a time or a score, which the dumps hold as an integer, a float or a string."""
    number = value if type(value) is int else int(float(value))
    if not -(10**11) < number < 10**11:
        raise ValueError(f"{number} is neither a time in seconds nor a score")
    return number


def base36(number: int) -> str:
    if not 0 <= number < 36**13:
        raise ValueError(f"{number} is not an id")
    return (base36(number // 36) if number >= 36 else "") + DIGITS[number % 36]


class Parser[Line]:
    """Decodes one JSON line as `line_type`."""

    def __init__(self, line_type: type[Line]) -> None:
        self.decode = msgspec.json.Decoder(line_type, strict=False).decode

    def __call__(self, line: bytes | bytearray | memoryview) -> Line:
        try:
            return self.decode(line)
        except msgspec.DecodeError:
            # Real dumps have NUL bytes before a line, and halves of surrogate pairs.
            value = json.loads(bytes(line).strip(b"\0 \t\r\n").decode("utf-8-sig"))
            return self.decode(LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
