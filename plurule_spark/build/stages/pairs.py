"""`pairs`: each violating thread, with the compliant thread most like it in the same submission."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.checks import THREAD_REASONS, kept
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.pairing import ThreadPair, pair_discussions
from plurule_spark.spark.compute import spark_schema

COMMENTS_PER_GROUP = 100_000  # Spark spends as long on calling Python for a group as Python on a thousand comments


def pairs(matches: DataFrame, threads: DataFrame) -> DataFrame:
    matched = kept(matches).drop("drop_reason")
    group = F.pmod(F.xxhash64("submission_id"), F.lit(1 + threads.count() // COMMENTS_PER_GROUP)).alias("group")
    replies = matched.select(group, "mod_comment_id", "comment_id", "created_utc").groupBy("group")
    comments = threads.select(group, "*").groupBy("group")
    paired = replies.cogroup(comments).applyInArrow(pair_discussions, spark_schema(ThreadPair))
    return paired.join(matched, "mod_comment_id").select(
        "mod_comment_id",
        "subreddit",
        "submission_id",
        "text",
        "rule_index",
        "score",
        "evidence",
        "is_notice",
        "probability",
        "violating_thread_ids",
        "compliant_thread_ids",
        "common_ancestors",
        "drop_reason",
    )


STAGE = Stage(
    table="pairs",
    function=pairs,
    inputs=["matches", "threads"],
    reasons={
        **THREAD_REASONS,
        "no_compliant_thread": "No clean, unanswered comment at a like depth is left in the submission.",
    },
)
