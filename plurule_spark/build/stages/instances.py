"""`instances`: the verified pairs with all their text, their answer options, their clusters and their split."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Struct
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.capping import last_build, over_cap
from plurule_spark.build.checks import first_failure, kept
from plurule_spark.build.split_history import SplitHistory
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.assembling import Outline, Written, split_subreddit, summarize_split, write_instances
from plurule_spark.dataset.clusters import KINDS
from plurule_spark.dataset.options import is_answerable
from plurule_spark.dataset.personal_information import is_about_personal_information
from plurule_spark.schema.reddit import Comment, Subreddit
from plurule_spark.settings import Instances, Settings
from plurule_spark.spark.compute import Compute, spark_schema
from plurule_spark.spark.joins import join_few
from plurule_spark.storage.parts import Part

INSTANCES_PER_GROUP = 10_000  # a task holds their comments in memory, and writes them as one file


class CitedRule(Struct):
    """What the checks need to know of a rule, and where its subreddit's instances come in the table."""

    subreddit: str
    rule_index: int
    rule: str
    is_about_personal_information: bool
    is_answerable: bool
    is_for_posts: bool
    rule_utc: int
    first_place: int
    places: int


def instances(
    pairs: DataFrame,
    images: DataFrame,
    verdicts: DataFrame,
    clusters: DataFrame,
    comments: DataFrame,
    submissions: DataFrame,
    subreddits: DataFrame,
    split_history: SplitHistory,
    parts_folder: str,
    compute: Compute,
    notes: dict[str, Any],
    settings: Settings,
) -> list[Part]:
    """Decide each pair's fate on short rows. Python then adds the text and writes the files, as Spark is slow to."""
    communities = {row["subreddit"]: msgspec.json.encode(row) for row in kept(subreddits).toArrow().to_pylist()}
    verified = pairs.drop("text", "drop_reason").join(kept(verdicts), "mod_comment_id", "left_semi")
    outlines, count = checked(verified, comments, communities, compute, settings.instances)
    if cap := settings.instances.max_per_rule:
        replies = comments.select(F.col("id").alias("mod_comment_id"), F.col("created_utc").alias("reply_utc"))
        dated = join_few(replies, kept(outlines), count, "mod_comment_id")
        surplus = over_cap(dated, last_build(split_history, settings.seed), cap, settings.seed)
        outlines = compute.materialize(dropping(outlines, surplus, "over_max_per_rule"))

    splits = draw_splits(kept(outlines), split_history, settings.instances.held_out_share, settings.seed)
    if split_history.had_other_share(settings.instances.held_out_share, settings.seed):
        notes["remarks"] = ["instances.held_out_share applies only to new submissions; --force instances redraws all"]
    posts = submissions.select(F.col("id").alias("submission_id"), F.struct("*").alias("submission"))
    complete = (
        with_clusters(outlines, clusters)
        .join(splits, "submission_id", "left")
        .withColumn("split", F.when(F.col("drop_reason").isNull(), F.col("split")))
        .join(images.select("mod_comment_id", "images"), "mod_comment_id")
        .join(posts, "submission_id")
        .select("group", *Outline.__struct_fields__)
    )
    shared = compute.spark.sparkContext.broadcast(communities)

    def write_group(own_outlines: pa.Table, own_comments: pa.Table) -> pa.Table:
        return write_instances(parts_folder, shared, own_outlines, own_comments)

    groups = complete.groupBy("group").cogroup(comments_of(outlines, comments).groupBy("for_group"))
    written = compute.materialize(groups.applyInArrow(write_group, spark_schema(Written)))

    by_split = written.select(F.inline("digests")).groupBy("split")
    summaries = sorted(by_split.applyInArrow(summarize_split, "split string, size long, version string").collect())
    notes["splits"] = {split: size for split, size, _ in summaries}
    notes["versions"] = {split: version for split, _, version in summaries}
    return [Part(*row) for row in written.select(F.inline("parts")).collect()]


def instance_checks(settings: Instances) -> dict[str, Column]:
    is_private = F.col("is_about_personal_information") & F.col("takedown").eqNullSafe("removed")
    return {
        # This comes first, since a row that is dropped for another reason keeps its text.
        "personal_information": is_private & F.lit(settings.drop_personal_information),
        "rule_name_unusable": ~F.col("is_answerable"),
        "post_only_rule": F.col("is_for_posts") & F.lit(settings.drop_post_only_rules),
        "rule_newer_than_comment": (F.col("rule_utc") > F.col("violation_utc")) & F.lit(settings.drop_newer_rules),
    }


def checked(
    verified: DataFrame, comments: DataFrame, communities: Mapping[str, bytes], compute: Compute, settings: Instances
) -> tuple[DataFrame, int]:
    """The pairs with their `rule`, `violation_utc`, `drop_reason` and `group`, and their number."""
    counted = verified.groupBy("subreddit", "rule_index").count().collect()
    citations = {(subreddit, rule_index): count for subreddit, rule_index, count in counted}
    count = sum(citations.values())
    rules = compute.frame(cited_rules(citations, communities), CitedRule)
    targets = comments.select("id", "takedown", F.col("created_utc").alias("violation_utc"))
    # A group has whole submissions of few subreddits, so that its file holds few distinct rules.
    place = F.col("first_place") + F.pmod(F.xxhash64("submission_id"), "places")
    outlines = (
        join_few(targets, verified.withColumn("id", F.element_at("violating_thread_ids", -1)), count, "id")
        .join(F.broadcast(rules), ["subreddit", "rule_index"])
        .select(
            *verified.columns,
            "rule",
            "violation_utc",
            first_failure(instance_checks(settings)).alias("drop_reason"),
            F.floor(place / INSTANCES_PER_GROUP).alias("group"),
        )
    )
    return compute.materialize(outlines), count


def cited_rules(citations: Mapping[tuple[str, int], int], communities: Mapping[str, bytes]) -> list[CitedRule]:
    """Describe each rule. `citations` counts the pairs by subreddit and rule index."""
    by_subreddit: dict[str, Counter[int]] = {}
    for (subreddit, rule_index), count in sorted(citations.items()):
        by_subreddit.setdefault(subreddit, Counter())[rule_index] = count
    described, first_place = [], 0
    for subreddit, counts in by_subreddit.items():
        rules = msgspec.json.decode(communities[subreddit], type=Subreddit).rules or []
        names = [rule.short_name_clean for rule in rules]
        for rule_index in counts:
            rule = rules[rule_index - 1]
            described.append(
                CitedRule(
                    subreddit=subreddit,
                    rule_index=rule_index,
                    rule=rule.short_name_clean,
                    is_about_personal_information=is_about_personal_information(rule),
                    is_answerable=is_answerable(rule.short_name_clean, names),
                    is_for_posts=rule.is_for_posts,
                    rule_utc=rule.created_utc or 0,
                    first_place=first_place,
                    places=counts.total(),
                )
            )
        first_place += counts.total()
    return described


def comments_of(outlines: DataFrame, comments: DataFrame) -> DataFrame:
    """The replies and both threads, each with its `for_group`."""
    ids = F.array_union(F.concat("violating_thread_ids", "compliant_thread_ids"), F.array("mod_comment_id"))
    wanted = outlines.select(F.col("group").alias("for_group"), F.explode(ids).alias("id"))
    found = join_few(comments, wanted.distinct(), wanted.count(), "id")
    return found.select("for_group", *Comment.__struct_fields__)


def dropping(instances: DataFrame, ids: DataFrame, reason: str) -> DataFrame:
    """The instances, with this drop reason for each `mod_comment_id` of `ids`."""
    marked = instances.join(ids.withColumn("new_reason", F.lit(reason)), "mod_comment_id", "left")
    return marked.withColumn("drop_reason", F.coalesce("drop_reason", "new_reason")).drop("new_reason")


def draw_splits(instances: DataFrame, history: SplitHistory, share: float, seed: int) -> DataFrame:
    """The `split` of each `submission_id`. One that has had a split keeps it."""

    def draw(submissions: pa.Table) -> pa.Table:
        return split_subreddit(share, seed, submissions)

    earlier = history.earlier(seed)
    sizes = instances.groupBy("subreddit", "submission_id").count().join(earlier, "submission_id", "left")
    drawn = sizes.groupBy("subreddit").applyInArrow(draw, "submission_id string, split string")
    return history.save(drawn.union(earlier).distinct(), seed)


def with_clusters(instances: DataFrame, clusters: DataFrame) -> DataFrame:
    """The instances, with the clusters of their subreddit and their rule."""
    for kind in KINDS:
        keys = ["subreddit", "rule"] if kind == "rule" else ["subreddit"]
        columns = {
            f"{kind}_cluster_id": "cluster_id",
            f"{kind}_cluster": "cluster",
            f"{kind}_cluster_probability": "probability",
        }
        own = clusters.where(F.col("kind") == kind).select(
            *keys, *(F.col(old).alias(new) for new, old in columns.items())
        )
        instances = instances.drop(*columns).join(own, keys, "left")
    return instances


STAGE = Stage(
    table="instances",
    function=instances,
    inputs=["pairs", "images", "verdicts", "clusters", "comments", "submissions", "subreddits"],
    settings=["instances", "seed"],
    needs=["split_history", "parts_folder", "compute", "notes"],
    reasons={
        "personal_information": (
            "The comment was removed under a rule about personal information (instances.drop_personal_information)."
        ),
        "rule_name_unusable": "The rule's name is empty or repeated, so no single option is right.",
        "post_only_rule": "The rule is for posts only (instances.drop_post_only_rules).",
        "rule_newer_than_comment": "The rule is newer than the comment (instances.drop_newer_rules).",
        "over_max_per_rule": "The rule has its full number of instances for that month (instances.max_per_rule).",
    },
)
