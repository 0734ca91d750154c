"""Which records a release wants, and which of them are still worth looking for."""

from collections.abc import Mapping, Sequence
from typing import Any

from plurule_spark.schema.instance import Instance
from plurule_spark.schema.reddit import Comment, Submission
from plurule_spark.sources.dumps.find import Kind
from plurule_spark.sources.dumps.records import TAKEDOWNS_MARKED_FROM

KINDS: tuple[Kind, Kind] = ("comments", "submissions")


def wanted_ids(instances: Sequence[Instance], kind: Kind) -> dict[str, str]:
    """The ids of the instances' comments or submissions, each with its subreddit."""
    if kind == "submissions":
        return {row.submission_id: row.subreddit.lower() for row in instances}
    return {
        name: row.subreddit.lower()
        for row in instances
        for name in (row.mod_comment_id, *row.violating_thread_ids, *row.compliant_thread_ids)
    }


def still_needed(wanted: Mapping[str, str], records: Mapping[str, Any]) -> dict[str, str]:
    """The wanted ids that have no record yet, or whose record another dump could change."""
    return {name: subreddit for name, subreddit in wanted.items() if name not in records or could_change(records[name])}


def could_change(record: Comment | Submission) -> bool:
    """Whether another copy could have the text that this one lacks, or show that it was taken down."""
    if record.takedown == "withdrawn":
        return False
    if isinstance(record, Submission) and record.is_partial:
        return True  # its source could not name its images
    return record.is_gone or record.created_utc >= TAKEDOWNS_MARKED_FROM
