"""Making instances of verified pairs, and dividing them between the splits."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Struct

from plurule_spark.dataset.options import shuffled_options
from plurule_spark.dataset.personal_information import is_about_personal_information
from plurule_spark.dataset.splits import assign_splits
from plurule_spark.dataset.versions import content_digest, split_version
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.build import Fetched
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance, label
from plurule_spark.schema.reddit import Comment, Submission, Subreddit
from plurule_spark.settings import Instances
from plurule_spark.sources.reddit.text import language_root
from plurule_spark.spark.tasks import forget_archives, freeze_libraries

ROWS_AT_ONCE = 500  # each holds its threads as Python objects


class Parts(Struct):
    """A verified pair, joined with all that its instance holds."""

    mod_comment_id: str
    rule_index: int
    score: float
    evidence: str | None
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    common_ancestors: int
    comments: list[Comment]
    submission: Submission
    subreddit: str
    images: list[Fetched]


def assemble(parts: Parts, community: Subreddit, settings: Instances) -> Instance:
    """The instance, as yet without its split and its clusters."""
    post, rules = parts.submission, community.rules or []
    names = [rule.short_name_clean for rule in rules]
    rule = names[parts.rule_index - 1]
    violating, compliant = (shuffled_options(names, parts.mod_comment_id, side) for side in SIDES)
    # With no name the rule is not among the options, and with a repeated one two options are right.
    is_answerable = violating.count(rule) == 1 and violating.count(NO_RULE) == 1
    instance = Instance(
        mod_comment_id=parts.mod_comment_id,
        subreddit=community.subreddit,
        subreddit_title=community.title,
        subreddit_description=community.description,
        language=language_root(community.language),
        rules=rules,
        rule=rule,
        rule_index=parts.rule_index,
        # The digits beyond these change with the batch that a text was embedded in.
        rule_score=round(parts.score, 3),
        evidence=parts.evidence,
        submission_id=post.id,
        violating_thread_ids=parts.violating_thread_ids,
        compliant_thread_ids=parts.compliant_thread_ids,
        common_ancestors=parts.common_ancestors,
        violating_options=violating,
        compliant_options=compliant,
        violating_answer=label(violating.index(rule)) if is_answerable else "",
        compliant_answer=label(compliant.index(NO_RULE)),
        images=[image.picture for image in parts.images],
        num_images=len(parts.images or post.image_urls),
    )
    instance.fill({comment.id: comment for comment in parts.comments}, {post.id: post})
    instance.unknown_edits = any(comment.edits_unknown for comment in instance.violating_thread[-1:])
    instance.unknown_post_marks = bool(post.marks_unknown)
    is_removed = any(comment.takedown == "removed" for comment in instance.violating_thread[-1:])
    # This comes first, since a row that is dropped for another reason keeps its text.
    if settings.drop_personal_information and is_removed and is_about_personal_information(rules[parts.rule_index - 1]):
        instance.drop_reason = "personal_information"
    elif not is_answerable:
        instance.drop_reason = "rule_name_unusable"
    elif settings.drop_post_only_rules and instance.post_only_rule:
        instance.drop_reason = "post_only_rule"
    elif settings.drop_newer_rules and instance.rule_newer_than_comment:
        instance.drop_reason = "rule_newer_than_comment"
    return instance


def assemble_batches(
    settings: Instances, communities: Any, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """From Parts to instances, each with the `digest` of its content and without its `rules`.

    `communities` is a broadcast of each Subreddit as JSON, by its name.
    """
    freeze_libraries()

    @cache
    def community(name: str) -> Subreddit:
        return msgspec.json.decode(communities.value[name], type=Subreddit)

    for batch in batches:
        for start in range(0, len(batch), ROWS_AT_ONCE):
            rows = msgspec.convert(batch.slice(start, ROWS_AT_ONCE).to_pylist(), list[Parts])
            instances = [assemble(parts, community(parts.subreddit), settings) for parts in rows]
            digests = pa.array(map(content_digest, instances), pa.string())
            for instance in instances:
                instance.rules = []
            yield from to_table(instances, Instance).append_column("digest", digests).to_batches()
    forget_archives()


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
