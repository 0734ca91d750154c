"""How a question is put to a model."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from plurule_spark.dataset.prompts import Template, prompt
from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UserError
from plurule_spark.models.catalog import Model
from plurule_spark.models.labels import is_refusal, read_label
from plurule_spark.models.request import Message, Request
from plurule_spark.schema.responses import Response
from plurule_spark.settings import Eval

CUE = "Final Choice:"


def check_protocol(settings: Eval, model: Model) -> None:
    """Refuse settings that this model cannot follow."""
    if settings.phrase and settings.phrase_position == "answer" and not model.can_continue:
        raise UserError(
            f"{model.name} cannot continue a text, so eval.phrase cannot start its answer. Set "
            "eval.phrase_position=question, or openai.can_continue=true if its server can."
        )


def without_images(question: Question) -> Question:
    return replace(question, post=replace(question.post, images=())) if question.post else question


def example_turns(question: Question, label: str, template: Template) -> tuple[Message, Message]:
    """A solved question, as the user's turn and the model's."""
    return Message("user", prompt(question, template=template)), Message("assistant", (f"{CUE} {label}",))


def first_request(
    question: Question, settings: Eval, model: Model, template: Template | None = None, examples: Sequence[Message] = ()
) -> Request:
    """The request that puts a question to a model. A model that takes no images is told that they are not shown."""
    starts_answer = settings.phrase_position == "answer"
    prefill = settings.phrase if settings.phrase and starts_answer else ""
    max_tokens = 0 if settings.protocol == "direct" else model.entry.max_tokens or settings.max_tokens
    if not model.takes_images:
        question = without_images(question)
    messages = [Message("system", (settings.system,))] if settings.system else []
    messages += examples
    messages.append(Message("user", prompt(question, None if starts_answer else settings.phrase, template)))
    cue = f"\n\n{CUE}" if max_tokens or prefill else CUE
    return Request(tuple(messages), prefill=prefill, max_tokens=max_tokens, cue=cue, labels=tuple(question.options))


def needs_second_call(response: Response, options: Mapping[str, str]) -> bool:
    """Whether a model that cannot continue its text must be asked which label that text chose."""
    # A cut-off or empty text holds no choice, so asking would be a fresh guess.
    if response.finish_reason != "stop" or not response.text.strip():
        return False
    return not read_label(response.text, options) and not is_refusal(response.text)


def second_request(
    first: Request, options: Mapping[str, str], response: Response | None, model: Model, second: Model
) -> Request | None:
    """The call that picks a label after free text, where one is needed."""
    if response is None or response.label or not first.max_tokens:
        return None
    if model.can_continue:
        is_needed = response.finish_reason in ("stop", "length")
    else:
        is_needed = needs_second_call(response, options)
    if not is_needed:
        return None
    return label_request(first if second.takes_images else first.without_pictures(), response)


def label_request(first: Request, response: Response) -> Request:
    """The request for a label that follows a response's free text."""
    # A server that lifts the reasoning out of the text leaves nothing to go on from when that was cut off.
    text = response.text or response.reasoning or ""
    return replace(first, prefill=first.prefill + text, max_tokens=0)
