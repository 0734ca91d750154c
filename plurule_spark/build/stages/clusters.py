"""`clusters`: a row for each subreddit of the dataset and each violated rule, with its cluster and map point."""

from typing import Any

from pyspark.sql import DataFrame

from plurule_spark.build.checks import kept, matched_rule
from plurule_spark.build.clustering import names
from plurule_spark.build.clustering.clusterer import Clusterer
from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.language_models import LanguageModels
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.dataset.clusters import distinct, items_of
from plurule_spark.models.catalog import describe
from plurule_spark.models.weights import folder_revision
from plurule_spark.schema.build import Membership
from plurule_spark.settings import SMALL_EMBEDDER, Settings
from plurule_spark.spark.compute import Compute


def clusters(
    pairs: DataFrame,
    verdicts: DataFrame,
    subreddits: DataFrame,
    embeddings: EmbeddingCache,
    models: LanguageModels,
    cache_folder: str,
    compute: Compute,
    notes: dict[str, Any],
    settings: Settings,
) -> DataFrame:
    violated = pairs.join(kept(verdicts), "mod_comment_id", "left_semi").select("subreddit", "rule_index").distinct()
    rule = matched_rule()
    described = violated.join(subreddits, "subreddit").select(
        "subreddit", "title", "description", rule.short_name_clean, rule.rule_comprehensive
    )
    items = distinct(item for row in described.collect() for item in items_of(*row))
    if settings.cluster.enabled and items:
        Clusterer(settings, compute, embeddings, models, cache_folder, notes).cluster(items)
    return compute.frame(items, Membership)


def models_and_overrides(settings: Settings, sources: Sources) -> dict[str, Any]:
    if not settings.cluster.enabled:
        return {}
    return {
        "naming model": describe(settings.cluster.naming_model, settings),
        "embedding model": folder_revision(settings.match.model or SMALL_EMBEDDER),
        "question": names.question_version(),
        "overrides": names.read_overrides(settings.cluster.overrides),
    }


STAGE = Stage(
    table="clusters",
    function=clusters,
    inputs=["pairs", "verdicts", "subreddits"],
    settings=["cluster", "match.model", "seed"],
    needs=["embeddings", "models", "cache_folder", "compute", "notes"],
    external_inputs=models_and_overrides,
)
