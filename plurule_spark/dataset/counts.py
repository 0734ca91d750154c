"""The paper's table of a dataset, and how much of each split has its text and images."""

from collections.abc import Sequence

from msgspec import Struct

from plurule_spark.dataset.display import text_table
from plurule_spark.dataset.groups import Grouping, counted_languages
from plurule_spark.schema.instance import SPLITS, Picture
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace


class CountedInstance(Grouping):
    """The columns of `instances` that the counts need."""

    submission_id: str
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    has_text: bool
    num_images: int
    images: list[Picture]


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


def count_split(split: str, rows: Sequence[CountedInstance], languages: set[str]) -> SplitCounts:
    """Count as the paper does: a comment once for each thread, and a post's images once for each split."""
    posts = {(row.split, row.submission_id): row for row in rows}.values()
    return SplitCounts(
        split=split,
        instances=len(rows),
        comments=sum(len(row.violating_thread_ids) + len(row.compliant_thread_ids) for row in rows),
        images=sum(row.num_images for row in posts),
        subreddits=len({row.subreddit for row in rows}),
        subreddit_clusters=len({row.subreddit_cluster for row in rows}),
        rules=len({(row.subreddit, row.rule) for row in rows}),
        rule_clusters=len({row.rule_cluster for row in rows}),
        languages=len({row.language for row in rows} & languages),
        instances_with_text=sum(row.has_text for row in rows),
        images_had=sum(len(row.images) for row in posts),
    )


def dataset_counts(workspace: Workspace, settings: Settings) -> list[SplitCounts]:
    """The counts of each split that has instances, and of all splits together."""
    if "instances" not in workspace.manifest.stages:
        return []
    rows = [row for row in workspace.rows("instances", CountedInstance) if row.split]
    parts = {split: [row for row in rows if row.split == split] for split in SPLITS} | {"all": rows}
    return [count_split(split, part, counted_languages(rows, settings)) for split, part in parts.items() if part]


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
