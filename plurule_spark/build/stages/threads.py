"""`threads`: the depth of each comment whose thread is clean, in discussions that have a matched reply."""

from functools import reduce
from typing import Any

from graphframes import GraphFrame
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.checks import COMMENT_REASONS, THREAD_REASONS, comment_checks, first_failure, kept
from plurule_spark.build.stage import Stage
from plurule_spark.progress import bar
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, join_hint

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
            edges = vertices.where(IS_CLIMBING).select(
                F.col("id").alias("src"), F.col("ancestor").alias("dst"), "depth"
            )
            graph = GraphFrame(reduce(DataFrame.union, settled, vertices), join_hint(edges, climbing))
            advanced = graph.find("()-[edge]->(above)").select(
                F.col("edge.src").alias("id"),
                "above.ancestor",
                (F.col("edge.depth") + F.col("above.depth")).alias("depth"),
                "above.drop_reason",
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


def vertex(column: str) -> Column:
    """The vertex of the comment that this column names, or null. A parent in another discussion is a missing one."""
    return F.concat("submission_id", F.lit("/"), column)


def threads(
    comments: DataFrame, matches: DataFrame, compute: Compute, notes: dict[str, Any], settings: Settings
) -> DataFrame:
    flags = F.struct("id", "is_gone", "has_media", "distinguished", "takedown")
    own = compute.narrow(comments, kept(matches).select("submission_id").distinct())
    # Only a comment that has replies is a vertex. Most have none, and get their depth from their parent at the end.
    parents = own.where("parent_id IS NOT NULL").select(vertex("parent_id").alias("id")).distinct()
    parent_count = own.count() // 2  # roughly
    # A removed comment may end a violating thread, so it is a flaw only in an ancestor.
    checks = comment_checks(flags, "ancestor") | {"ancestor_removed": F.col("takedown") == "removed"}
    as_parents = own.select(
        vertex("id").alias("id"),
        vertex("parent_id").alias("ancestor"),
        first_failure(checks).alias("flaw"),
        F.lit(True).alias("is_present"),
    )
    flaw = F.when(F.col("is_present"), F.col("flaw")).otherwise("ancestor_missing")
    vertices = (
        join_hint(parents, parent_count, can_broadcast=False)
        .join(as_parents, "id", "left")
        .select(
            "id",
            F.when(flaw.isNull(), F.col("ancestor")).alias("ancestor"),
            F.lit(1).cast("long").alias("depth"),  # of its replies
            flaw.alias("drop_reason"),
        )
    )
    climbed = climb(vertices, compute, notes).select(F.col("id").alias("parent"), "depth", "drop_reason")
    answered, count = compute.materialize_and_count(
        own.where("distinguished = 'moderator' AND parent_id IS NOT NULL")
        .select(F.col("parent_id").alias("id"))
        .distinct()
    )
    own_flaw = first_failure(comment_checks(flags, "comment"))
    too_deep = F.when(F.col("depth") > settings.threads.max_depth, "thread_too_deep")
    reason = F.coalesce("own_flaw", "drop_reason", too_deep)
    return (
        own.join(join_hint(answered.withColumn("answered", F.lit(True)), count), "id", "left")
        .select(
            *("id", "submission_id", "parent_id", "score", "takedown", "answered"),
            own_flaw.alias("own_flaw"),
            # A top-level comment stands in for its parent, as the rows with a null key would all go to one task.
            F.coalesce(vertex("parent_id"), "id").alias("parent"),
        )
        .join(join_hint(climbed, parent_count), "parent", "left")
        .select(
            "id",
            "submission_id",
            "parent_id",
            F.when(reason.isNull(), F.coalesce("depth", F.lit(0))).alias("depth"),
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
