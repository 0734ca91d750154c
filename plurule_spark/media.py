"""Getting posts' images into the workspace, from a folder or from the web. For `build` and `hydrate` alike."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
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
from plurule_spark.reddit.download import Downloader, NotTriedError, UnavailableError, check_image
from plurule_spark.workspace import Workspace, digest

THREADS = 32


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
    folder, stored = workspace.own("journal/images"), set(files.names_in(workspace.media))
    caps = digest([limits.max_mb, limits.max_megapixels, limits.allow_private_addresses])[:8]
    attempts = read_journal(folder, Attempt)
    failures = Counter(attempt.result.source for attempt in attempts)
    results = {
        attempt.result.source: attempt.result
        for attempt in sorted(attempts, key=lambda attempt: attempt.result.status)
        if attempt.result.sha256 in stored or (attempt.result.status == "gone" and attempt.caps == caps)
    }
    by_host = defaultdict(list)
    # Those that failed most often go last, or they would make the downloader give up on their host every time.
    for url in sorted(set(urls) - results.keys(), key=lambda url: (failures[url], url)):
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
            journal.add(Attempt(results[url], caps))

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
