"""`instances`: the verified pairs with all their text, their answer options and their split."""

from collections import Counter, defaultdict
from typing import Any, TypeVar

import msgspec
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.clustering.membership import Membership, label_instances
from plurule_spark.config import Instances
from plurule_spark.dumps.records import Comment, Submission
from plurule_spark.instance import NO_RULE, SIDES, Instance, label, shuffled_options, split_notes
from plurule_spark.job import Job
from plurule_spark.reddit.rules import Subreddit
from plurule_spark.reddit.text import language_root
from plurule_spark.stages.images import PairImages
from plurule_spark.stages.splits import assign_splits

Row = TypeVar("Row")


def fetch(table: DataFrame, keys: DataFrame, row_type: type[Row]) -> dict[str, Row]:
    """The rows whose key is in the one column of `keys`."""
    (key,) = keys.columns
    rows = table.join(F.broadcast(keys), key, "left_semi").toArrow().to_pylist()
    return {row[key]: msgspec.convert(row, row_type) for row in rows}


def assemble(pair: dict[str, Any], subreddit: Subreddit) -> Instance:
    rules = subreddit.rules or []
    names = [rule.short_name_clean for rule in rules]
    rule = names[pair["rule_index"] - 1]
    violating, compliant = (shuffled_options(names, pair["mod_comment_id"], side) for side in SIDES)
    # With no name the rule is not among the options, and with a repeated one two options are right.
    is_answerable = violating.count(rule) == 1 and violating.count(NO_RULE) == 1
    return Instance(
        mod_comment_id=pair["mod_comment_id"],
        subreddit=subreddit.subreddit,
        subreddit_title=subreddit.title,
        subreddit_description=subreddit.description,
        language=language_root(subreddit.language),
        rules=rules,
        rule=rule,
        rule_index=pair["rule_index"],
        # The digits beyond these change with the batch that a text was embedded in.
        rule_score=round(pair["score"], 3),
        submission_id=pair["submission_id"],
        violating_thread_ids=pair["violating_thread_ids"],
        compliant_thread_ids=pair["compliant_thread_ids"],
        common_ancestors=pair["common_ancestors"],
        violating_options=violating,
        compliant_options=compliant,
        violating_answer=label(violating.index(rule)) if is_answerable else "",
        compliant_answer=label(compliant.index(NO_RULE)),
        drop_reason=None if is_answerable else "rule_name_unusable",
    )


def drop_reason(instance: Instance, settings: Instances) -> str | None:
    if settings.drop_post_only_rules and instance.post_only_rule:
        return "post_only_rule"
    if settings.drop_newer_rules and instance.rule_newer_than_comment:
        return "rule_newer_than_comment"
    return None


class Assignment(msgspec.Struct):
    """A row of `splits`, which also remembers the submissions that have no instance at present."""

    submission_id: str
    split: str | None
    seed: int = 0


def earlier_splits(job: Job) -> dict[str, str]:
    workspace, seed = job.workspace, job.settings.seed
    if job.redraw_splits:
        return {}
    if workspace.version("splits") is not None:
        rows = [row for row in workspace.rows("splits", Assignment) if row.seed == seed]
    else:
        record = workspace.manifest.stages.get("instances")
        rows = workspace.rows("instances", Assignment) if record and record.fingerprint["seed"] == seed else []
    return {row.submission_id: row.split for row in rows if row.split}


def split(job: Job, kept: list[Instance]) -> None:
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for instance in kept:
        sizes[instance.subreddit][instance.submission_id] += 1
    splits, seed = earlier_splits(job), job.settings.seed
    for counts in sizes.values():
        splits |= assign_splits(counts, splits, job.settings.instances.held_out_share, seed)
    for instance in kept:
        instance.split = splits[instance.submission_id]
    job.write("splits", job.frame((Assignment(*pair, seed) for pair in splits.items()), Assignment))


def instances(
    job: Job,
    pairs: DataFrame,
    images: DataFrame,
    verdicts: DataFrame,
    clusters: DataFrame,
    comments: DataFrame,
    submissions: DataFrame,
    subreddits: DataFrame,
) -> DataFrame:
    """Assembled on the driver: the whole archive gives some 13,000 instances."""
    verified = pairs.join(verdicts.where("drop_reason IS NULL"), "mod_comment_id", "left_semi")
    comment_ids = F.concat("violating_thread_ids", "compliant_thread_ids", F.array("mod_comment_id"))
    texts = fetch(comments, verified.select(F.explode(comment_ids).alias("id")), Comment)
    posts = fetch(submissions, verified.select(F.col("submission_id").alias("id")), Submission)
    communities = fetch(subreddits, verified.select("subreddit"), Subreddit)
    pictures = fetch(images, verified.select("mod_comment_id"), PairImages)
    rows = [assemble(pair, communities[pair["subreddit"]]) for pair in verified.toArrow().to_pylist()]
    rows.sort(key=lambda instance: (instance.subreddit, instance.mod_comment_id))
    for instance in rows:
        instance.fill(texts, posts)
        instance.images = [result.picture for result in pictures[instance.mod_comment_id].images]
        instance.num_images = len(instance.images or posts[instance.submission_id].image_urls)
        instance.drop_reason = instance.drop_reason or drop_reason(instance, job.settings.instances)
    label_instances(rows, job.workspace.rows("clusters", Membership))
    kept = [instance for instance in rows if not instance.drop_reason]
    split(job, kept)
    job.notes |= split_notes(kept)
    return job.frame(rows, Instance)
