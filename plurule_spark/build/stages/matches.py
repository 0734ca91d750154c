"""`matches`: the one rule that a reply cites, where there is one."""

from typing import Any

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.build.checks import first_failure, kept
from plurule_spark.build.stage import Stage
from plurule_spark.settings import Match, Settings


def thresholds(sample: Any, settings: Match) -> tuple[float, float]:
    """The match and ambiguity thresholds, from the pooled scores of the sample unless they are fixed."""
    found = np.percentile(sample, [settings.percentile, settings.ambiguous_percentile]) if len(sample) else (1, 1)
    return (
        float(found[0]) if settings.min_score is None else settings.min_score,
        float(found[1]) if settings.ambiguous_score is None else settings.ambiguous_score,
    )


def matches(candidates: DataFrame, scores: DataFrame, notes: dict[str, Any], settings: Settings) -> DataFrame:
    sample = scores.where("in_sample").select("scores").toArrow()["scores"].combine_chunks()
    pooled = sample.flatten().to_numpy()
    min_score, ambiguous_score = thresholds(pooled, settings.match)
    notes |= {
        "min_score": min_score,
        "ambiguous_score": ambiguous_score,
        "sampled_replies": len(sample),
        "histogram": np.histogram(pooled, bins=200, range=(-1, 1))[0].tolist(),
    }
    best = F.array_max("scores")
    checks = {
        "ambiguous": F.size(F.filter("scores", lambda score: score > ambiguous_score)) > 1,
        "below_threshold": best < min_score,
    }
    judged = (
        kept(candidates)
        .join(scores.select("mod_comment_id", "scores"), "mod_comment_id")
        .withColumn("drop_reason", first_failure(checks))
    )
    rivals = Window.partitionBy("comment_id", "drop_reason").orderBy("created_utc", "mod_comment_id")
    return judged.select(
        "mod_comment_id",
        "subreddit",
        "submission_id",
        "comment_id",
        "created_utc",
        "text",
        F.array_position("scores", best).alias("rule_index"),
        best.alias("score"),
        F.coalesce("drop_reason", F.when(F.row_number().over(rivals) > 1, "later_reply")).alias("drop_reason"),
    )


STAGE = Stage(
    table="matches",
    function=matches,
    inputs=["candidates", "scores"],
    settings=["match.percentile", "match.ambiguous_percentile", "match.min_score", "match.ambiguous_score"],
    needs=["notes"],
    reasons={
        "ambiguous": "More than one rule scores above the ambiguity threshold.",
        "below_threshold": "No rule reaches the match threshold.",
        "later_reply": "An earlier matched reply answers the same comment.",
    },
)
