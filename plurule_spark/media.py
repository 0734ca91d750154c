"""Getting posts' images into the workspace, from a folder or from the web. For `build` and `hydrate` alike."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec import Struct

from plurule_spark import files
from plurule_spark.config import Images
from plurule_spark.journal import Journal, read_journal
from plurule_spark.models.request import Picture
from plurule_spark.progress import bar
from plurule_spark.reddit.download import CERTAINLY_GONE, Downloader, NotTriedError, UnavailableError, check_image
from plurule_spark.workspace import Workspace, digest

THREADS = 32
JOURNAL = "journal/images"
# An address that never gives an image is given up in the end, or no build would ever be finished.
ODD_ANSWERS_BEFORE_GONE, ODD_SECONDS_BEFORE_GONE = 3, 7 * 24 * 3600


class Post(NamedTuple):
    id: str
    subreddit: str
    urls: Sequence[str]


class Fetched(Struct):
    source: str
    status: str  # ok, gone or try_later
    detail: str | None = None
    name: str = ""
    sha256: str = ""

    @property
    def picture(self) -> Picture:
        return Picture(self.name, self.sha256)


class Attempt(Struct):
    """An entry of the journal. An image that was refused is tried again under other caps."""

    result: Fetched
    caps: str
    utc: int | None = None


def outcome(attempts: Sequence[Attempt], caps: str, stored: Collection[str]) -> Fetched | None:
    """What the attempts at one address have settled, if anything."""
    for attempt in attempts:
        if attempt.result.sha256 in stored:
            return attempt.result
    refusals = [attempt for attempt in attempts if attempt.result.status == "gone" and attempt.caps == caps]
    for attempt in refusals:
        if CERTAINLY_GONE.match(attempt.result.detail or ""):
            return attempt.result
    times = [attempt.utc for attempt in refusals if attempt.utc]
    if len(times) >= ODD_ANSWERS_BEFORE_GONE and max(times) - min(times) >= ODD_SECONDS_BEFORE_GONE:
        return max(refusals, key=lambda attempt: attempt.utc or 0).result
    return None


def forget_failures(workspace: Workspace) -> None:
    """Has the next download ask again for every image but those that are had."""
    folder = workspace.own(JOURNAL)
    earlier = files.names_in(folder)
    with Journal(folder) as journal:
        for attempt in read_journal(folder, Attempt):
            if attempt.result.status == "ok":
                journal.add(attempt)
    for name in earlier:
        files.remove(f"{folder}/{name}")


def store(workspace: Workspace, limits: Images, source: str, data: bytes) -> Fetched:
    """The result's name is only the file ending, until the post that shows it is known."""
    try:
        ending = check_image(data, limits)
    except UnavailableError as error:
        return Fetched(source, error.status, str(error))
    sha256 = hashlib.sha256(data).hexdigest()
    files.write_bytes(f"{workspace.media}/{sha256}", data)
    return Fetched(source, "ok", name=ending, sha256=sha256)


def copy_in(workspace: Workspace, limits: Images, file: files.File) -> Fetched:
    if file.size > limits.max_mb * 10**6:
        return Fetched(file.uri, "gone", f"larger than {limits.max_mb} MB")
    result = store(workspace, limits, file.uri, files.read_bytes(file.uri))
    result.name = file.name
    return result


def in_counting_order(file: files.File) -> list[object]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]


def from_folder(workspace: Workspace, limits: Images, folder: str, posts: Sequence[Post]) -> dict[str, list[Fetched]]:
    by_post = defaultdict(list)
    for file in files.list_files([folder]):
        if re.search(r"_.*\.(jpe?g|png|gif|webp|bmp)$", file.name, re.I):
            by_post[file.uri.split("/")[-2].lower(), file.name.split("_")[0]].append(file)

    def gather(post: Post) -> list[Fetched]:
        own = sorted(by_post.get((post.subreddit.lower(), post.id), []), key=in_counting_order)
        lacking = [Fetched(url, "gone", "not in images.folder") for url in post.urls[len(own) :]]
        return [copy_in(workspace, limits, file) for file in own] + lacking

    with ThreadPoolExecutor(8) as pool:
        return dict(zip((post.id for post in posts), pool.map(gather, posts), strict=True))


def download(workspace: Workspace, limits: Images, urls: Sequence[str]) -> dict[str, Fetched]:
    """Each URL once. What is had or gone is known from the journal, so only the rest is asked for."""
    folder, stored = workspace.own(JOURNAL), set(files.names_in(workspace.media))
    caps = digest([limits.max_mb, limits.max_megapixels, limits.allow_private_addresses])[:8]
    attempts = defaultdict(list)
    for attempt in read_journal(folder, Attempt):
        attempts[attempt.result.source].append(attempt)
    results = {url: result for url, own in attempts.items() if (result := outcome(own, caps, stored))}
    by_host = defaultdict(list)
    # Those that failed most often go last, or they would make the downloader give up on their host every time.
    for url in sorted(set(urls) - results.keys(), key=lambda url: (len(attempts[url]), url)):
        by_host[tuple(url.split("/")[2:3])].append(url)
    # Hosts take turns, so that the threads do not all wait for one of them.
    todo = list(filter(None, chain.from_iterable(zip_longest(*by_host.values()))))
    pool = ThreadPoolExecutor(THREADS)
    with (
        Journal(folder) as journal,
        closing(Downloader(limits)) as downloader,
        bar("images", len(todo), " images") as progress,
    ):

        def fetch(url: str) -> None:
            try:
                results[url] = store(workspace, limits, url, downloader.fetch(url))
            except UnavailableError as error:
                results[url] = Fetched(url, error.status, str(error))
                if isinstance(error, NotTriedError):
                    return
            attempt = Attempt(results[url], caps, int(time.time()))
            journal.add(attempt)
            if attempt.result.status == "gone" and not outcome([*attempts[url], attempt], caps, stored):
                results[url] = Fetched(url, "try_later", attempt.result.detail)

        try:
            for done in as_completed([pool.submit(fetch, url) for url in todo]):
                done.result()
                progress.update()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return results


def gather_images(workspace: Workspace, limits: Images, posts: Sequence[Post]) -> dict[str, list[Fetched]]:
    """A result for each image of each post, in the order in which the post shows them."""
    if not limits.enabled:
        return {post.id: [] for post in posts}
    if limits.folder:
        return from_folder(workspace, limits, limits.folder, posts)
    results = download(workspace, limits, [url for post in posts for url in post.urls])

    def named(post: Post, number: int, result: Fetched) -> Fetched:
        name = result.name and f"{post.id}_{number}.{result.name}"
        return Fetched(result.source, result.status, result.detail, name, result.sha256)

    return {post.id: [named(post, number, results[url]) for number, url in enumerate(post.urls, 1)] for post in posts}
