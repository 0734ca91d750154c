"""Which dump files can hold a record, when only its id and subreddit are known.

Ids rise with time. So the first lines of the monthly files give the earliest and latest time at which an id can
have been created, and a month outside that range cannot hold it.
"""

import bisect
import calendar
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import NamedTuple

from plurule_spark.sources.dumps.decode import blocks
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.file import open_parquet
from plurule_spark.sources.dumps.parquet.values import json_values
from plurule_spark.sources.dumps.read import PARSERS
from plurule_spark.sources.dumps.records import UNREADABLE, to_int

MARGIN_SECONDS = 86_400  # files are not strictly in time order
IDS_RISE_UNTIL = "2026-04"
HEAD_LINES = 20
AFTER = "after "


class DatedId(NamedTuple):
    """A record's id as a number, and its creation time in Unix seconds."""

    number: int
    second: int


def month_of(second: int) -> str:
    return time.strftime("%Y-%m", time.gmtime(second))


def month_start(month: str) -> int:
    return calendar.timegm(time.strptime(month, "%Y-%m"))


def first_ids(dump: Dump, max_line_bytes: int) -> list[DatedId]:
    """Read the ids and times of a dump's first lines."""
    if dump.is_parquet:
        return first_parquet_ids(dump)
    dated_ids = []
    with closing(blocks(dump.file, max_line_bytes)) as stream:
        buffer, length, _ = next(stream, (bytearray(), 0, False))
        for line in buffer[:length].split(b"\n", HEAD_LINES)[:HEAD_LINES]:
            with suppress(*UNREADABLE):
                record = PARSERS[dump.kind](line).record()
                dated_ids.append(DatedId(int(record.id, 36), record.created_utc))
    return dated_ids


def first_parquet_ids(dump: Dump) -> list[DatedId]:
    dated_ids = []
    with open_parquet(dump) as source:
        for group in source.groups[:1]:
            head = next(source.batches(group, ["id", "created_utc"]))[:HEAD_LINES]
            for name, created in zip(*(json_values(key, head[key]) for key in ("id", "created_utc")), strict=True):
                with suppress(TypeError, *UNREADABLE):
                    dated_ids.append(DatedId(int(name, 36), to_int(created)))
    return dated_ids


class MonthIndex:
    """Finds the dump files that can hold given ids."""

    def __init__(self, dumps: Sequence[Dump], max_line_bytes: int) -> None:
        self.dumps = dumps
        self.dated: dict[Dump, str] = {}
        dated_ids = []
        heads: dict[object, list[DatedId]] = {}
        for dump in dumps:
            if dump.month and dump.month <= IDS_RISE_UNTIL:
                # One part stands for a month's whole folder, since a mirror has thousands and may be remote.
                whole = (dump.month, dump.file.uri.rpartition("/")[0]) if dump.is_parquet else dump
                head = heads[whole] = heads.get(whole) or first_ids(dump, max_line_bytes)
                # A file whose lines are not of its month is not indexed, so it is always scanned.
                if head and all(
                    -MARGIN_SECONDS < dated.second - month_start(dump.month) < 33 * MARGIN_SECONDS for dated in head
                ):
                    self.dated[dump] = dump.month
                    dated_ids += head
        self.dated_ids = sorted(set(dated_ids))
        if any(later.second < earlier.second - MARGIN_SECONDS for earlier, later in pairwise(self.dated_ids)):
            self.dated, self.dated_ids = {}, []  # these ids do not rise with time

    def span(self, name: str, margin: int = 0) -> tuple[str, str]:
        """The first and last month in which this id can have been created. Open ends are "" and "9999"."""
        place = bisect.bisect_right(self.dated_ids, int(name, 36), key=lambda dated: dated.number)
        first = month_of(self.dated_ids[place - 1].second - margin) if place else ""
        return first, month_of(self.dated_ids[place].second + margin) if place < len(self.dated_ids) else "9999"

    def files_for(self, wanted: Mapping[str, str], likely_only: bool) -> list[Dump]:
        """The dumps that can hold the `wanted` ids, which map to their subreddits.

        With `likely_only`, an id is sought only in the last month that starts before it.
        """
        subreddits = set(wanted.values())
        spans = {self.span(name, 0 if likely_only else MARGIN_SECONDS) for name in wanted}

        def can_hold(dump: Dump) -> bool:
            if dump not in self.dated:
                return bool(wanted) and dump.can_hold(subreddits)
            return any(first <= self.dated[dump] <= (first if likely_only else last) for first, last in spans)

        return list(filter(can_hold, self.dumps))

    def gaps(self, wanted: Mapping[str, str]) -> dict[str, set[str]]:
        """For each subreddit that has no file of its own, the missing months that may hold its wanted ids."""
        with_own_file = {
            name
            for dump in self.dumps
            if dump.subreddit
            for name in (dump.subreddit, dump.subreddit.removeprefix("r_"))
        }
        months = {dump.month for dump in self.dumps if dump.month}
        gaps: dict[str, set[str]] = {}
        spans = {(subreddit, self.span(name)) for name, subreddit in wanted.items() if subreddit not in with_own_file}
        for subreddit, (first, last) in spans:
            if not first and last == "9999":
                absent = {"any month"}
            elif not first:
                absent = {f"before {last}"}
            elif last == "9999":
                absent = {f"{AFTER}{first}"}
            else:
                absent = {
                    month_of(second) for second in range(month_start(first), month_start(last), 14 * 86_400)
                } - months
            if absent and (self.dated_ids or not months):
                gaps.setdefault(subreddit, set()).update(absent)
        return gaps
