"""The paper's table of a dataset, and how much of each split has its text and images."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from plurule_spark.dataset.display import text_table
from plurule_spark.dataset.groups import counted_languages
from plurule_spark.schema.instance import SPLITS
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace

PLAIN_COLUMNS = (
    *("split", "submission_id", "subreddit", "subreddit_cluster", "rule", "rule_cluster"),
    *("language", "has_text", "num_images"),
)
LIST_COLUMNS = ("violating_thread_ids", "compliant_thread_ids", "images")


class SplitCounts(Struct):
    """One row of the dataset table. `images` counts those in the posts, and `images_had` those that are stored."""

    split: str
    instances: int
    comments: int
    images: int
    subreddits: int
    subreddit_clusters: int
    rules: int
    rule_clusters: int
    languages: int
    instances_with_text: int
    images_had: int


def counted_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The instances among a batch's rows, with each list's length in its place."""
    kept = batch.filter(batch["split"].is_valid())
    lengths = {name: kept[name].value_lengths() for name in LIST_COLUMNS}
    return pa.record_batch({name: kept[name] for name in PLAIN_COLUMNS} | lengths)


def total(column: pa.ChunkedArray) -> int:
    return int(pc.sum(column, min_count=0).as_py())


def count_split(split: str, rows: pa.Table, languages: set[str]) -> SplitCounts:
    """Count as the paper does: a comment once for each thread, and a post's images once for each split."""
    posts = pc.binary_join_element_wise(rows["split"], rows["submission_id"], "/")
    first_of_post = pc.index_in(posts.unique(), posts)
    return SplitCounts(
        split=split,
        instances=len(rows),
        comments=total(rows["violating_thread_ids"]) + total(rows["compliant_thread_ids"]),
        images=total(rows["num_images"].take(first_of_post)),
        subreddits=len(rows["subreddit"].unique()),
        subreddit_clusters=len(rows["subreddit_cluster"].unique()),
        rules=len(pc.binary_join_element_wise(rows["subreddit"], rows["rule"], "/").unique()),
        rule_clusters=len(rows["rule_cluster"].unique()),
        languages=len(languages.intersection(rows["language"].unique().to_pylist())),
        instances_with_text=total(rows["has_text"]),
        images_had=total(rows["images"].take(first_of_post)),
    )


def dataset_counts(workspace: Workspace, settings: Settings) -> list[SplitCounts]:
    """The counts of each split that has instances, and of all splits together."""
    if "instances" not in workspace.manifest.stages:
        return []
    batches = list(map(counted_columns, workspace.batches("instances", PLAIN_COLUMNS + LIST_COLUMNS)))
    if not batches:
        return []
    rows = pa.Table.from_batches(batches)
    languages = counted_languages(rows["language"].to_pylist(), settings)
    parts = {split: rows.filter(pc.equal(rows["split"], split)) for split in SPLITS} | {"all": rows}
    return [count_split(split, part, languages) for split, part in parts.items() if len(part)]


def dataset_text(workspace: Workspace, settings: Settings) -> str:
    """The workspace's dataset table as text."""
    return counts_text(dataset_counts(workspace, settings))


def counts_text(counts: Sequence[SplitCounts]) -> str:
    """These counts as a text table, or nothing if there are none."""
    if not counts:
        return ""
    header = ["split", "instances", "comments", "images", "subreddits / clusters", "rules / clusters", "languages"]
    rows = [
        [
            row.split,
            f"{row.instances:,}",
            f"{row.comments:,}",
            f"{row.images:,}",
            f"{row.subreddits:,} / {row.subreddit_clusters}",
            f"{row.rules:,} / {row.rule_clusters}",
            row.languages,
            # Rounded down, so that 100% means all.
            f"{row.instances_with_text:,} ({1000 * row.instances_with_text // row.instances / 10:g}%)",
            f"{row.images_had:,}",
        ]
        for row in counts
    ]
    return text_table([*header, "with text", "images had"], rows)
