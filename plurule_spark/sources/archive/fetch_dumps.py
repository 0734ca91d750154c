"""`fetch-dumps`: some communities between two dates, as an ordinary dump set.

Each page is saved as it comes, in a hidden folder. The dump files are written only when every page is there,
and until then a marker makes the other verbs refuse the folder.
"""

import calendar
import datetime
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
import zstandard

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say
from plurule_spark.settings import ArchiveSettings
from plurule_spark.sources.archive.client import SETTLING_SECONDS, Archive
from plurule_spark.sources.archive.paging import Pager, Span, second_of
from plurule_spark.sources.archive.records import PATHS, dump_line
from plurule_spark.sources.dumps.decode import blocks
from plurule_spark.sources.dumps.find import UNFINISHED_MARKER, Kind
from plurule_spark.sources.reddit.text import check_subreddit_names
from plurule_spark.storage.lease import Lease

DAY = 86_400
REDDIT_BEGAN = datetime.date(2005, 1, 1)
MAX_LINE_BYTES = 1 << 30


def without(span: Span, covered: Iterable[Span]) -> list[Span]:
    """The parts of the span that none of `covered` holds."""
    gaps, start = [], span.start
    for other in sorted(covered):
        gaps.append(Span(start, min(other.start, span.end)))
        start = max(start, other.end)
    return [gap for gap in [*gaps, Span(start, span.end)] if gap.start < gap.end]


class Download:
    """One dump file of the folder, with the spans that it holds and the pages that wait to join it."""

    def __init__(self, folder: Path, subreddit: str, kind: Kind) -> None:
        self.subreddit, self.kind = subreddit, kind
        self.path = folder / f"{subreddit}_{kind}.zst"
        self.spans_path = folder / f".fetch-dumps/{subreddit}_{kind}.json"
        self.pages_folder = self.spans_path.with_suffix("")
        self.finished: list[Span] = []
        if self.path.exists():
            if not self.spans_path.exists():
                raise UserError(
                    f"{self.path} was not written by fetch-dumps, and would be replaced. Give another --out."
                )
            self.finished = msgspec.json.decode(self.spans_path.read_bytes(), type=list[Span])

    def saved_pages(self) -> list[Span]:
        return sorted(Span(*map(int, name.split("-"))) for name in files.names_in(str(self.pages_folder)))

    def page_path(self, span: Span) -> str:
        return f"{self.pages_folder}/{span.start}-{span.end}"

    def missing(self, span: Span) -> list[Span]:
        return without(span, self.finished + self.saved_pages())

    def save_page(self, span: Span, lines: Iterable[bytes]) -> None:
        files.write_bytes(self.page_path(span), zstandard.compress(b"\n".join(lines)))

    def lines(self, new_spans: Sequence[Span]) -> Iterator[bytes | bytearray]:
        """The lines of the file as it is, then those of the saved pages that lie in `new_spans`."""
        for file in files.list_files([str(self.path)]) if self.finished else []:
            for buffer, length, _ in blocks(file, MAX_LINE_BYTES):
                # A killed command can have replaced the file and not yet its spans.
                yield from lines_within(self.finished, buffer[:length])
        for page in self.saved_pages():
            yield from lines_within(new_spans, zstandard.decompress(files.read_bytes(self.page_path(page))))

    def finish(self, span: Span) -> int | None:
        """Write the file anew with the span's saved pages, and return its number of records. None if it has them."""
        not_fetched = without(span, self.saved_pages())
        new_spans = without(span, self.finished + not_fetched)
        if not new_spans and self.path.exists():
            return None
        partial, count = self.spans_path.with_suffix(".partial"), 0
        with zstandard.ZstdCompressor(write_checksum=True).stream_writer(partial.open("wb")) as stream:
            for line in self.lines(new_spans):
                stream.write(line + b"\n")
                count += 1
        self.save_spans()  # marks the file as ours before it appears
        os.replace(partial, self.path)
        self.finished += new_spans
        self.save_spans()
        for page in self.saved_pages():
            if not without(page, self.finished):
                os.remove(self.page_path(page))
        return count

    def describe(self) -> str:
        """The dates that the file holds."""
        whole = Span(min(self.finished).start, max(self.finished).end) if self.finished else Span(0, 0)
        held = without(whole, without(whole, self.finished))
        return ", and ".join(f"{moment(span.start)} up to {moment(span.end)}" for span in held) or "no date"

    def save_spans(self) -> None:
        files.write_bytes(str(self.spans_path), msgspec.json.encode(self.finished))

    def is_empty(self) -> bool:
        """Whether nothing is finished, and no saved page holds a record."""
        pages = map(self.page_path, self.saved_pages())
        return not self.finished and not any(zstandard.decompress(files.read_bytes(page)) for page in pages)


def lines_within(spans: Sequence[Span], text: bytes | bytearray) -> Iterator[bytes | bytearray]:
    for line in text.splitlines():
        second = second_of(json.loads(line))
        if any(span.holds(second) for span in spans):
            yield line


def start_of(date: str | datetime.date, option: str) -> int:
    """The first second of a date, in UTC."""
    try:
        day = datetime.date.fromisoformat(str(date).strip())
    except ValueError:
        raise UserError(f"{option} must be a date such as 2024-03-01, not {str(date)!r}.") from None
    return calendar.timegm(max(day, REDDIT_BEGAN).timetuple())


def moment(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(second)).removesuffix(" 00:00")


def wanted_span(after: str | datetime.date, before: str | datetime.date | None) -> Span:
    """From the start of `after` to the start of `before`, less the records that are too young."""
    start, settled = start_of(after, "--after"), int(time.time()) - SETTLING_SECONDS
    end = settled + 1 if before is None else start_of(before, "--before")
    if start >= min(end, settled):
        raise UserError("--after must be earlier than --before, and more than 36 hours ago.")
    if end > settled:
        say(f"Records from {moment(settled)} UTC on are left out: for 36 hours they have no score or takedown mark.")
    return Span(start, min(end, settled))


def fetch_pages(archive: Archive, downloads: Sequence[Download], span: Span) -> None:
    """Save every page of the span that is not yet had, within `archive.max_requests`."""
    todo = [(download, gap) for download in downloads for gap in download.missing(span)]
    with bar("fetching", sum(gap.end - gap.start for _, gap in todo) // DAY, " days") as progress:
        for download, gap in todo:
            for part, records in Pager(archive, download.subreddit, download.kind).pages(gap):
                download.save_page(part, map(dump_line, records))
                progress.update(part.end // DAY - part.start // DAY)
                if archive.requests >= archive.settings.max_requests and (download, part.end) != (
                    todo[-1][0],
                    todo[-1][1].end,
                ):
                    raise UserError(
                        f"Stopped after {archive.requests:,} requests (archive.max_requests), at {moment(part.end)} in "
                        f"the {download.kind} of r/{download.subreddit}. Repeat the command to resume. For this much, "
                        "the archive's owner asks that you use the monthly dumps, which its download page lists."
                    )


def mark_unfinished(folder: Path, started: Iterable[str] = (), finished: Iterable[str] = ()) -> None:
    """Keep the folder's marker, which lists the subreddits whose download has not finished."""
    marker = folder / UNFINISHED_MARKER
    earlier = marker.read_text().split() if marker.exists() else []
    if pending := sorted({*earlier, *started}.difference(finished)):
        files.write_bytes(str(marker), "\n".join(pending).encode())
    else:
        marker.unlink(missing_ok=True)


def fetch_dumps(
    settings: ArchiveSettings,
    subreddits: Sequence[str],
    after: str | datetime.date,
    before: str | datetime.date | None,
    out: str,
) -> None:
    """Add the subreddits' comments and submissions between the two dates to the dump set in `out`."""
    if not subreddits:
        raise UserError("Give --subreddits: the communities to fetch.")
    check_subreddit_names(subreddits)
    if "://" in out or os.path.isfile(out):
        raise UserError(f"--out must be a local folder, and {out} is not.")
    span, folder = wanted_span(after, before), Path(files.absolute(out))
    with closing(Archive(settings)) as archive, Lease(f"{folder}/.fetch-dumps/lease"):
        downloads = [Download(folder, subreddit, kind) for subreddit in subreddits for kind in PATHS]
        mark_unfinished(folder, started=[own.subreddit for own in downloads if without(span, own.finished)])
        fetch_pages(archive, downloads, span)
        unknown = [name for name in subreddits if all(own.is_empty() for own in downloads if own.subreddit == name)]
        for download in downloads:
            if download.subreddit in unknown:
                files.remove(str(download.pages_folder))
                continue
            count = download.finish(span)
            state = "unchanged" if count is None else f"{count:,} records"
            say(f"{download.path.name}: {state}, for {download.describe()}")
            if without(span, download.finished):
                say("  The archive has no later one. If it is behind, repeating the command gets the rest.")
        mark_unfinished(folder, finished=subreddits)
    if unknown:
        names = ", ".join(f"r/{name}" for name in unknown)
        raise UserError(f"The archive has no record of {names} between these dates. Check the names and the dates.")
    say(f"Finished after {archive.requests:,} request(s). Times are in UTC.")
