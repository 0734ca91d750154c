"""How a question is put to a model, and how its responses become a label."""

from collections.abc import Collection

import msgspec

from plurule_spark.config import Eval
from plurule_spark.errors import UserError
from plurule_spark.evaluate.prompts import prompt
from plurule_spark.evaluate.results import Prediction
from plurule_spark.instance import Instance, Side
from plurule_spark.models.catalog import Model
from plurule_spark.models.labels import chosen_label, is_refusal, read_label
from plurule_spark.models.request import Request, Response

CUE = "Final Choice:"


def check_protocol(settings: Eval, model: Model) -> None:
    if settings.phrase and settings.phrase_position == "answer" and not model.can_continue:
        raise UserError(
            f"{model.name} cannot continue a text, so eval.phrase cannot start its answer. Set "
            "eval.phrase_position=question, or openai.can_continue=true if its server can."
        )


def first_request(instance: Instance, side: Side, context: str, settings: Eval, model: Model) -> Request:
    starts_answer = settings.phrase_position == "answer"
    prefill = settings.phrase if settings.phrase and starts_answer else ""
    max_tokens = 0 if settings.protocol == "direct" else model.entry.max_tokens or settings.max_tokens
    level = "user" if context == "images" and not model.takes_images else context
    parts = prompt(instance, side, level, None if starts_answer else settings.phrase)
    cue = f"\n\n{CUE}" if max_tokens or prefill else CUE
    return Request(parts, prefill, max_tokens, cue, tuple(instance.options(side)))


def second_request(first: Request, response: Response | None, model: Model, second: Model) -> Request | None:
    """The call that picks a label after free text, where one is needed."""
    if response is None or response.label or not first.max_tokens:
        return None
    if model.can_continue:
        is_needed = response.finish_reason in ("stop", "length")
    else:
        # A cut-off or empty text holds no choice, and asking again would be a second guess.
        is_needed = response.finish_reason == "stop" and bool(response.text.strip())
        is_needed = is_needed and not read_label(response.text, first.labels) and not is_refusal(response.text)
    if not is_needed:
        return None
    parts = first.parts if second.takes_images else tuple(part for part in first.parts if isinstance(part, str))
    # A server that lifts the reasoning out of the text leaves nothing to go on from when that was cut off.
    text = response.text or response.reasoning or ""
    return msgspec.structs.replace(first, parts=parts, prefill=first.prefill + text, max_tokens=0)


def read_answer(
    prediction: Prediction, labels: Collection[str], first: Response | None, second: Response | None, is_direct: bool
) -> None:
    """Fills in the prediction from stored responses alone, so that a run can be scored again."""
    prediction.label, prediction.label_source, prediction.is_correct = None, None, False
    if first is None:
        prediction.outcome = "unanswered"
        return
    prediction.finish_reason, prediction.images_shown = first.finish_reason, first.images_shown
    prediction.prompt_tokens = first.prompt_tokens + (second.prompt_tokens if second else 0)
    prediction.completion_tokens = first.completion_tokens + (second.completion_tokens if second else 0)
    last = second or first
    if second or is_direct or first.label:
        label = chosen_label(last, labels)
        source = "second_call" if second else "constrained" if first.label else "explicit"
    elif prediction.second_response_key:
        prediction.outcome = "unanswered"
        return
    else:
        label, source = read_label(first.text, labels) if first.finish_reason == "stop" else None, "explicit"
    prediction.probabilities = last.probabilities
    if label:
        prediction.label, prediction.label_source, prediction.outcome = label, source, "answered"
        prediction.is_correct = label == prediction.answer
    elif last.finish_reason == "stop" and is_refusal(last.text):
        prediction.outcome = "refused"
    else:
        prediction.outcome = {"stop": "unparsed", "length": "cut_off"}.get(last.finish_reason, last.finish_reason)
