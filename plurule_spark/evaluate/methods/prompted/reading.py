"""Reading answers from a model's responses. It needs no model, so a run can be scored again."""

import json
from collections.abc import Collection, Mapping, Sequence

from plurule_spark.dataset.questions import AnswerKey
from plurule_spark.evaluate.methods.base import Answer
from plurule_spark.evaluate.methods.prompted.protocol import needs_second_call
from plurule_spark.models.cache import by_key
from plurule_spark.models.labels import chosen_label, is_refusal, read_label
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.storage.workspace import Workspace


def failure_of(response: Response) -> str:
    """Why a response holds no label."""
    if response.finish_reason == "stop":
        return "refused" if is_refusal(response.text) else "unparsed"
    return "cut_off" if response.finish_reason == "length" else response.finish_reason


def read_answer(
    options: Mapping[str, str],
    keys: tuple[str | None, str | None],
    first: Response | None,
    second: Response | None,
    is_direct: bool,
) -> Answer:
    """The answer in the responses to a question's first and second request, whose cache keys are `keys`."""
    answer = Answer(None, response_key=keys[0], second_response_key=keys[1])
    if first is None:
        return answer
    answer.finish_reason, answer.images_shown, answer.revision = first.finish_reason, first.images_shown, first.revision
    answer.prompt_tokens = first.prompt_tokens + (second.prompt_tokens if second else 0)
    answer.completion_tokens = first.completion_tokens + (second.completion_tokens if second else 0)
    if second:
        label, source = chosen_label(second, options), "second_call"
    elif first.label:
        label, source = chosen_label(first, options), "constrained"
    elif is_direct:
        label, source = chosen_label(first, options), "explicit"
    elif answer.second_response_key or needs_second_call(first, options):
        return answer  # the second call is still to be made
    else:
        label, source = read_label(first.text, options) if first.finish_reason == "stop" else None, "explicit"
    last = second or first
    answer.probabilities = last.probabilities
    if label:
        answer.label, answer.label_source = label, source
    else:
        answer.failure = failure_of(last)
    return answer


def stored_responses(workspace: Workspace, keys: Collection[str | None]) -> dict[str, Response]:
    """The responses to these requests. No other is read."""
    return by_key(workspace.stream("responses", Response, ("key", [key for key in keys if key])))


def read_again(workspace: Workspace, run: Run, predictions: Sequence[Prediction]) -> list[Answer]:
    """The answer for each of a run's predictions, read from the stored responses by the present rules."""
    asked = ("mod_comment_id", {row.mod_comment_id for row in predictions})
    instances = {row.mod_comment_id: row for row in workspace.rows("instances", AnswerKey, asked, split=run.split)}
    wanted = {key for row in predictions for key in (row.response_key, row.second_response_key)}
    responses = stored_responses(workspace, wanted)
    can_continue = json.loads(run.settings)["openai"]["can_continue"]
    answers = []
    for row in predictions:
        options, second_key = instances[row.mod_comment_id].options(row.side), row.second_response_key
        first = responses.get(row.response_key or "")
        if first and not can_continue and not needs_second_call(first, options):
            second_key = None  # only an earlier reader needed it
        second = responses.get(second_key or "")
        answers.append(read_answer(options, (row.response_key, second_key), first, second, run.protocol == "direct"))
    return answers
