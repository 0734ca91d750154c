"""The version of a split, by which a run knows whether its instances have changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, Instance


def content_digest(row: Instance) -> str:
    """A digest of all that a model is shown of the instance, or scored on."""
    threads = []
    for side in SIDES:
        # `has_meta` tells of the source and not of the comment, and an export leaves it out.
        comments = [replace(comment, has_meta=None) for comment in row.thread(side)]
        threads.append((row.thread_ids(side), comments, row.options(side), row.answer(side)))
    community = [row.subreddit, row.subreddit_title, row.subreddit_description, row.rules]
    return digest([row.mod_comment_id, community, row.submission, row.images, threads])


def split_version(content_digests: Iterable[str]) -> str:
    return digest(sorted(content_digests))[:16]


def split_notes(instances: Iterable[Instance]) -> dict[str, Any]:
    """Each split's size and version, as the record of `instances` holds them."""
    digests = defaultdict(list)
    for row in instances:
        if row.split:
            digests[row.split].append(content_digest(row))
    return {
        "splits": {split: len(own) for split, own in digests.items()},
        "versions": {split: split_version(own) for split, own in digests.items()},
    }
