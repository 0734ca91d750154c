"""Scanning one file: search its bytes, parse only the lines that match, and count the rest."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Protocol

from stringzilla import Str

from plurule_spark.config import Scan
from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.decode import blocks, damaged
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.records import UNREADABLE, CommentLine, Parser, SubmissionLine
from plurule_spark.sources.dumps.search import IdSearch, ends_of
from plurule_spark.sources.reddit.text import is_gone

PARSERS: dict[str, Parser[Any]] = {"comments": Parser(CommentLine), "submissions": Parser(SubmissionLine)}


class Selection(Protocol):
    """Decides which lines a scan keeps: `find` searches the raw bytes, then `drop_reason` checks each match."""

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int] | None:
        """An offset inside each line that may be wanted, or None to have every line parsed."""

    def drop_reason(self, line: Any, was_found: bool) -> str | None:
        """None to keep a parsed line, a reason to drop and count it, or "" to drop it uncounted.

        `was_found` says whether `find` matched the line, as opposed to its whole block being parsed.
        """


class ModeratorReplies:
    """Selects human moderators' replies to comments, in these subreddits or, if none is given, in all."""

    def __init__(self, bot_names: Collection[str], subreddits: Collection[str]) -> None:
        self.bot = re.compile("|".join(re.escape(name.lower()) for name in bot_names) or "(?!)")
        self.subreddits = frozenset(subreddits)

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int]:
        # The value alone, because some dumps have a space after each colon.
        return list(ends_of(b'"moderator"', text).tolist())

    def drop_reason(self, line: CommentLine, was_found: bool) -> str | None:
        if line.distinguished != "moderator":
            return ""
        if self.subreddits and line.subreddit.lower() not in self.subreddits:
            return "other_subreddit"
        if line.parent() is None:
            return "not_a_reply"
        if not line.author or is_gone(line.author):
            return "author_gone"
        return "bot" if self.bot.search(line.author.lower()) else None


class WantedIds:
    """Selects the lines that an `IdSearch` matches."""

    def __init__(self, search: IdSearch) -> None:
        self.search = search
        # An `id` can also belong to an award or a crosspost's parent. `link_id` is never nested.
        self.can_be_nested = search.field != "link_id"

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int] | None:
        offsets, seen = self.search.find(buffer, text)
        return offsets if seen >= lines else None

    def drop_reason(self, line: Any, was_found: bool) -> str | None:
        if was_found and not self.can_be_nested:
            return None
        return None if getattr(line, self.search.field).removeprefix("t3_") in self.search else ""


def looks_regular(buffer: bytearray, text: Str, lines: int, parse: Parser[Any]) -> bool:
    """Whether a block is safe to search as bytes: each line is in braces, and four sampled lines parse."""
    ending = b"}\r\n" if buffer.endswith(b"\r\n", 0, len(text)) else b"}\n"
    if not buffer.endswith(ending, 0, len(text)) or text.count(ending + b"{") != lines - 1:
        return False
    try:
        for line in lines_at(buffer, [0, len(text) // 3, len(text) * 2 // 3, len(text) - 2]):
            parse(line).record()
    except UNREADABLE:
        return False
    return True


def lines_at(buffer: bytearray, offsets: list[int]) -> Iterator[bytearray]:
    """Yield the lines that hold these ascending offsets, each once."""
    end = -1
    for offset in offsets:
        if offset > end:
            end = buffer.find(b"\n", offset)
            yield buffer[buffer.rfind(b"\n", 0, offset) + 1 : end]


def is_too_unreadable(counts: Mapping[str, int], limits: Scan) -> bool:
    """Whether a file's share of unreadable lines is over `scan.max_unreadable_share`."""
    bad, total, share = counts.get("unreadable", 0), counts.get("lines", 0), limits.max_unreadable_share
    # One stray line in a tiny file should not stop a scan of 80,000 files.
    return bad > share * total and (bad > 1 or bad == total or not share)


def read(
    dump: Dump,
    selection: Selection,
    limits: Scan,
    counts: Counter[str],
    on_read: Callable[[int], object] = lambda _: None,
    kept_lines: list[bytearray] | None = None,
) -> Iterator[list[Any]]:
    """Yield a dump's selected records, one list for each block, and add to `counts` what became of its lines.

    The raw lines of those records are appended to `kept_lines`, if it is given. If this raises, the caller must
    discard all that it yielded.
    """
    parse, drop_reason = PARSERS[dump.kind], selection.drop_reason
    first_problem = ""
    for buffer, length, lacked_newline in blocks(dump.file, limits.max_line_mb << 20, on_read):
        text = Str(memoryview(buffer)[:length])
        count = text.count(b"\n")
        # Once a file has shown many unreadable lines, every line is parsed, so that the count is exact.
        is_regular = counts["unreadable"] * 1000 <= counts["lines"] and looks_regular(buffer, text, count, parse)
        offsets = selection.find(buffer, text, count) if is_regular else None
        lines: Any
        if offsets is None:
            lines = [line for line in buffer[:length].split(b"\n") if line.strip(b"\0 \t\r\xef\xbb\xbf")]
            count = len(lines)
        else:
            lines = lines_at(buffer, offsets)
        records, was_found = [], offsets is not None
        for line in lines:
            try:
                parsed = parse(line)
                if (reason := drop_reason(parsed, was_found)) is None:
                    records.append(parsed.record())
                    if kept_lines is not None:
                        kept_lines.append(line)
                elif reason:
                    counts[reason] += 1
                elif not was_found:
                    parsed.record()  # raises if the line is unreadable, so that it is counted
            except UNREADABLE as error:
                if (
                    lacked_newline
                    and line.startswith(b"{")
                    and isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
                ):
                    raise damaged(dump.file.uri) from None
                counts["unreadable"] += 1
                first_problem = first_problem or str(error)[:100]
        counts["lines"] += count
        counts["kept"] += len(records)
        yield records
    if is_too_unreadable(counts, limits):
        bad, total = counts["unreadable"], counts["lines"]
        raise UserError(
            f"{dump.file.uri}: {bad:,} of {total:,} lines are unreadable (the first: {first_problem}). "
            f"It must hold {dump.kind} as UTF-8 JSON, one per line. "
            f"Replace it, or raise scan.max_unreadable_share from {limits.max_unreadable_share}."
        )
