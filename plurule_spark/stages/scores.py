"""`scores`: the cosine of a reply with each rule of its subreddit. No threshold plays a part."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.job import Job
from plurule_spark.stages.embeddings import as_matrix, with_vectors

TEXTS_PER_GROUP = 2000  # a busy subreddit's vectors would not fit one worker


def cosines(group: pa.Table) -> pa.Table:
    replies = group.filter(group["is_query"])
    rules = group.filter(group["rule_index"].is_valid()).sort_by("rule_index")
    scores = []
    if len(replies):
        # In float64, so that a score does not depend on which other replies share its group.
        left, right = (as_matrix(part["vector"].to_pylist()).astype(np.float64) for part in (replies, rules))
        scores = (left @ right.T).clip(-1, 1).round(6).tolist()
    return replies.select(["subreddit", "text"]).append_column("scores", pa.array(scores, pa.list_(pa.float64())))


def scores(job: Job, candidates: DataFrame, subreddits: DataFrame) -> DataFrame:
    wanted = candidates.where("in_sample OR drop_reason IS NULL")
    replies = wanted.select("subreddit", "text", F.lit(True).alias("is_query")).distinct()
    groups = replies.groupBy("subreddit").agg(F.ceil(F.count("*") / TEXTS_PER_GROUP).alias("groups"))
    rules = subreddits.select("subreddit", F.inline("rules")).select(
        "subreddit", "rule_index", F.col("rule_comprehensive").alias("text"), F.lit(False).alias("is_query")
    )
    texts = job.pin(replies.unionByName(rules, allowMissingColumns=True).join(groups, "subreddit"))
    own_group = F.array(F.pmod(F.xxhash64("text"), "groups"))
    every_group = F.sequence(F.lit(0), F.col("groups") - 1)
    scored = (
        with_vectors(job, texts)
        .withColumn("group", F.explode(F.when(F.col("is_query"), own_group).otherwise(every_group)))
        .groupBy("subreddit", "group")
        .applyInArrow(cosines, "subreddit string, text string, scores array<double>")
    )
    return wanted.join(scored, ["subreddit", "text"]).select(
        "mod_comment_id", "subreddit", "scores", "in_sample", F.col("drop_reason").isNull().alias("is_candidate")
    )
