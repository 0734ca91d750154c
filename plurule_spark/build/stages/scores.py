"""`scores`: how like a reply is to each rule of its subreddit, and which rules it quotes. No threshold plays a part."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.build.checks import kept, month_number
from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.matching.meaning import Moderators, examples
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.embedding import as_matrix, cosines
from plurule_spark.build.tasks.matching import Part, Reading, read_templates, split_into_parts
from plurule_spark.models.embedder import EmbeddingModel, query_prompt
from plurule_spark.models.weights import folder_revision
from plurule_spark.schema.build import Scores
from plurule_spark.schema.digest import digest
from plurule_spark.settings import CITED_EMBEDDER, SMALL_EMBEDDER, Settings
from plurule_spark.spark.compute import Compute, spark_schema

TEXTS_PER_GROUP = 2000  # a busy subreddit's vectors would not fit one worker
VOTERS_PER_MONTH = 20  # dropped replies that are read for what one number means


def scores(
    candidates: DataFrame, subreddits: DataFrame, embeddings: EmbeddingCache, compute: Compute, settings: Settings
) -> DataFrame:
    if settings.match.method == "cited":
        wanted, score = kept(candidates).union(voters(candidates)), score_templates
    else:
        wanted, score = candidates.where("in_sample OR drop_reason IS NULL"), score_whole_texts
    texts = wanted.select("subreddit", "text").distinct()
    groups = texts.groupBy("subreddit").agg(F.ceil(F.count("*") / TEXTS_PER_GROUP).alias("groups"))
    communities = subreddits.select("subreddit", "rules").join(groups, "subreddit")
    scored = score(texts, communities, embeddings, compute, matching_model(settings))
    rows = wanted.join(scored, ["subreddit", "text"]).withColumn("is_candidate", F.col("drop_reason").isNull())
    return rows.to(spark_schema(Scores))


def voters(candidates: DataFrame) -> DataFrame:
    """Dropped replies that cite a number which a candidate cites too, and so can show what it means."""
    cited = kept(candidates).where("in_sample").select("subreddit", "numbers")
    dropped = candidates.where("in_sample AND drop_reason IS NOT NULL").join(cited, cited.columns, "left_semi")
    rivals = Window.partitionBy("subreddit", "numbers", month_number("created_utc")).orderBy(F.xxhash64("text"))
    return (
        dropped.withColumn("turn", F.dense_rank().over(rivals))
        .where(F.col("turn") <= VOTERS_PER_MONTH)
        .select(candidates.columns)
    )


def group_of(reply: str) -> Column:
    """A reply joins one of its subreddit's `groups`. A row without a reply is a rule's, and joins all of them."""
    own_group = F.array(F.pmod(F.xxhash64(reply), "groups"))
    return F.explode(F.when(F.col(reply).isNotNull(), own_group).otherwise(F.sequence(F.lit(0), F.col("groups") - 1)))


def score_whole_texts(
    texts: DataFrame, communities: DataFrame, embeddings: EmbeddingCache, compute: Compute, model: EmbeddingModel
) -> DataFrame:
    """The paper's scores: the cosine of a whole reply with a whole rule."""
    replies = texts.join(communities.drop("rules"), "subreddit").withColumn("is_query", F.lit(True))
    rules = communities.select("subreddit", "groups", F.inline("rules")).select(
        "subreddit", "groups", "rule_index", F.col("rule_comprehensive").alias("text"), F.lit(False).alias("is_query")
    )
    both = compute.materialize(replies.unionByName(rules, allowMissingColumns=True))
    return (
        embeddings.add_vectors(both, model)
        .withColumn("reply", F.when(F.col("is_query"), F.col("text")))
        .withColumn("group", group_of("reply"))
        .groupBy("subreddit", "group")
        .applyInArrow(cosines, "subreddit string, text string, scores array<double>")
    )


def score_templates(
    texts: DataFrame, communities: DataFrame, embeddings: EmbeddingCache, compute: Compute, model: EmbeddingModel
) -> DataFrame:
    """A Reading of each template, whole and by sentence."""
    communities = compute.materialize(communities)
    parts = texts.unionByName(communities.drop("groups"), allowMissingColumns=True).mapInArrow(
        split_into_parts, spark_schema(Part)
    )
    # The examples go along under no subreddit, so that the model is loaded once.
    general = compute.frame([Part("", None, text, True) for text in examples().texts], Part)
    parts = embeddings.add_vectors(compute.materialize(parts.union(general)), model)
    known = parts.where("subreddit = ''").select("text", "vector").toArrow()
    vectors = as_matrix(known["vector"].to_pylist()).astype(np.float64)
    moderators = Moderators(dict(zip(known["text"].to_pylist(), vectors, strict=True)))

    def read_group(group: pa.Table) -> pa.Table:
        return read_templates(moderators, group)

    rows = parts.join(communities.drop("rules"), "subreddit").unionByName(communities, allowMissingColumns=True)
    groups = rows.withColumn("group", group_of("template")).groupBy("subreddit", "group")
    return groups.applyInArrow(read_group, spark_schema(Reading))


def matching_model(settings: Settings) -> EmbeddingModel:
    default = CITED_EMBEDDER if settings.match.method == "cited" else SMALL_EMBEDDER
    return EmbeddingModel(settings.match.model or default, settings.match.query_prompt, settings.match.batch_tokens)


def describe_model(settings: Settings, sources: Sources) -> dict[str, Any]:
    model = matching_model(settings)
    described = {"model": folder_revision(model.name), "query prompt": query_prompt(model)}
    if settings.match.method == "cited":
        described["examples"] = digest([model.name, examples()])
    return described


STAGE = Stage(
    table="scores",
    function=scores,
    inputs=["candidates", "subreddits"],
    settings=["match.method", "match.model", "match.query_prompt"],
    speed_settings=["match.batch_tokens"],
    needs=["embeddings", "compute"],
    external_inputs=describe_model,
)
