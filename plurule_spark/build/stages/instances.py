"""`instances`: the verified pairs with all their text, their answer options, their clusters and their split."""

from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.capping import last_build, over_cap
from plurule_spark.build.checks import kept
from plurule_spark.build.split_history import SplitHistory
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.assembling import Parts, assemble_batches, split_subreddit, summarize_split
from plurule_spark.dataset.clusters import KINDS
from plurule_spark.schema.instance import Instance
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, join_hint, spark_schema


def instances(
    pairs: DataFrame,
    images: DataFrame,
    verdicts: DataFrame,
    clusters: DataFrame,
    comments: DataFrame,
    submissions: DataFrame,
    subreddits: DataFrame,
    split_history: SplitHistory,
    compute: Compute,
    notes: dict[str, Any],
    settings: Settings,
) -> DataFrame:
    verified = pairs.join(kept(verdicts), "mod_comment_id", "left_semi")
    parts = (
        verified.join(comments_of(verified, comments, compute), "mod_comment_id")
        .join(images.select("mod_comment_id", "images"), "mod_comment_id")
        .join(
            submissions.select(F.col("id").alias("submission_id"), F.struct("*").alias("submission")), "submission_id"
        )
        .select(*Parts.__struct_fields__)
    )
    # A community's rules are a third of each row, so the rows travel without them until they are written.
    communities = kept(subreddits)
    encoded = {row["subreddit"]: msgspec.json.encode(row) for row in communities.toArrow().to_pylist()}
    assemble = partial(assemble_batches, settings.instances, compute.spark.sparkContext.broadcast(encoded))
    assembled = compute.materialize(parts.mapInArrow(assemble, spark_schema(Instance).add("digest", "string")))
    if cap := settings.instances.max_per_rule:
        earlier = last_build(split_history, settings.seed)
        surplus = compute.materialize(over_cap(kept(assembled), earlier, cap, settings.seed))
        assembled = dropping(assembled, surplus, "over_max_per_rule")

    splits = draw_splits(kept(assembled), split_history, settings.instances.held_out_share, settings.seed)
    if split_history.had_other_share(settings.instances.held_out_share, settings.seed):
        notes["remarks"] = ["instances.held_out_share applies only to new submissions; --force instances redraws all"]
    rows = assembled.drop("split").join(splits, "submission_id", "left")
    rows = rows.withColumn("split", F.when(F.col("drop_reason").isNull(), F.col("split")))

    by_split = kept(rows).select("split", "digest").groupBy("split")
    summaries = sorted(by_split.applyInArrow(summarize_split, "split string, size long, version string").collect())
    notes["splits"] = {split: size for split, size, _ in summaries}
    notes["versions"] = {split: version for split, _, version in summaries}
    # The first must reach no reader, and the second can be most of the table.
    rows = with_clusters(without_text(rows, ["personal_information", "over_max_per_rule"]), clusters)
    rows = rows.drop("rules").join(F.broadcast(communities.select("subreddit", "rules")), "subreddit")
    return rows.select(*Instance.__struct_fields__).sortWithinPartitions("subreddit", "mod_comment_id")


def comments_of(verified: DataFrame, comments: DataFrame, compute: Compute) -> DataFrame:
    """For each `mod_comment_id`, the reply and both threads as one list of `comments`."""
    ids = F.array_union(F.concat("violating_thread_ids", "compliant_thread_ids"), F.array("mod_comment_id"))
    wanted, count = compute.materialize_and_count(verified.select("mod_comment_id", F.explode(ids).alias("id")))
    found = join_hint(wanted, count).join(comments.select("id", F.struct("*").alias("comment")), "id")
    return found.groupBy("mod_comment_id").agg(F.collect_list("comment").alias("comments"))


def dropping(instances: DataFrame, ids: DataFrame, reason: str) -> DataFrame:
    """The instances, with this drop reason for each `mod_comment_id` of `ids`."""
    marked = instances.join(ids.withColumn("new_reason", F.lit(reason)), "mod_comment_id", "left")
    return marked.withColumn("drop_reason", F.coalesce("drop_reason", "new_reason")).drop("new_reason")


def without_text(instances: DataFrame, reasons: list[str]) -> DataFrame:
    """The instances, with no comment and no post in those that were dropped for one of these reasons."""
    blanks = {
        "mod_comment": F.lit(None),
        "submission": F.lit(None),
        "violating_thread": F.array(),
        "compliant_thread": F.array(),
        "has_text": F.lit(False),
    }
    is_blank = F.col("drop_reason").isin(reasons)
    return instances.withColumns(
        {name: F.when(is_blank, blank).otherwise(F.col(name)) for name, blank in blanks.items()}
    )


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
    needs=["split_history", "compute", "notes"],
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
