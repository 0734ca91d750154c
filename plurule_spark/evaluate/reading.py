"""From stored responses to a prediction, with no model, so that a run can be scored again."""

import json
from collections.abc import Mapping, Sequence

from plurule_spark.evaluate.protocol import needs_second_call
from plurule_spark.models.cache import by_key
from plurule_spark.models.labels import READER_VERSION, chosen_label, is_refusal, read_label
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.storage.workspace import Workspace


def read_answer(
    prediction: Prediction, options: Mapping[str, str], first: Response | None, second: Response | None, is_direct: bool
) -> None:
    """Fills in the prediction."""
    prediction.label, prediction.label_source, prediction.is_correct = None, None, False
    if first is None:
        prediction.outcome = "unanswered"
        return
    prediction.finish_reason, prediction.images_shown = first.finish_reason, first.images_shown
    prediction.prompt_tokens = first.prompt_tokens + (second.prompt_tokens if second else 0)
    prediction.completion_tokens = first.completion_tokens + (second.completion_tokens if second else 0)
    last = second or first
    if second or is_direct or first.label:
        label = chosen_label(last, options)
        source = "second_call" if second else "constrained" if first.label else "explicit"
    elif prediction.second_response_key or needs_second_call(first, options):
        prediction.outcome = "unanswered"
        return
    else:
        label, source = read_label(first.text, options) if first.finish_reason == "stop" else None, "explicit"
    prediction.probabilities = last.probabilities
    if label:
        prediction.label, prediction.label_source, prediction.outcome = label, source, "answered"
        prediction.is_correct = label == prediction.answer
    elif last.finish_reason == "stop" and is_refusal(last.text):
        prediction.outcome = "refused"
    else:
        prediction.outcome = {"stop": "unparsed", "length": "cut_off"}.get(last.finish_reason, last.finish_reason)


def read_again(workspace: Workspace, run: Run, predictions: Sequence[Prediction]) -> None:
    """Brings a run's predictions up to today's reader."""
    instances = {row.mod_comment_id: row for row in workspace.rows("instances", Instance, split=run.split)}
    responses = by_key(workspace.rows("responses", Response))
    can_continue = json.loads(run.settings)["openai"]["can_continue"]
    for row in predictions:
        if not row.response_key:
            continue
        options, first = instances[row.mod_comment_id].options(row.side), responses.get(row.response_key)
        if first and not can_continue and not needs_second_call(first, options):
            row.second_response_key = None  # only an earlier reader needed it
        read_answer(row, options, first, responses.get(row.second_response_key or ""), run.protocol == "direct")
    run.reader_version = READER_VERSION
