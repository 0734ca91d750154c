"""The verifier's question, and the reading of its answers."""

from collections.abc import Iterable, Iterator

import msgspec
import pyarrow as pa

from plurule_spark.errors import UserError
from plurule_spark.models.labels import chosen_label
from plurule_spark.models.request import Request
from plurule_spark.schema.arrow import to_batch
from plurule_spark.schema.build import Verdict
from plurule_spark.schema.digest import digest
from plurule_spark.schema.responses import Response
from plurule_spark.spark.tasks import forget_archives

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


def question_version() -> str:
    return digest([QUESTION, CUE, LABELS])[:16]


def to_request(prompt: str) -> Request:
    return Request.of(prompt, cue=CUE, labels=LABELS)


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


def read_verdicts(min_probability: float | None, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """From `mod_comment_id` and `response` to rows of `verdicts`."""
    for batch in batches:
        verdicts = [
            verdict(row["mod_comment_id"], msgspec.convert(row["response"], Response), min_probability)
            for row in batch.to_pylist()
        ]
        yield to_batch(verdicts, Verdict)
    forget_archives()
