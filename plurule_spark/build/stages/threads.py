"""`threads`: the depth of each comment whose thread is clean, in discussions that have a matched reply."""

from functools import reduce
from typing import Any

from graphframes import GraphFrame
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.checks import COMMENT_REASONS, THREAD_REASONS, comment_checks, first_failure, kept
from plurule_spark.build.stage import Stage
from plurule_spark.progress import bar
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute

IS_CLIMBING = "ancestor IS NOT NULL"


def climb(vertices: DataFrame, compute: Compute, notes: dict[str, Any]) -> DataFrame:
    """Follow `ancestor` until it ends, adding up `depth` and taking over the `drop_reason` found there.

    Each round joins a comment to its furthest known ancestor and so doubles its reach: a chain of
    5,000 replies takes 13 rounds, where passing messages down the tree would take 5,000.
    """
    vertices, climbing = compute.materialize_and_count(vertices, IS_CLIMBING)
    settled: list[DataFrame] = []
    with bar("threads", climbing, " comments") as progress:
        while climbing:
            edges = vertices.where(IS_CLIMBING).select(F.col("id").alias("src"), F.col("ancestor").alias("dst"))
            graph = GraphFrame(reduce(DataFrame.union, settled, vertices), edges)
            advanced = graph.triplets.select(
                "src.id", "dst.ancestor", (F.col("src.depth") + F.col("dst.depth")).alias("depth"), "dst.drop_reason"
            )
            settled.append(vertices.where(f"NOT {IS_CLIMBING}"))
            vertices, still_climbing = compute.materialize_and_count(advanced, IS_CLIMBING)
            notes["rounds"] = len(settled)
            # Any chain that has an end settles some comment in every round. What is left never ends.
            if still_climbing == climbing:
                vertices = vertices.withColumn("drop_reason", F.lit("thread_cycle"))
                break
            progress.update(climbing - still_climbing)
            climbing = still_climbing
    return reduce(DataFrame.union, settled, vertices)


def threads(
    comments: DataFrame, matches: DataFrame, compute: Compute, notes: dict[str, Any], settings: Settings
) -> DataFrame:
    flags = ["id", "is_gone", "has_media", "distinguished", "takedown"]
    discussions = kept(matches).select("submission_id")
    own = compute.materialize(
        comments.join(discussions, "submission_id", "left_semi").select("submission_id", "parent_id", "score", *flags)
    )
    parents = own.select("submission_id", F.col("id").alias("parent_id"), F.struct(*flags).alias("parent"))
    own_flaw = first_failure(comment_checks(F.struct(*flags), "comment"))
    is_reply = F.col("parent_id").isNotNull()
    # A removed comment may end a violating thread, so it is a flaw only in an ancestor.
    parent_checks = comment_checks(F.col("parent"), "ancestor") | {
        "ancestor_removed": F.col("parent.takedown") == "removed"
    }
    parent_flaw = F.when(is_reply, first_failure(parent_checks))
    vertices = (
        own.where(own_flaw.isNull())
        .join(parents, ["submission_id", "parent_id"], "left")
        .select(
            "id",
            F.when(parent_flaw.isNull(), F.col("parent_id")).alias("ancestor"),
            is_reply.cast("long").alias("depth"),
            parent_flaw.alias("drop_reason"),
        )
    )
    climbed = climb(vertices, compute, notes)
    answered = own.where("distinguished = 'moderator'").select(F.col("parent_id").alias("id")).distinct()
    too_deep = F.when(F.col("depth") > settings.threads.max_depth, "thread_too_deep")
    reason = F.coalesce(own_flaw, "drop_reason", too_deep)
    return (
        own.join(climbed, "id", "left")
        .join(answered.withColumn("answered", F.lit(True)), "id", "left")
        .select(
            "id",
            "submission_id",
            "parent_id",
            F.when(reason.isNull(), F.col("depth")).alias("depth"),
            "score",
            "takedown",
            F.col("answered").isNotNull().alias("has_moderator_reply"),
            reason.alias("drop_reason"),
        )
    )


STAGE = Stage(
    table="threads",
    function=threads,
    inputs=["comments", "matches"],
    settings=["threads"],
    needs=["compute", "notes"],
    reasons=COMMENT_REASONS | THREAD_REASONS,
)
