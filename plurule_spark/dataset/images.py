"""Getting posts' images into the workspace, from a folder or from the web. For `build` and `hydrate` alike."""

import hashlib
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec import Struct

from plurule_spark import files
from plurule_spark.schema.build import Fetched
from plurule_spark.schema.digest import digest
from plurule_spark.schema.reddit import UNNAMED_IMAGE
from plurule_spark.settings import Images
from plurule_spark.sources.reddit.download import (
    CERTAINLY_GONE,
    Downloader,
    NotTriedError,
    UnavailableError,
    check_image,
)
from plurule_spark.storage.journal import Journal, read_journal
from plurule_spark.storage.workspace import Workspace

THREADS = 32
# An address that never gives an image is given up in the end, or no build would ever be finished.
FAILURES_BEFORE_GONE = 3
SECONDS_BEFORE_GONE = 7 * 24 * 3600
UNNAMED = Fetched(UNNAMED_IMAGE, "unnamed", "the dump has no column that names it")


class ImageStore(NamedTuple):
    """The folders of a workspace's images and of its download attempts."""

    media: str
    journal: str

    @classmethod
    def of(cls, workspace: Workspace) -> "ImageStore":
        return cls(workspace.media, workspace.internal_path("journal/images"))


class Post(NamedTuple):
    id: str
    subreddit: str
    urls: Sequence[str]


class Attempt(Struct):
    """One download attempt, as the journal holds it. `caps` is a digest of the limits that it was made under."""

    result: Fetched
    caps: str
    utc: int | None = None


def final_result(attempts: Sequence[Attempt], caps: str, stored: Collection[str]) -> Fetched | None:
    """The result that the attempts at one URL have settled on, or None if it should be tried again."""
    for attempt in attempts:
        if attempt.result.sha256 in stored:
            return attempt.result
    refusals = [attempt for attempt in attempts if attempt.result.status == "gone" and attempt.caps == caps]
    for attempt in refusals:
        if CERTAINLY_GONE.match(attempt.result.detail or ""):
            return attempt.result
    times = [attempt.utc for attempt in refusals if attempt.utc]
    if len(times) >= FAILURES_BEFORE_GONE and max(times) - min(times) >= SECONDS_BEFORE_GONE:
        return max(refusals, key=lambda attempt: attempt.utc or 0).result
    return None


def forget_failures(store: ImageStore) -> None:
    """Make the next download ask again for every image that is not stored."""
    folder = store.journal
    earlier = files.names_in(folder)
    with Journal(folder) as journal:
        for attempt in read_journal(folder, Attempt):
            if attempt.result.status == "ok":
                journal.add(attempt)
    for name in earlier:
        files.remove(f"{folder}/{name}")


def save_image(store: ImageStore, limits: Images, source: str, data: bytes) -> Fetched:
    """Check an image and save it. The result's name is only its file extension, until its post is known."""
    try:
        extension = check_image(data, limits)
    except UnavailableError as error:
        return Fetched(source, error.status, str(error))
    sha256 = hashlib.sha256(data).hexdigest()
    files.write_bytes(f"{store.media}/{sha256}", data)
    return Fetched(source, "ok", name=extension, sha256=sha256)


def copy_image(store: ImageStore, limits: Images, file: files.File) -> Fetched:
    """Check an image file and copy it into the workspace."""
    if file.size > limits.max_mb * 10**6:
        return Fetched(file.uri, "gone", f"larger than {limits.max_mb} MB")
    result = save_image(store, limits, file.uri, files.read_bytes(file.uri))
    result.name = file.name
    return result


def natural_sort_key(file: files.File) -> list[object]:
    """A key that sorts `x_2.jpg` before `x_10.jpg`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]


def from_folder(store: ImageStore, limits: Images, folder: str, posts: Sequence[Post]) -> dict[str, list[Fetched]]:
    """Copy each post's images from `folder/SUBREDDIT/ID_*`. Return the results by post id."""
    by_post = defaultdict(list)
    for file in files.list_files([folder]):
        if re.search(r"_.*\.(jpe?g|png|gif|webp|bmp)$", file.name, re.I):
            by_post[file.uri.split("/")[-2].lower(), file.name.split("_")[0]].append(file)

    def gather(post: Post) -> list[Fetched]:
        found = sorted(by_post.get((post.subreddit.lower(), post.id), []), key=natural_sort_key)
        missing = [
            UNNAMED if url == UNNAMED_IMAGE else Fetched(url, "gone", "not in images.folder")
            for url in post.urls[len(found) :]
        ]
        return [copy_image(store, limits, file) for file in found] + missing

    with ThreadPoolExecutor(8) as pool:
        return dict(zip((post.id for post in posts), pool.map(gather, posts), strict=True))


def download(
    store: ImageStore, limits: Images, urls: Sequence[str], on_done: Callable[[str], object]
) -> dict[str, Fetched]:
    """Download each URL once. Those that the journal knows as stored or gone are not asked for."""
    folder, stored = store.journal, set(files.names_in(store.media))
    caps = digest([limits.max_mb, limits.max_megapixels, limits.allow_private_addresses])[:8]
    attempts = defaultdict(list)
    for attempt in read_journal(folder, Attempt):
        attempts[attempt.result.source].append(attempt)
    results = {url: result for url, tried in attempts.items() if (result := final_result(tried, caps, stored))}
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
    ):

        def fetch(url: str) -> None:
            try:
                results[url] = save_image(store, limits, url, downloader.fetch(url))
            except UnavailableError as error:
                results[url] = Fetched(url, error.status, str(error))
                if isinstance(error, NotTriedError):
                    return
            attempt = Attempt(results[url], caps, int(time.time()))
            journal.add(attempt)
            if attempt.result.status == "gone" and not final_result([*attempts[url], attempt], caps, stored):
                results[url] = Fetched(url, "try_later", attempt.result.detail)

        try:
            downloads = {pool.submit(fetch, url): url for url in todo}
            for done in as_completed(downloads):
                done.result()
                on_done(downloads[done])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return results


def gather_images(
    store: ImageStore, limits: Images, posts: Sequence[Post], on_done: Callable[[int], object] = lambda _: None
) -> dict[str, list[Fetched]]:
    """Download or copy the posts' images. Return the results by post id, in the post's order.

    `on_done` is called with the number of posts that have just finished.
    """
    if not limits.enabled:
        return {post.id: [] for post in posts}
    if limits.folder:
        return from_folder(store, limits, limits.folder, posts)
    last_urls = Counter(post.urls[-1] for post in posts if post.urls)
    urls = [url for post in posts for url in post.urls if url != UNNAMED_IMAGE]
    results = download(store, limits, urls, lambda url: on_done(last_urls[url])) | {UNNAMED_IMAGE: UNNAMED}
    on_done(last_urls[UNNAMED_IMAGE])

    def named(post: Post, number: int, result: Fetched) -> Fetched:
        name = result.name and f"{post.id}_{number}.{result.name}"
        return Fetched(result.source, result.status, result.detail, name, result.sha256)

    return {post.id: [named(post, number, results[url]) for number, url in enumerate(post.urls, 1)] for post in posts}
