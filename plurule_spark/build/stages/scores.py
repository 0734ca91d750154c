"""`scores`: the cosine of a reply with each rule of its subreddit. No threshold plays a part."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.embedding import cosines
from plurule_spark.models.embedder import EmbeddingModel, query_prompt
from plurule_spark.models.weights import folder_revision
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute

TEXTS_PER_GROUP = 2000  # a busy subreddit's vectors would not fit one worker


def scores(
    candidates: DataFrame, subreddits: DataFrame, embeddings: EmbeddingCache, compute: Compute, settings: Settings
) -> DataFrame:
    wanted = candidates.where("in_sample OR drop_reason IS NULL")
    replies = wanted.select("subreddit", "text", F.lit(True).alias("is_query")).distinct()
    groups = replies.groupBy("subreddit").agg(F.ceil(F.count("*") / TEXTS_PER_GROUP).alias("groups"))
    rules = subreddits.select("subreddit", F.inline("rules")).select(
        "subreddit", "rule_index", F.col("rule_comprehensive").alias("text"), F.lit(False).alias("is_query")
    )
    texts = compute.materialize(replies.unionByName(rules, allowMissingColumns=True).join(groups, "subreddit"))
    # A reply joins one of its subreddit's groups, and a rule joins all of them.
    own_group = F.array(F.pmod(F.xxhash64("text"), "groups"))
    every_group = F.sequence(F.lit(0), F.col("groups") - 1)
    scored = (
        embeddings.add_vectors(texts, matching_model(settings))
        .withColumn("group", F.explode(F.when(F.col("is_query"), own_group).otherwise(every_group)))
        .groupBy("subreddit", "group")
        .applyInArrow(cosines, "subreddit string, text string, scores array<double>")
    )
    return wanted.join(scored, ["subreddit", "text"]).select(
        "mod_comment_id", "subreddit", "scores", "in_sample", F.col("drop_reason").isNull().alias("is_candidate")
    )


def matching_model(settings: Settings) -> EmbeddingModel:
    return EmbeddingModel(settings.match.model, settings.match.query_prompt, settings.match.batch_tokens)


def describe_model(settings: Settings, sources: Sources) -> dict[str, Any]:
    return {"model": folder_revision(settings.match.model), "query prompt": query_prompt(matching_model(settings))}


STAGE = Stage(
    table="scores",
    function=scores,
    inputs=["candidates", "subreddits"],
    settings=["match.model", "match.query_prompt"],
    speed_settings=["match.batch_tokens"],
    needs=["embeddings", "compute"],
    external_inputs=describe_model,
)
