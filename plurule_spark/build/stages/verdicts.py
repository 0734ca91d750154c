"""`verdicts`: whether a verifier agrees that the reply states a violation of the matched rule."""

from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.checks import kept, matched_rule
from plurule_spark.build.language_models import LanguageModels
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.build.tasks import verifying
from plurule_spark.models.catalog import look_up
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.schema.build import Verdict
from plurule_spark.settings import PAPER_METHOD_VERIFIER, Settings
from plurule_spark.spark.compute import spark_schema


def verdicts(
    pairs: DataFrame,
    images: DataFrame,
    subreddits: DataFrame,
    models: LanguageModels,
    notes: dict[str, Any],
    settings: Settings,
) -> DataFrame:
    with_images = pairs.join(kept(images), "mod_comment_id", "left_semi")
    schema, is_notice = spark_schema(Verdict), F.col("is_notice").eqNullSafe(True)
    if not settings.verify.enabled:
        return with_images.select("mod_comment_id").to(schema)
    notices, doubtful = with_images.where(is_notice).select("mod_comment_id").to(schema), with_images.where(~is_notice)
    if not (name := verifying_model(settings)):
        notes["model"] = "plurule-spark/classifier"
        least = 0.5 if settings.verify.min_probability is None else settings.verify.min_probability
        reason = F.when(~is_notice & (F.col("probability") < least), "not_a_violation")
        return with_images.withColumn("drop_reason", reason).to(schema)
    if doubtful.isEmpty():
        return notices

    template = verifying.QUESTION.replace("%", "%%").format(rule="%1$s", reply="%2$s")
    questions = doubtful.join(subreddits.select("subreddit", "rules"), "subreddit").select(
        "mod_comment_id", F.format_string(template, matched_rule().rule_comprehensive, "text").alias("prompt")
    )
    model = models.resolve(name)
    answers = models.answer_prompts(model, questions.select("prompt"), verifying.to_request, "verifying")
    revisions = answers.select("response.revision").distinct().collect()
    notes |= {"model": model.name, "revisions": sorted(revision or "" for (revision,) in revisions)}
    read = partial(verifying.read_verdicts, settings.verify.min_probability)
    return notices.union(questions.join(answers, "prompt").drop("prompt").mapInArrow(read, schema))


def verifying_model(settings: Settings) -> str | None:
    """The language model to ask. Without one, the probability that `matches` gave a reply decides."""
    if settings.match.method == "paper":
        return settings.verify.model or PAPER_METHOD_VERIFIER
    return settings.verify.model


def verifier(settings: Settings, sources: Sources) -> dict[str, Any]:
    name = verifying_model(settings)
    if not settings.verify.enabled or not name:
        return {"model": False}
    model = look_up(name, settings)
    described: dict[str, Any] = {"model": model.key, "question": verifying.question_version()}
    if not model.runs_in_process:
        described["label reader"] = READER_VERSION  # a server's label is read from its text
    return described


STAGE = Stage(
    table="verdicts",
    function=verdicts,
    inputs=["pairs", "images", "subreddits"],
    settings=["verify", "match.method"],
    needs=["models", "notes"],
    external_inputs=verifier,
    reasons={
        "not_a_violation": "The verifier found that the reply only discusses the rule, or is unrelated to it.",
        "no_verdict": "The verifier refused, gave no label, or could not fit the reply.",
    },
)
