"""The one client of the archive. It is one person's free service, so the client is slow, patient and strict."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from plurule_spark import __version__
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.settings import ArchiveSettings

USER_AGENT = f"plurule-spark/{__version__} (builds the PluRule benchmark, arXiv:2605.17187)"
# The archive fetches a record again after this long. Until then it has no real score and no takedown mark.
SETTLING_SECONDS = 36 * 3600
SILENT_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 5, 900
SUCCESSES_BEFORE_GROWING = 10
Record = dict[str, Any]


class ArchiveError(UserError):
    """The archive gave no usable answer. That says nothing about whether a record exists."""


class QueryTimeoutError(ArchiveError):
    """A smaller request may work."""


class BatchSize:
    """How much to ask for at once. It is halved after a timeout, and doubled again after some successes."""

    def __init__(self, largest: int, smallest: int, retries: int) -> None:
        self.largest, self.smallest, self.retries = largest, min(smallest, largest), retries
        self.value, self.successes, self.timeouts_at_smallest = largest, 0, 0

    def shrink(self, timeout: QueryTimeoutError, asked: int) -> None:
        """Halve what was `asked`. Raises the timeout once the smallest batch keeps failing too."""
        if asked <= self.smallest:
            self.timeouts_at_smallest += 1
        if self.timeouts_at_smallest > self.retries:
            raise timeout
        self.value, self.successes = max(self.smallest, asked // 2), 0

    def note_success(self) -> None:
        self.successes, self.timeouts_at_smallest = self.successes + 1, 0
        if self.successes % SUCCESSES_BEFORE_GROWING == 0:
            self.value = min(self.largest, 2 * self.value)


class Archive:
    def __init__(self, settings: ArchiveSettings) -> None:
        try:
            url = httpx.URL(settings.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise UserError("Setting archive.url must be an address such as https://HOST or http://HOST:PORT.")
        self.settings, self.host = settings, url.netloc.decode()
        self.unreadable = 0  # records that came and could not be read
        self.client = httpx.Client(
            base_url=settings.url, headers={"User-Agent": USER_AGENT}, timeout=settings.timeout_seconds
        )
        self.requests, self.next_request = 0, 0.0

    def close(self) -> None:
        self.client.close()

    def get(self, path: str, **query: str | int) -> list[Record]:
        """The records of one reply. An outage or a rate limit is waited out, up to `archive.retries` times."""
        for attempt in range(self.settings.retries + 1):
            try:
                response = self.send(path, query)
            except httpx.ReadTimeout:
                raise QueryTimeoutError(self.failure("did not answer in time")) from None
            except httpx.HTTPError as error:
                problem = f"cannot be reached ({type(error).__name__})"
            else:
                if (records := self.records_in(response)) is not None:
                    return records
                problem = f"answered with HTTP {response.status_code} and no records"
            self.hold_off(2**attempt / self.settings.requests_per_second)
        raise ArchiveError(self.failure(problem))

    def in_batches(
        self, path: str, parameter: str, names: Sequence[str], largest: int
    ) -> Iterator[tuple[Sequence[str], list[Record]]]:
        """Ask for these ids or names, up to `largest` at a time. Yields each batch with the records of its reply."""
        size, done = BatchSize(largest, smallest=10, retries=self.settings.retries), 0
        while done < len(names):
            batch = names[done : done + size.value]
            try:
                records = self.get(path, **{parameter: ",".join(batch)})
            except QueryTimeoutError as timeout:
                size.shrink(timeout, len(batch))
                continue
            size.note_success()
            done += len(batch)
            yield batch, records

    def send(self, path: str, query: dict[str, str | int]) -> httpx.Response:
        """Send one request, no sooner than our own pace and the archive's rate limit allow."""
        wait = self.next_request - time.monotonic()
        if wait > LONGEST_WAIT_SECONDS:
            raise ArchiveError(self.failure(f"asks for a pause of {wait / 60:.0f} minutes"))
        if wait > SILENT_WAIT_SECONDS:
            say(f"Waiting {wait:.0f} seconds for the archive.")
        time.sleep(max(0.0, wait))
        self.hold_off(1.02 / self.settings.requests_per_second)  # a little over, as requests do not travel evenly
        self.requests += 1
        response = self.client.get(path, params=query)
        remaining = header_number(response, "x-ratelimit-remaining")
        if response.status_code == 429 or (remaining is not None and remaining < 1):
            self.hold_off(seconds_until_reset(response))
        self.hold_off(header_number(response, "retry-after") or 0)
        return response

    def hold_off(self, seconds: float) -> None:
        self.next_request = max(self.next_request, time.monotonic() + seconds)

    def records_in(self, response: httpx.Response) -> list[Record] | None:
        """The reply's records, or None after a failure that may pass."""
        try:
            body = json.loads(response.content)
        except ValueError:
            return None  # an error page, or a reply that was cut off
        error = str(body.get("error") or "") if isinstance(body, dict) else ""
        if response.status_code == 429:
            return None
        if "timeout" in error.lower() or "timed out" in error.lower():
            raise QueryTimeoutError(self.failure("keeps timing out"))
        if response.status_code >= 500:
            return None
        if error or response.status_code != 200:
            raise ArchiveError(self.failure(f"refused a request with HTTP {response.status_code} {error[:100]!r}"))
        records = body.get("data") if isinstance(body, dict) else None
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            raise self.unexpected("no list of records")
        return records

    def unexpected(self, what: str) -> ArchiveError:
        """The error for a reply that is not of the documented form."""
        return ArchiveError(
            f"The archive at {self.host} answered with {what}, so its API may have changed. "
            "What was fetched is saved. Check archive.url, or use dump files."
        )

    def failure(self, problem: str) -> str:
        return (
            f"The archive at {self.host} {problem}. What was fetched is saved: repeat the command later to resume, "
            "or check archive.url."
        )


def header_number(response: httpx.Response, name: str) -> float | None:
    try:
        return float(response.headers[name])
    except (KeyError, ValueError):
        return None


def seconds_until_reset(response: httpx.Response) -> float:
    """How long the rate limit still holds. The API's docs do not say whether its header is a span or a time."""
    reset = header_number(response, "x-ratelimit-reset") or 0
    if reset > 1e12:
        return reset / 1000 - time.time()
    return reset - time.time() if reset > 1e9 else reset
