"""Scanning one file: search its bytes, parse only the lines that match, and count the rest."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from stringzilla import Str

from plurule_spark.errors import UserError
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.decode import blocks, damaged
from plurule_spark.sources.dumps.extents import LastTime
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.read import read_parquet
from plurule_spark.sources.dumps.records import UNREADABLE, CommentLine, Parser, SubmissionLine
from plurule_spark.sources.dumps.selections import Selection, is_too_unreadable

PARSERS: dict[str, Parser[Any]] = {"comments": Parser(CommentLine), "submissions": Parser(SubmissionLine)}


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


def read(
    dump: Dump,
    selection: Selection,
    limits: Scan,
    counts: Counter[str],
    on_read: Callable[[int], object] = lambda _: None,
    last_time: LastTime | None = None,
) -> Iterator[list[Any]]:
    """Yield a dump's selected records in lists, and add to `counts` what became of its lines or rows.

    If this raises, the caller must discard all that it yielded.
    """
    reader = read_parquet if dump.is_parquet else read_json
    return reader(dump, selection, limits, counts, on_read, last_time=last_time)


def read_json(
    dump: Dump,
    selection: Selection,
    limits: Scan,
    counts: Counter[str],
    on_read: Callable[[int], object] = lambda _: None,
    kept_lines: list[bytearray] | None = None,
    last_time: LastTime | None = None,
) -> Iterator[list[Any]]:
    """Yield a JSON dump's selected records. Their raw lines are appended to `kept_lines`, if it is given."""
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
        if last_time:
            last_time.add_block(buffer, text, count)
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
