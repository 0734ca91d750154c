"""`pairs`: each violating thread, with the compliant thread most like it in the same submission."""

from pyspark.sql import DataFrame

from plurule_spark.build.checks import THREAD_REASONS, kept
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.pairing import ThreadPair, pair_discussion
from plurule_spark.spark.compute import spark_schema


def pairs(matches: DataFrame, threads: DataFrame) -> DataFrame:
    matched = kept(matches).drop("drop_reason")
    replies = matched.select("submission_id", "mod_comment_id", "comment_id", "created_utc").groupBy("submission_id")
    paired = replies.cogroup(threads.groupBy("submission_id")).applyInArrow(pair_discussion, spark_schema(ThreadPair))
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
