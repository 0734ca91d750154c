"""Every record of a community in a span of time, each exactly once.

The search has no cursor, and pages by the second. A page can end among the records of one second, so a
second counts as complete only once a page has gone past it. Whether `after` is inclusive is not documented,
so the first request starts a second early, and the reply shows which it is.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from plurule_spark.errors import UserError
from plurule_spark.sources.archive.client import Archive, BatchSize, QueryTimeoutError, Record
from plurule_spark.sources.archive.records import PATHS, readable
from plurule_spark.sources.dumps.find import Kind
from plurule_spark.sources.dumps.records import UNREADABLE, to_int

LARGEST_LIMIT = 100  # `limit=auto` gives at least as many, and up to 1,000
AUTO = 2 * LARGEST_LIMIT


class Span(NamedTuple):
    """The seconds from `start` up to, but without, `end`."""

    start: int
    end: int

    def holds(self, second: int) -> bool:
        return self.start <= second < self.end


def second_of(record: Record) -> int:
    return to_int(record["created_utc"])


def within(span: Span, records: list[Record]) -> list[Record]:
    return list({record["id"]: record for record in records if span.holds(second_of(record))}.values())


class Pager:
    def __init__(self, archive: Archive, subreddit: str, kind: Kind) -> None:
        self.archive, self.subreddit, self.kind = archive, subreddit, kind
        self.size = BatchSize(AUTO, smallest=25, retries=archive.settings.retries)
        self.after_is_inclusive = False
        self.least_full_page = LARGEST_LIMIT  # for the limit of the last request

    def pages(self, span: Span) -> Iterator[tuple[Span, list[Record]]]:
        """Consecutive parts of the span, each with all of its records.

        They end at the archive's last record if that lies in the span, since the archive may be catching up.
        """
        start, now = span.start, int(time.time())
        while start < span.end:
            page = self.page_from(start, span.end)
            if not page or second_of(page[-1]) == start:
                page = self.page_from(start, now)  # only a later record proves that the span has no more
            if not page:
                return
            end, is_last = min(second_of(page[-1]), span.end), False
            if end == start:
                # The page lies within one second: it is the archive's last, or that second has more than fit.
                end = start + 1
                is_last = len(page) < self.least_full_page and not self.page_from(end, now)
                page = page if is_last else self.crowded_second(start)
            yield Span(start, end), within(Span(start, end), page)
            if is_last:
                return
            start = end

    def page_from(self, start: int, end: int) -> list[Record]:
        """The first records from `start` on. The page can reach the second `end`, and no further."""
        after = start if self.after_is_inclusive else start - 1
        page = self.search(after, end, "asc")
        if page and second_of(page[0]) < start:
            self.after_is_inclusive = True
            return self.page_from(start, end)
        return page

    def crowded_second(self, second: int) -> list[Record]:
        """The records of a second that fills a page, from the largest pages that start at either of its ends."""
        self.size.value = AUTO
        forward = self.page_from(second, int(time.time()))
        if forward and second_of(forward[-1]) > second:
            return forward
        backward = self.search(1, second + 1, "desc")
        if backward and second_of(backward[0]) > second:  # `before` is inclusive
            backward = self.search(1, second, "desc")
        if backward and second_of(backward[-1]) < second:
            return backward
        # The two pages hold it all if they meet, in one order.
        first, last = (
            [record["id"] for record in within(Span(second, second + 1), page)] for page in (forward, backward)
        )
        shared = len(set(first) & set(last))
        if shared and first[-shared:] == last[-shared:][::-1]:
            return forward + backward
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))
        raise UserError(
            f"r/{self.subreddit} has more {self.kind} at {moment} UTC than the archive's pages can give. "
            "Leave that day out with --after and --before, or use the monthly dumps."
        )

    def search(self, after: int, before: int, sort: str) -> list[Record]:
        """One page, which is checked to be what was asked for."""
        while True:
            limit: str | int = "auto" if self.size.value > LARGEST_LIMIT else self.size.value
            path = f"{PATHS[self.kind]}/search"
            try:
                page = self.archive.get(
                    path, subreddit=self.subreddit, after=after, before=before, sort=sort, limit=limit
                )
                break
            except QueryTimeoutError as timeout:
                self.size.shrink(timeout, self.size.value)
        self.least_full_page = min(self.size.value, LARGEST_LIMIT)
        self.size.note_success()
        if any(record.subreddit not in (None, self.subreddit) for record in readable(self.archive, self.kind, page)):
            raise self.archive.unexpected("another subreddit's records")
        try:
            seconds = [second_of(record) for record in page if record["id"]]
        except (KeyError, TypeError, *UNREADABLE):
            raise self.archive.unexpected("a record that has no id or time") from None
        if seconds != sorted(seconds, reverse=sort == "desc") or not all(
            after <= second <= before for second in seconds
        ):
            raise self.archive.unexpected("records out of order, or from other dates")
        return page
