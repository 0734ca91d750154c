"""Making instances of verified pairs, and dividing them between the splits."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Struct

from plurule_spark.dataset.options import is_answerable, shuffled_options
from plurule_spark.dataset.splits import assign_splits
from plurule_spark.dataset.versions import content_digest, split_version
from plurule_spark.schema.arrow import from_table, schema_of, to_batch, to_table
from plurule_spark.schema.build import Fetched
from plurule_spark.schema.instance import NO_RULE, OTHER, SIDES, Instance, label
from plurule_spark.schema.reddit import Comment, Submission, Subreddit
from plurule_spark.sources.reddit.text import language_root
from plurule_spark.spark.tasks import forget_archives, freeze_libraries, paused_gc
from plurule_spark.storage.parts import Part, write_parts

ROWS_AT_ONCE = 500
# The first must reach no reader, and the second can be most of the table.
REASONS_WITHOUT_TEXT = ("personal_information", "over_max_per_rule")


class Outline(Struct):
    """A verified pair, with all that its instance holds but the comments and the rules."""

    mod_comment_id: str
    subreddit: str
    rule_index: int
    score: float
    evidence: str | None
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    common_ancestors: int
    submission: Submission
    images: list[Fetched]
    split: str | None = None
    drop_reason: str | None = None
    subreddit_cluster_id: int = -1
    subreddit_cluster: str = OTHER
    subreddit_cluster_probability: float = 0.0
    rule_cluster_id: int = -1
    rule_cluster: str = OTHER
    rule_cluster_probability: float = 0.0


class Digest(Struct):
    """The `content_digest` of an instance that is in a split."""

    split: str
    digest: str


class Written(Struct):
    """What became of one group of instances."""

    parts: list[Part]
    digests: list[Digest]


def assemble(outline: Outline, community: Subreddit, comments: Mapping[str, Comment]) -> Instance:
    """The instance, with its options and its text."""
    post, rules = outline.submission, community.rules or []
    names = [rule.short_name_clean for rule in rules]
    rule = names[outline.rule_index - 1]
    violating, compliant = (shuffled_options(names, outline.mod_comment_id, side) for side in SIDES)
    instance = Instance(
        mod_comment_id=outline.mod_comment_id,
        split=outline.split,
        subreddit=community.subreddit,
        subreddit_title=community.title,
        subreddit_description=community.description,
        language=language_root(community.language),
        rules=rules,
        rule=rule,
        rule_index=outline.rule_index,
        # The digits beyond these change with the batch that a text was embedded in.
        rule_score=round(outline.score, 3),
        evidence=outline.evidence,
        submission_id=post.id,
        violating_thread_ids=outline.violating_thread_ids,
        compliant_thread_ids=outline.compliant_thread_ids,
        common_ancestors=outline.common_ancestors,
        violating_options=violating,
        compliant_options=compliant,
        violating_answer=label(violating.index(rule)) if is_answerable(rule, names) else "",
        compliant_answer=label(compliant.index(NO_RULE)),
        images=[image.picture for image in outline.images],
        num_images=len(outline.images or post.image_urls),
        unknown_post_marks=bool(post.marks_unknown),
        subreddit_cluster_id=outline.subreddit_cluster_id,
        subreddit_cluster=outline.subreddit_cluster,
        subreddit_cluster_probability=outline.subreddit_cluster_probability,
        rule_cluster_id=outline.rule_cluster_id,
        rule_cluster=outline.rule_cluster,
        rule_cluster_probability=outline.rule_cluster_probability,
        drop_reason=outline.drop_reason,
    )
    instance.fill(comments, {post.id: post})
    instance.unknown_edits = bool(instance.violating_thread[-1].edits_unknown)
    if instance.drop_reason in REASONS_WITHOUT_TEXT:
        instance.mod_comment = instance.submission = None
        instance.violating_thread, instance.compliant_thread, instance.has_text = [], [], False
    return instance


@paused_gc()
def write_instances(folder: str, communities: Any, outlines: pa.Table, comments: pa.Table) -> pa.Table:
    """Assemble a group of instances, write them into `folder`, and return one row of `Written`.

    `communities` is a broadcast of each Subreddit as JSON, by its name.
    """
    freeze_libraries()
    by_id = {comment.id: comment for comment in from_table(comments, Comment)}
    outlines = outlines.sort_by([("subreddit", "ascending"), ("mod_comment_id", "ascending")])
    digests: list[Digest] = []

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(outlines), ROWS_AT_ONCE):
            rows = from_table(outlines.slice(start, ROWS_AT_ONCE), Outline)
            names = {row.subreddit for row in rows}
            known = {name: msgspec.json.decode(communities.value[name], type=Subreddit) for name in names}
            instances = [assemble(row, known[row.subreddit], by_id) for row in rows]
            digests.extend(Digest(row.split, content_digest(row)) for row in instances if row.split)
            yield to_batch(instances, Instance)

    parts = write_parts(folder, schema_of(Instance), batches())
    forget_archives()
    return to_table([Written(parts, digests)], Written)


def split_subreddit(share: float, seed: int, submissions: pa.Table) -> pa.Table:
    """From one subreddit's `submission_id`, `count` of instances and earlier `split`, to a split for each."""
    rows = submissions.to_pylist()
    sizes = {row["submission_id"]: row["count"] for row in rows}
    earlier = {row["submission_id"]: row["split"] for row in rows if row["split"]}
    splits = assign_splits(sizes, earlier, share, seed)
    return pa.table({"submission_id": list(splits), "split": list(splits.values())})


def summarize_split(instances: pa.Table) -> pa.Table:
    """From the `digest` of each instance of one split, to its size and version."""
    version = split_version(instances["digest"].to_pylist())
    return pa.table({"split": instances["split"][:1], "size": [len(instances)], "version": [version]})
