"""One request as one call of the Responses API or of Chat Completions."""

import base64
import io
import math
from typing import Any

from plurule_spark.models.catalog import OPENAI_HOST, Model
from plurule_spark.models.cost import output_limit
from plurule_spark.models.pictures import open_picture
from plurule_spark.models.request import Picture, Request, Response

FINISH_REASONS = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length"], "length"),
    "content_filter": "refused",
}


def data_url(media: str, picture: Picture) -> str:
    open_picture(media, picture).save(encoded := io.BytesIO(), "JPEG", quality=95)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def wants_label(request: Request) -> bool:
    return bool(request.labels) and not request.max_tokens


def messages(model: Model, request: Request, media: str) -> list[dict[str, Any]]:
    detail = model.openai.image_detail

    def part(value: str | Picture) -> dict[str, Any]:
        if isinstance(value, str):
            return {"type": "input_text" if model.api == "responses" else "text", "text": value}
        if model.api == "responses":
            return {"type": "input_image", "image_url": data_url(media, value), "detail": detail}
        return {"type": "image_url", "image_url": {"url": data_url(media, value), "detail": detail}}

    parts, later = list(request.parts), []
    if model.can_continue:
        start = request.prefill + (request.cue if wants_label(request) else "")
        later = [{"role": "assistant", "content": start}] if start else []
    elif wants_label(request):
        order = f"Reply with only one of {', '.join(request.labels)}.\n{request.cue.strip()}"
        if request.prefill:
            later = [{"role": "assistant", "content": request.prefill}, {"role": "user", "content": order}]
        else:
            parts.append(f"\n\n{order}")
    content = list(map(part, parts)) if request.pictures else "".join(map(str, parts))
    return [{"role": "user", "content": content}, *later]


def shared_arguments(model: Model, request: Request) -> dict[str, Any]:
    arguments: dict[str, Any] = {"model": model.id}
    if model.entry.reasoning_effort in (None, "none"):
        arguments["temperature"] = request.temperature
    if model.entry.service_tier:
        arguments["service_tier"] = model.entry.service_tier
    return arguments


def call_responses(client: Any, model: Model, key: str, request: Request, media: str) -> Response:
    arguments = shared_arguments(model, request)
    if model.entry.reasoning_effort:
        arguments["reasoning"] = {"effort": model.entry.reasoning_effort}
    if wants_label(request):
        choice = {"choice": {"type": "string", "enum": list(request.labels)}}
        schema = {"type": "object", "properties": choice, "required": ["choice"], "additionalProperties": False}
        arguments["text"] = {"format": {"type": "json_schema", "name": "choice", "strict": True, "schema": schema}}
    reply = client.responses.create(
        input=messages(model, request, media), max_output_tokens=output_limit(model, request), **arguments
    )
    if reply.status not in ("completed", "incomplete"):
        raise ValueError(f"the response is {reply.status}: {reply.error}")
    parts = [part for item in reply.output if item.type == "message" for part in item.content]
    cause = reply.incomplete_details.reason if reply.incomplete_details else None
    is_refused = cause == "content_filter" or any(part.type == "refusal" for part in parts)
    return Response(
        key,
        "refused" if is_refused else "length" if reply.status == "incomplete" else "stop",
        "".join(part.refusal if part.type == "refusal" else part.text for part in parts),
        prompt_tokens=reply.usage.input_tokens if reply.usage else 0,
        completion_tokens=reply.usage.output_tokens if reply.usage else 0,
        revision=reply.model,
    )


def label_probabilities(logprobs: Any, labels: tuple[str, ...]) -> list[float] | None:
    """From the alternatives to the label's letter, where the reply starts with a label."""
    for token in getattr(logprobs, "content", None) or []:
        if not (letters := token.token.strip(" \n(*)")):
            continue
        chances = dict.fromkeys(labels, 0.0)
        for option in token.top_logprobs if f"({letters})" in labels else []:
            if (label := f"({option.token.strip(' (*)')})") in chances:
                chances[label] += math.exp(option.logprob)
        total = sum(chances.values())
        return [chance / total for chance in chances.values()] if total else None
    return None


def call_chat(client: Any, model: Model, key: str, request: Request, media: str) -> Response:
    arguments, turns = shared_arguments(model, request), messages(model, request, media)
    if model.entry.reasoning_effort:
        arguments["reasoning_effort"] = model.entry.reasoning_effort
    elif wants_label(request) and (model.can_continue or not request.prefill):  # some servers refuse these
        arguments |= {"logprobs": True, "top_logprobs": 20}
    # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
    is_openai = (model.endpoint or "").startswith(f"https://{OPENAI_HOST}/")
    arguments["max_completion_tokens" if is_openai else "max_tokens"] = output_limit(model, request)
    if turns[-1]["role"] == "assistant":
        arguments["extra_body"] = {"continue_final_message": True, "add_generation_prompt": False}
        if wants_label(request):
            arguments["extra_body"]["structured_outputs"] = {"choice": [f" {label}" for label in request.labels]}
    reply = client.chat.completions.create(messages=turns, seed=request.sample, **arguments)
    choice = reply.choices[0]
    if choice.finish_reason not in FINISH_REASONS:
        raise ValueError(f"the reply ended with {choice.finish_reason}")
    return Response(
        key,
        "refused" if choice.message.refusal else FINISH_REASONS[choice.finish_reason],
        choice.message.content or choice.message.refusal or "",
        probabilities=label_probabilities(choice.logprobs, request.labels) if wants_label(request) else None,
        prompt_tokens=reply.usage.prompt_tokens if reply.usage else 0,
        completion_tokens=reply.usage.completion_tokens if reply.usage else 0,
        reasoning=getattr(choice.message, "reasoning", None) or getattr(choice.message, "reasoning_content", None),
        revision=reply.model,
    )
