"""`import`: the authors' release files into `instances`, with their splits, options and clusters unchanged."""

import gc
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec

from plurule_spark import files
from plurule_spark.dataset.counts import dataset_text
from plurule_spark.dataset.images import ImageStore, copy_image
from plurule_spark.dataset.versions import split_notes
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.release.reading import Loaded, read_release
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance, Picture
from plurule_spark.schema.reddit import Comment, Submission
from plurule_spark.storage.job import Job


def find_release_files(places: Sequence[str]) -> list[files.File]:
    given = set(map(files.absolute, places))
    pattern = r"(train|val|test)_(de)?hydrated.*\.json(\.zst)?"
    if not (
        found := [file for file in files.list_files(places) if file.uri in given or re.fullmatch(pattern, file.name)]
    ):
        raise UserError(
            f"No release file in {', '.join(places)}. They have names like test_dehydrated_clustered.json.zst."
        )
    return found


def find_media(name: str, subreddit: str, folders: Iterable[str]) -> files.File | None:
    """Find an image in these folders. The authors' files name it by its path on the machine that hydrated them."""
    steps = name.replace("\\", "/").split("/")
    if ".." in steps or "\0" in name:
        return None
    last = steps[-1]
    for folder in folders:
        for relative in ("/".join(filter(None, steps)), f"{subreddit}/{last}", f"media/{subreddit}/{last}", last):
            system, path = files.locate(folder)
            path = f"{path}/{relative}"
            if not system.isfile(path):
                continue
            if not files.is_local(system) or os.path.realpath(path).startswith(
                os.path.realpath(folder).rstrip("/") + "/"
            ):
                return files.File(f"{folder}/{relative}", system.size(path), "")
    return None


def attach_media(job: Job, loaded: Sequence[Loaded], file: files.File) -> None:
    """Copy a hydrated file's images into the workspace, and give them to its instances."""
    limits = job.settings.images
    if not limits.enabled:
        return
    folders = [files.absolute(folder) for folder in (limits.folder, file.uri.rpartition("/")[0] or "/") if folder]
    by_post: dict[str, list[Picture]] = {}
    for instance, names in loaded:
        if instance.submission_id not in by_post:
            found = filter(None, (find_media(name, instance.subreddit, folders) for name in names))
            results = [copy_image(ImageStore.of(job.workspace), limits, image) for image in found]
            by_post[instance.submission_id] = [result.picture for result in results if result.status == "ok"]
        instance.images = by_post[instance.submission_id]


def known_records(instances: Iterable[Instance]) -> tuple[dict[str, Comment], dict[str, Submission]]:
    """The comments and submissions that these instances hold, by id."""
    comments: list[Comment] = []
    posts: list[Submission] = []
    for instance in instances:
        comments += filter(None, [instance.mod_comment, *instance.violating_thread, *instance.compliant_thread])
        posts += filter(None, [instance.submission])
    return best_by_id(comments), best_by_id(posts)


def best_by_id[Record: (Comment, Submission)](records: Iterable[Record]) -> dict[str, Record]:
    """One copy of each record: the last that has its text. A takedown that any copy shows holds."""
    best: dict[str, Record] = {}
    for record in records:
        other = best.get(record.id, record)
        winner = max(
            record, other, key=lambda copy: (copy.takedown == "withdrawn", not copy.is_gone, not copy.is_partial)
        )
        best[record.id] = msgspec.structs.replace(winner, takedown=winner.takedown or record.takedown or other.takedown)
    return best


def share_content(holders: Sequence[Instance], instances: Sequence[Instance]) -> None:
    """Give the instances the best copy of each record and of each post's images that any of `holders` has."""
    comments, posts = known_records(holders)
    if not comments and not posts:
        return
    by_count = sorted(holders, key=lambda holder: len(holder.images))
    pictures = {holder.submission_id: holder.images for holder in by_count}
    for instance in instances:
        instance.images = pictures[instance.submission_id]
        instance.fill(comments, posts)


def save_release(job: Job, instances: Sequence[Instance], started: float, notes: dict[str, object]) -> None:
    """Replace `instances` with these, and record their splits beside `notes`."""
    with ThreadPoolExecutor(1) as pool:
        splits = pool.submit(split_notes, instances)  # hashing goes on while Arrow copies and writes
        rows = to_table(instances, Instance)
        job.begin("instances")
        job.write_arrow("instances", rows)
    job.finish("instances", started, notes | splits.result(), counts={None: len(rows)})


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """A release is millions of objects with no cycle, and Python would spend a third of the time searching them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_garbage_collection()
def import_release(job: Job, places: Sequence[str]) -> None:
    """Load release files. Each replaces its own split, and text and images that were hydrated before are kept."""
    started, workspace = time.monotonic(), job.workspace
    if workspace.manifest.dumps and workspace.manifest.stages and not workspace.is_imported:
        raise UserError(f"{workspace.uri} holds a build, which an import would replace. Give another --workspace.")
    if job.settings.images.folder and not files.exists(job.settings.images.folder):
        raise UserError(f"images.folder ({job.settings.images.folder}) does not exist. Check the path.")
    by_split: dict[str | None, tuple[files.File, list[Loaded]]] = {}
    for file in find_release_files(places):
        loaded = read_release(file)
        if (split := loaded[0].instance.split) in by_split:
            raise UserError(f"{by_split[split][0].uri} and {file.uri} both hold the {split} split. Import one of them.")
        by_split[split] = (file, loaded)
    with job.writing():
        earlier = workspace.rows("instances", Instance) if workspace.is_imported else []
        new = [instance for _, loaded in by_split.values() for instance, _ in loaded]
        instances = [instance for instance in earlier if instance.split not in by_split] + new
        ((name, count),) = Counter(instance.mod_comment_id for instance in instances).most_common(1)
        if count > 1:
            raise UserError(f"Pair {name} would be in the workspace {count} times. Import the splits of one release.")
        for file, loaded in by_split.values():
            attach_media(job, loaded, file)
        share_content(earlier + new, instances)
        workspace.manifest.stages.pop("clusters", None)  # the files bring their own
        sources = workspace.manifest.stages["instances"].notes["release"] if earlier else {}
        save_release(
            job, instances, started, {"release": sources | {split: file.name for split, (file, _) in by_split.items()}}
        )
    say(dataset_text(workspace, job.settings))
