"""What a run sent and got. Requests are not stored, so they are made again, and count only if their keys match."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from plurule_spark import config
from plurule_spark.dataset.questions import question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.examples import ExamplePool
from plurule_spark.evaluate.methods.prompted.protocol import first_request, label_request, without_images
from plurule_spark.evaluate.methods.prompted.reading import stored_responses
from plurule_spark.evaluate.methods.prompted.templates import kept_templates
from plurule_spark.evaluate.methods.prompted.wording import wording
from plurule_spark.models.backends import BACKENDS
from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.backends.openai.calls import messages
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Message, Request
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.settings import Eval, NamedModel, OpenAI
from plurule_spark.storage.workspace import Workspace


class Call(NamedTuple):
    """One request to a model, and its response."""

    side: str
    context: str
    messages: list[tuple[str, str]] | None  # each role and text; None where they cannot be made again exactly
    response: Response
    cue: str = ""  # what was put after the response's text, for a model that is run here to choose a label


def settings_of(run: Run) -> tuple[Eval, list[Model]]:
    """The run's settings, and its first and second model. Neither the network nor a model's files are needed."""
    stored, defaults = json.loads(run.settings), config.load()
    # An older run lacks the newer settings.
    sections = {name: msgspec.to_builtins(getattr(defaults, name)) | stored[name] for name in ("eval", "openai")}
    settings = replace(defaults, openai=msgspec.convert(sections["openai"], OpenAI))
    models: list[Model] = []
    for fields, endpoint in stored["models"]:
        entry = msgspec.convert(fields, NamedModel)
        if endpoint:
            models.append(OpenAIModel(entry.id, entry, settings, base_url=endpoint))
        else:
            model = BACKENDS[entry.id.partition("/")[0]](entry.id, entry, settings)
            model.takes_images = True  # only its files could tell, so prompts are tried with images and without
            models.append(model)
    return msgspec.convert(sections["eval"], Eval), models


def as_text(message: Message) -> Message:
    """The message with each picture's name in its place."""
    parts = (part if isinstance(part, str) else f"[image {part.name}]" for part in message.parts)
    return replace(message, parts=tuple(parts))


def sent_messages(model: Model, request: Request) -> list[tuple[str, str]]:
    """Each role and text, with the turns that the back end adds."""
    request = replace(request, messages=tuple(map(as_text, request.messages)))
    if isinstance(model, OpenAIModel):
        return [(turn["role"], turn["content"]) for turn in messages(model, request, "")]
    turns: list[tuple[str, str]] = [(message.role, message.text) for message in request.messages]
    return [*turns, ("assistant", request.prefill)] if request.prefill else turns


def matching(candidates: Iterable[Request], response: Response) -> Request | None:
    """The candidate that this is the response to."""
    return next((request for request in candidates if request.key(response.model_key) == response.key), None)


def call_of(row: Prediction, model: Model, request: Request | None, response: Response) -> Call:
    if request is None:
        return Call(row.side, row.context, None, response)
    cue = request.cue if model.runs_in_process else ""
    return Call(row.side, row.context, sent_messages(model, request), response, cue)


def run_calls(workspace: Workspace, run: Run, instance: Instance, predictions: Sequence[Prediction]) -> list[Call]:
    """The calls behind a prompted run's predictions for one instance. One that got no response is left out."""
    settings, (model, second_model) = settings_of(run)
    keys = {key for row in predictions for key in (row.response_key, row.second_response_key)}
    responses = stored_responses(workspace, keys)
    # A key does not cover the words that a back end adds, and `wording` does.
    templates = kept_templates(workspace) if instance.has_text and run.wording == wording() else []
    pool = ExamplePool.of_train(workspace, settings.shots) if settings.shots else None

    def first_requests(row: Prediction) -> Iterator[Request]:
        """What the run may have sent. It does not record its template's text, or whether its model took images."""
        for template in templates:
            question = question_of(instance, row.side, row.context)
            # Another run's template may not fit this level, and train may have shrunk.
            with suppress(UserError):
                examples = pool.examples_for(question, template) if pool else []
                for shown in (question, without_images(question)):
                    yield replace(first_request(shown, settings, model, template, examples), attempt=row.attempt)

    calls = []
    for row in predictions:
        if not (response := responses.get(row.response_key or "")):
            continue
        first = matching(first_requests(row), response)
        calls.append(call_of(row, model, first, response))
        if reply := responses.get(row.second_response_key or ""):
            candidates = (
                [label_request(shown, response) for shown in (first, first.without_pictures())] if first else []
            )
            calls.append(call_of(row, second_model, matching(candidates, reply), reply))
    return calls
