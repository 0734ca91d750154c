"""`matches`: the one rule that a reply cites, where there is one."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.build.checks import first_failure, kept, month_number
from plurule_spark.build.matching.evidence import Decision, Reply
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks.matching import match_community
from plurule_spark.config import THRESHOLD_SETTINGS
from plurule_spark.dataset.corrections import corrections_fingerprint, read_corrections, resolve_rule
from plurule_spark.schema import build
from plurule_spark.schema.reddit import Rule
from plurule_spark.settings import Match, Settings
from plurule_spark.spark.compute import spark_schema

# These reach the fingerprint through `corrections_and_limits`.
DESCRIBED_SETTINGS = ["match.corrections", "match.min_likeness", "match.min_lead"]
# By subreddit and template id: a rule's index, or None for a rejection.
Corrections = dict[str, dict[str, int | None]]


def thresholds(sample: Any, settings: Match) -> tuple[float, float]:
    """The match and ambiguity thresholds, from the pooled scores of the sample unless they are fixed."""
    found = np.percentile(sample, [settings.percentile, settings.ambiguous_percentile]) if len(sample) else (1, 1)
    return (
        float(found[0]) if settings.min_score is None else settings.min_score,
        float(found[1]) if settings.ambiguous_score is None else settings.ambiguous_score,
    )


def matches(
    candidates: DataFrame, scores: DataFrame, subreddits: DataFrame, notes: dict[str, Any], settings: Settings
) -> DataFrame:
    corrections = corrected_rules(settings.match.corrections, subreddits)
    replies = candidates.join(scores.drop("subreddit", "in_sample"), "mod_comment_id")
    if settings.match.method == "cited":
        judged = by_evidence(replies, corrections, notes, settings.match)
    else:
        judged = by_thresholds(replies, corrections, notes, settings.match)
    rivals = Window.partitionBy("comment_id", "drop_reason").orderBy("created_utc", "mod_comment_id")
    reason = F.coalesce("drop_reason", F.when(F.row_number().over(rivals) > 1, "later_reply"))
    return judged.withColumn("drop_reason", reason).to(spark_schema(build.Match))


def corrected_rules(sheet: str | None, subreddits: DataFrame) -> Corrections:
    """The sheet's corrections for the subreddits that are in this build."""
    if not sheet:
        return {}
    corrections = read_corrections(sheet)
    named = kept(subreddits).where(F.col("subreddit").isin([*{correction.subreddit for correction in corrections}]))
    rules = {row["subreddit"]: msgspec.convert(row["rules"], list[Rule]) for row in named.toArrow().to_pylist()}
    found: Corrections = {name: {} for name in rules}
    for correction in corrections:
        if own := rules.get(correction.subreddit):
            found[correction.subreddit][correction.template_id] = resolve_rule(correction, own, sheet)
    return found


def by_evidence(replies: DataFrame, corrections: Corrections, notes: dict[str, Any], settings: Match) -> DataFrame:
    """Match each candidate by the strongest evidence that it has. Each template is weighed once for each month."""
    notes["min_score"] = settings.min_likeness

    def match(group: pa.Table) -> pa.Table:
        return match_community(corrections, settings.min_likeness, settings.min_lead, group)

    keys = ["subreddit", "text", "month", "is_removal"]
    replies = replies.withColumn("month", month_number("created_utc"))
    # Replies that cite one number are weighed together. The others need no company.
    company = F.when(F.size("numbers") == 1, F.get("numbers", 0)).otherwise(
        F.pmod(F.xxhash64("text"), F.lit(16)).cast("string")
    )
    distinct = replies.select("subreddit", *Reply.__struct_fields__).distinct().withColumn("company", company)
    decisions = distinct.groupBy("subreddit", "company").applyInArrow(
        match, spark_schema(Decision).add("subreddit", "string")
    )
    return kept(replies).drop("drop_reason").join(decisions, keys)


def by_thresholds(replies: DataFrame, corrections: Corrections, notes: dict[str, Any], settings: Match) -> DataFrame:
    """Match each candidate as the paper does, unless the user has corrected it."""
    sample = replies.where("in_sample").select("scores").toArrow()["scores"].combine_chunks()
    pooled = sample.flatten().to_numpy()
    min_score, ambiguous_score = thresholds(pooled, settings)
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
    judged = kept(replies).withColumns(
        {"rule_index": F.array_position("scores", best), "drop_reason": first_failure(checks)}
    )
    if any(corrections.values()):
        judged = with_corrections(judged, corrections)
    others = F.transform("scores", lambda score, position: F.when(position + 1 != F.col("rule_index"), score))
    return judged.withColumns(
        {
            "score": F.get("scores", F.col("rule_index").cast("int") - 1),
            "runner_up_index": F.array_position(others, F.array_max(others)),
            "runner_up_score": F.array_max(others),
        }
    )


def with_corrections(judged: DataFrame, corrections: Corrections) -> DataFrame:
    rows = [(name, *entry, "correction") for name, own in corrections.items() for entry in own.items()]
    corrected = judged.sparkSession.createDataFrame(
        rows, "subreddit string, template string, rule long, evidence string"
    )
    named = judged.withColumn("template", F.concat(F.lit("t"), F.substring(F.sha2("text", 256), 1, 15)))  # template_id
    is_corrected = F.col("evidence").isNotNull()
    return named.join(corrected, ["subreddit", "template"], "left").withColumns(
        {
            "rule_index": F.coalesce("rule", "rule_index"),
            "is_notice": is_corrected,
            "drop_reason": F.when(~is_corrected, F.col("drop_reason")).when(F.col("rule").isNull(), "rejected"),
        }
    )


def corrections_and_limits(settings: Settings, sources: Sources) -> dict[str, Any]:
    """A sheet counts by its decisions and not by its name, and the limits of `cited` only under that method."""
    described = corrections_fingerprint(settings.match.corrections)
    if settings.match.method == "cited":
        described |= {"match.min_likeness": settings.match.min_likeness, "match.min_lead": settings.match.min_lead}
    return described


STAGE = Stage(
    table="matches",
    function=matches,
    inputs=["candidates", "scores", "subreddits"],
    settings=["match.method", *THRESHOLD_SETTINGS],
    speed_settings=DESCRIBED_SETTINGS,
    needs=["notes"],
    external_inputs=corrections_and_limits,
    reasons={
        "ambiguous": "The reply points to more than one rule.",
        "below_threshold": "The reply is not close enough to any rule (match.min_likeness, or the paper's threshold).",
        "rejected": "The reply's template is rejected in match.corrections.",
        "later_reply": "An earlier matched reply answers the same comment.",
    },
)
