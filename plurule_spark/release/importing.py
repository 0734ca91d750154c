"""`import`: the authors' release files into `instances`, with their splits, options and clusters unchanged."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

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

Record = TypeVar("Record", Comment, Submission)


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
    """The authors' files name images by their path on the machine that hydrated them."""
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
    limits = job.settings.images
    folders = [files.absolute(folder) for folder in (limits.folder, file.uri.rpartition("/")[0] or "/") if folder]
    by_post: dict[str, list[Picture]] = {}
    for instance, names in loaded if limits.enabled else []:
        if instance.submission_id not in by_post:
            found = filter(None, (find_media(name, instance.subreddit, folders) for name in names))
            results = [copy_image(ImageStore.of(job.workspace), limits, image) for image in found]
            by_post[instance.submission_id] = [result.picture for result in results if result.status == "ok"]
        instance.images = by_post[instance.submission_id]


def known_records(instances: Iterable[Instance]) -> tuple[dict[str, Comment], dict[str, Submission]]:
    """Later instances' copies win, unless they are gone and an earlier one is not."""
    comments: list[Comment] = []
    posts: list[Submission] = []
    for instance in instances:
        comments += filter(None, [instance.mod_comment, *instance.violating_thread, *instance.compliant_thread])
        posts += filter(None, [instance.submission])
    return best_by_id(comments), best_by_id(posts)


def best_by_id(records: Iterable[Record]) -> dict[str, Record]:
    """One copy of each record: the last that has its text. A takedown that any copy shows holds."""
    best: dict[str, Record] = {}
    for record in records:
        other = best.get(record.id, record)
        winner = max(record, other, key=lambda copy: (copy.takedown == "withdrawn", not copy.is_gone))
        best[record.id] = msgspec.structs.replace(winner, takedown=winner.takedown or record.takedown or other.takedown)
    return best


def save_release(job: Job, instances: Sequence[Instance], started: float, notes: dict[str, object]) -> None:
    """Replace `instances` with these, and record their splits beside `notes`."""
    rows = to_table(instances, Instance)
    job.begin("instances")
    job.write_arrow("instances", rows)
    job.finish("instances", started, notes | split_notes(instances), counts={None: len(rows)})


def import_release(job: Job, places: Sequence[str]) -> None:
    """Each file replaces its own split. Text and images that were hydrated before are kept."""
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
        pictures = {instance.submission_id: instance.images for instance in earlier}
        comments, posts = known_records(earlier + new)
        for instance in instances:
            instance.images = max(instance.images, pictures.get(instance.submission_id, []), key=len)
            instance.fill(comments, posts)
        workspace.manifest.stages.pop("clusters", None)  # the files bring their own
        sources = workspace.manifest.stages["instances"].notes["release"] if earlier else {}
        save_release(
            job, instances, started, {"release": sources | {split: file.name for split, (file, _) in by_split.items()}}
        )
    say(dataset_text(workspace, job.settings))
