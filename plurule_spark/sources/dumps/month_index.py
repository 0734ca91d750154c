"""Which dump files can hold a record, when only its id and subreddit are known.

Ids rise with time, so the first lines of the monthly files, wherever in their month they lie, tell
between which two moments an id was given out. A month outside that span cannot hold it.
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
from plurule_spark.sources.dumps.read import PARSERS
from plurule_spark.sources.dumps.records import UNREADABLE

SLACK_SECONDS = 86_400  # files are not strictly in time order
IDS_RISE_UNTIL = "2026-04"
HEAD_LINES = 20
AFTER = "after "


class Landmark(NamedTuple):
    number: int
    second: int


def month_of(second: int) -> str:
    return time.strftime("%Y-%m", time.gmtime(second))


def month_start(month: str) -> int:
    return calendar.timegm(time.strptime(month, "%Y-%m"))


def head_of(dump: Dump, max_line_bytes: int) -> list[Landmark]:
    landmarks = []
    with closing(blocks(dump.file, max_line_bytes)) as stream:
        buffer, length, _ = next(stream, (bytearray(), 0, False))
        for line in buffer[:length].split(b"\n", HEAD_LINES)[:HEAD_LINES]:
            with suppress(*UNREADABLE):
                record = PARSERS[dump.kind](line).record()
                landmarks.append(Landmark(int(record.id, 36), record.created_utc))
    return landmarks


class MonthIndex:
    def __init__(self, dumps: Sequence[Dump], max_line_bytes: int) -> None:
        self.dumps = dumps
        self.dated: dict[Dump, str] = {}
        landmarks = []
        for dump in dumps:
            if dump.month and dump.month <= IDS_RISE_UNTIL:
                head = head_of(dump, max_line_bytes)
                # A file whose lines are not of its month is judged by neither its name nor its ids.
                if head and all(
                    -SLACK_SECONDS < mark.second - month_start(dump.month) < 33 * SLACK_SECONDS for mark in head
                ):
                    self.dated[dump] = dump.month
                    landmarks += head
        self.landmarks = sorted(landmarks)
        if any(later.second < earlier.second - SLACK_SECONDS for earlier, later in pairwise(self.landmarks)):
            self.dated, self.landmarks = {}, []

    def span(self, name: str, slack: int = 0) -> tuple[str, str]:
        """The first and last month in which this id can have been given out; open ends are "" and "9999"."""
        place = bisect.bisect_right(self.landmarks, int(name, 36), key=lambda mark: mark.number)
        first = month_of(self.landmarks[place - 1].second - slack) if place else ""
        return first, month_of(self.landmarks[place].second + slack) if place < len(self.landmarks) else "9999"

    def files_for(self, wanted: Mapping[str, str], likely_only: bool) -> list[Dump]:
        """`wanted` maps ids to subreddits. The likely month of an id is the last that starts before it."""
        subreddits = set(wanted.values())
        spans = {self.span(name, 0 if likely_only else SLACK_SECONDS) for name in wanted}

        def can_hold(dump: Dump) -> bool:
            if dump not in self.dated:
                return bool(wanted) and dump.can_hold(subreddits)
            return any(first <= self.dated[dump] <= (first if likely_only else last) for first, last in spans)

        return list(filter(can_hold, self.dumps))

    def gaps(self, wanted: Mapping[str, str]) -> dict[str, set[str]]:
        """For each subreddit that has no file of its own, the absent months that may hold its records."""
        own = {
            name
            for dump in self.dumps
            if dump.subreddit
            for name in (dump.subreddit, dump.subreddit.removeprefix("r_"))
        }
        months = {dump.month for dump in self.dumps if dump.month}
        gaps: dict[str, set[str]] = {}
        for subreddit, (first, last) in {
            (where, self.span(name)) for name, where in wanted.items() if where not in own
        }:
            if not first or last == "9999":
                absent = {f"{AFTER}{first}" if first else f"before {last}" if last != "9999" else "any month"}
            else:
                absent = {
                    month_of(second) for second in range(month_start(first), month_start(last), 14 * 86_400)
                } - months
            if absent and (self.landmarks or not months):
                gaps.setdefault(subreddit, set()).update(absent)
        return gaps
