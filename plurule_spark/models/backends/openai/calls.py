"""One request as one call of the Responses API or of Chat Completions."""

import asyncio
import base64
import io
import json
import math
from collections.abc import Collection
from typing import Any, NamedTuple

from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.cost import output_limit
from plurule_spark.models.pictures import open_picture
from plurule_spark.models.replies import response_from
from plurule_spark.models.request import Request
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response

FINISH_REASONS = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length"], "length"),
    "content_filter": "refused",
}
INCOMPLETE_REASONS = {None: "length", "max_output_tokens": "length", "content_filter": "refused"}


class Reply(NamedTuple):
    response: Response
    is_from_ollama: bool = False


class FailedError(Exception):
    """A reply with status 200 that holds no finished answer."""


def field(value: Any, *path: str | int) -> Any:
    """What a reply has at this path, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def data_url(media: str, picture: Picture) -> str:
    open_picture(media, picture).save(encoded := io.BytesIO(), "JPEG", quality=95)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def wants_label(request: Request) -> bool:
    """Whether the request asks for a label and no free text."""
    return bool(request.labels) and not request.max_tokens


def messages(model: OpenAIModel, request: Request, media: str) -> list[dict[str, Any]]:
    """The request's messages in the API's form, with the turns that start its answer or ask for its label."""
    detail = model.openai.image_detail

    def part(value: str | Picture) -> dict[str, Any]:
        if isinstance(value, str):
            return {"type": "input_text" if model.api == "responses" else "text", "text": value}
        if model.api == "responses":
            return {"type": "input_image", "image_url": data_url(media, value), "detail": detail}
        return {"type": "image_url", "image_url": {"url": data_url(media, value), "detail": detail}}

    later = []
    if model.can_continue:
        start = request.prefill + (request.cue if wants_label(request) else "")
        later = [{"role": "assistant", "content": start}] if start else []
    elif wants_label(request):
        instruction = f"Reply with only one of {', '.join(request.labels)}.\n{request.cue.strip()}"
        if request.prefill:
            later = [{"role": "assistant", "content": request.prefill}, {"role": "user", "content": instruction}]
        else:
            request = request.with_suffix(f"\n\n{instruction}")
    turns = [
        {"role": message.role, "content": list(map(part, message.parts)) if message.pictures else message.text}
        for message in request.messages
    ]
    return [*turns, *later]


async def encoded_messages(model: OpenAIModel, request: Request, media: str) -> list[dict[str, Any]]:
    """`messages`, with pictures encoded in another thread, so that other calls go on meanwhile."""
    if request.pictures:
        return await asyncio.to_thread(messages, model, request, media)
    return messages(model, request, media)


def shared_arguments(model: OpenAIModel, request: Request) -> dict[str, Any]:
    arguments: dict[str, Any] = {"model": model.id}
    if model.entry.reasoning_effort in (None, "none"):
        arguments["temperature"] = request.temperature
    if model.entry.service_tier:
        arguments["service_tier"] = model.entry.service_tier
    return arguments


async def post(client: Any, path: str, body: dict[str, Any]) -> Any:
    """Send JSON, and return the reply's. The client's typed methods would add a third to the work of each call."""
    address = str(client.base_url).removesuffix("/") + path  # the client is slow to join them
    return json.loads(await client.post(address, body=body, cast_to=str))


async def call_responses(client: Any, model: OpenAIModel, key: str, request: Request, media: str) -> Reply:
    """Call the Responses API."""
    arguments = shared_arguments(model, request)
    if model.entry.reasoning_effort:
        arguments["reasoning"] = {"effort": model.entry.reasoning_effort}
    if wants_label(request):
        choice = {"choice": {"type": "string", "enum": list(request.labels)}}
        schema = {"type": "object", "properties": choice, "required": ["choice"], "additionalProperties": False}
        arguments["text"] = {"format": {"type": "json_schema", "name": "choice", "strict": True, "schema": schema}}
    arguments |= {
        "input": await encoded_messages(model, request, media),
        "max_output_tokens": output_limit(model, request),
    }
    reply = await post(client, "/responses", arguments)
    status, cause = reply.get("status"), field(reply, "incomplete_details", "reason")
    if status == "completed":
        finish_reason = "stop"
    elif status == "incomplete" and cause in INCOMPLETE_REASONS:
        finish_reason = INCOMPLETE_REASONS[cause]
    else:
        raise FailedError(f"the response is {status!r}: {reply.get('error') or cause!r}")
    outputs = [item for item in reply.get("output") or [] if field(item, "type") == "message"]
    parts = [part for item in outputs for part in item.get("content") or []]
    response = response_from(
        key=key,
        finish_reason="refused" if has_refusal(parts) else finish_reason,
        text=parts,
        prompt_tokens=field(reply, "usage", "input_tokens"),
        completion_tokens=field(reply, "usage", "output_tokens"),
        revision=reply.get("model"),
    )
    return Reply(response)


def has_refusal(content: object) -> bool:
    return isinstance(content, list) and any(field(part, "type") == "refusal" for part in content)


def label_probabilities(logprobs: Any, labels: tuple[str, ...]) -> list[float] | None:
    """The probability of each label, from the alternatives to its letter. None unless the reply starts with a label."""
    try:
        token = next(token for token in logprobs["content"] if token["token"].strip(" \n(*)"))
        if "(" + token["token"].strip(" \n(*)") + ")" not in labels:
            return None
        chances = dict.fromkeys(labels, 0.0)
        for option in token["top_logprobs"]:
            if (label := f"({option['token'].strip(' (*)')})") in chances:
                chances[label] += math.exp(option["logprob"])
        return [chance / sum(chances.values()) for chance in chances.values()]
    except (StopIteration, LookupError, TypeError, AttributeError, ArithmeticError):
        return None  # the answer stands without them


async def call_chat(
    client: Any, model: OpenAIModel, key: str, request: Request, media: str, refused: Collection[str]
) -> Reply:
    """Call Chat Completions, without the `refused` parameters, which this server does not take."""
    arguments, turns = shared_arguments(model, request), await encoded_messages(model, request, media)
    if model.entry.reasoning_effort:
        arguments["reasoning_effort"] = model.entry.reasoning_effort
    elif wants_label(request) and (model.can_continue or not request.prefill) and "logprobs" not in refused:
        arguments |= {"logprobs": True, "top_logprobs": 20}
    if "seed" not in refused:
        arguments["seed"] = request.sample
    # The old name goes first, as some servers ignore the new one and would write without end.
    arguments["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = output_limit(model, request)
    if turns[-1]["role"] == "assistant":
        arguments |= {"continue_final_message": True, "add_generation_prompt": False}
        if wants_label(request):
            arguments["structured_outputs"] = {"choice": [f" {label}" for label in request.labels]}
    reply = await post(client, "/chat/completions", {"messages": turns, **arguments})
    choice = field(reply, "choices", 0)
    # Gemini adds its cause: "content_filter: SAFETY".
    ending = str(field(choice, "finish_reason")).lower().partition(":")[0]
    if ending not in FINISH_REASONS:
        raise FailedError(f"the reply ended with {ending!r}: {field(choice, 'error') or reply.get('error')!r}")
    content, refusal = field(choice, "message", "content"), field(choice, "message", "refusal")
    response = response_from(
        key=key,
        finish_reason="refused" if refusal or has_refusal(content) else FINISH_REASONS[ending],
        text=content or refusal,
        probabilities=label_probabilities(choice.get("logprobs"), request.labels) if wants_label(request) else None,
        prompt_tokens=field(reply, "usage", "prompt_tokens"),
        completion_tokens=field(reply, "usage", "completion_tokens"),
        reasoning=field(choice, "message", "reasoning") or field(choice, "message", "reasoning_content"),
        revision=reply.get("model"),
    )
    return Reply(response, reply.get("system_fingerprint") == "fp_ollama")
