"""The version of a split, by which a run knows whether its instances have changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, Instance


def content_digest(row: Instance) -> str:
    """A digest of all that a model is shown of the instance, or scored on."""
    threads = [(row.thread_ids(side), row.thread(side), row.options(side), row.answer(side)) for side in SIDES]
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
