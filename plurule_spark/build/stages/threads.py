"""`threads`: the depth of each comment whose thread is clean, in discussions that have a matched reply."""

from functools import partial, reduce
from typing import Any

import pyarrow as pa
from graphframes import GraphFrame
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.checks import COMMENT_REASONS, THREAD_REASONS, comment_checks, first_failure, kept
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.linking import GROUP_BITS, Vertex, link_comments, write_threads
from plurule_spark.progress import bar
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, spark_schema
from plurule_spark.spark.joins import join_hint
from plurule_spark.storage.parts import Part

COMMENTS_PER_GROUP = 250_000  # a task holds their ids in memory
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


def threads(
    comments: DataFrame,
    matches: DataFrame,
    parts_folder: str,
    compute: Compute,
    notes: dict[str, Any],
    settings: Settings,
) -> list[Part]:
    own = compute.narrow(comments, kept(matches).select("submission_id").distinct())
    flags = F.struct("id", "is_gone", "has_media", "distinguished")
    # A removed comment may end a violating thread, so it is a flaw only in an ancestor.
    ancestor_checks = comment_checks(flags, "ancestor") | {"ancestor_removed": F.col("takedown") == "removed"}
    checked = own.select(
        *("id", "submission_id", "parent_id", "score", "takedown"),
        F.col("distinguished").eqNullSafe("moderator").alias("is_by_moderator"),
        first_failure(comment_checks(flags, "comment")).alias("flaw"),
        first_failure(ancestor_checks).alias("flaw_as_ancestor"),
    )
    groups = checked.repartition(1 + own.count() // COMMENTS_PER_GROUP, "submission_id")
    scratch, max_depth = compute.scratch(), settings.threads.max_depth
    vertices = groups.withColumn("group", F.spark_partition_id()).mapInArrow(
        partial(link_comments, scratch), spark_schema(Vertex)
    )

    def write_group(own_vertices: pa.Table) -> pa.Table:
        return write_threads(scratch, parts_folder, max_depth, own_vertices)

    climbed = climb(vertices, compute, notes).select(
        F.shiftright("id", GROUP_BITS).alias("group"), "id", "depth", "drop_reason"
    )
    return [Part(*row) for row in climbed.groupBy("group").applyInArrow(write_group, spark_schema(Part)).collect()]


STAGE = Stage(
    table="threads",
    function=threads,
    inputs=["comments", "matches"],
    settings=["threads"],
    needs=["parts_folder", "compute", "notes"],
    reasons=COMMENT_REASONS | THREAD_REASONS,
)
