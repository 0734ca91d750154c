"""`verdicts`: whether a language model agrees that the reply states a violation of the matched rule."""

from msgspec import Struct
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.asking import ask_all
from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.manifest import digest
from plurule_spark.models.catalog import resolve
from plurule_spark.models.labels import chosen_label
from plurule_spark.models.request import Request, Response

QUESTION = """A moderator of a Reddit community replied to a comment.

One of the community's rules:
{rule}

The moderator's reply:
{reply}

What does the reply do?
(a) It states that the comment violates this rule.
(b) It discusses this rule, and states no violation.
(c) It is unrelated to this rule."""
CUE = "Answer:"
OPTIONS = dict(line.split(" ", 1) for line in QUESTION.splitlines()[-3:])
LABELS = tuple(OPTIONS)


class Verdict(Struct):
    mod_comment_id: str
    label: str | None = None
    probability: float | None = None
    drop_reason: str | None = None


def question(rule: str, reply: str) -> Request:
    return Request((QUESTION.format(rule=rule, reply=reply),), cue=CUE, labels=LABELS)


def question_version() -> str:
    return digest([QUESTION, CUE, LABELS])[:16]


def verdict(mod_comment_id: str, response: Response, min_probability: float | None) -> Verdict:
    label = chosen_label(response, OPTIONS)
    if label is None:
        return Verdict(mod_comment_id, drop_reason="no_verdict")
    probability = response.probabilities[0] if response.probabilities else None
    if min_probability is None:
        is_violation = label == LABELS[0]
    elif probability is not None:
        is_violation = probability >= min_probability
    else:
        raise UserError("verify.model gives no probabilities. Unset verify.min_probability, or use another model.")
    return Verdict(mod_comment_id, label, probability, None if is_violation else "not_a_violation")


def verdicts(job: Job, pairs: DataFrame, images: DataFrame, subreddits: DataFrame) -> DataFrame:
    settings = job.settings.verify
    rows = (
        pairs.join(images.where("drop_reason IS NULL"), "mod_comment_id", "left_semi")
        .join(subreddits.select("subreddit", "rules"), "subreddit")
        .select("mod_comment_id", F.get("rules", F.col("rule_index").cast("int") - 1).rule_comprehensive, "text")
        .collect()
    )
    if not settings.enabled or not rows:
        return job.frame((Verdict(row[0]) for row in rows), Verdict)
    model = resolve(settings.model, job.settings)
    responses = ask_all(job, model, [question(rule, reply) for _, rule, reply in rows], "verifying")
    job.notes |= {"model": model.name, "revisions": sorted({response.revision or "" for response in responses})}
    judged = zip(rows, responses, strict=True)
    return job.frame((verdict(row[0], response, settings.min_probability) for row, response in judged), Verdict)
