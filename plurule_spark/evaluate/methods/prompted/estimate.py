"""`eval --dry-run`: what a run would ask, and the most that it could cost."""

from collections.abc import Mapping, Sequence

import msgspec

from plurule_spark.evaluate.methods.prompted.protocol import second_request
from plurule_spark.models.asking import unanswered
from plurule_spark.models.cache import known_responses
from plurule_spark.models.catalog import Model
from plurule_spark.models.cost import cost_bound, dollars, output_limit, text_bytes
from plurule_spark.models.request import Request
from plurule_spark.storage.workspace import Workspace

BYTES_PER_TOKEN = 4


def text_tokens(model: Model, requests: Sequence[Request]) -> str:
    if requests and (count := model.count_tokens(requests)) is not None:
        return f"{count:,}"
    return f"about {sum(map(text_bytes, requests)) // BYTES_PER_TOKEN:,}"


def estimate(
    workspace: Workspace, model: Model, second: Model, requests: Sequence[Request], options: Sequence[Mapping[str, str]]
) -> list[str]:
    """The lines of a dry run. `options` holds the options of each request."""
    known = known_responses(workspace, model.key)
    distinct = unanswered({}, model, requests)
    todo = list(unanswered(known, model, requests).values())
    options_of = dict(zip(requests, options, strict=True))
    calls = [
        second_request(request, options_of[request], known.get(key), model, second) for key, request in distinct.items()
    ]
    second_calls = unanswered(known_responses(workspace, second.key), second, [call for call in calls if call]).values()
    may_need_second = [] if model.runs_in_process else [request for request in todo if request.max_tokens]
    counts = f"{len(requests):,} questions, {len(distinct):,} distinct, {len(todo):,} uncached requests"
    if may_need_second or second_calls:
        counts += f", and up to {len(may_need_second) + len(second_calls):,} second calls"
    lines = [
        counts,
        f"Input: {text_tokens(model, todo)} text tokens and {sum(len(request.pictures) for request in todo):,} images",
        f"Output: at most {sum(output_limit(model, request) for request in todo):,} tokens",
    ]
    if model.runs_in_process:
        return lines
    if unpriced := [paid.name for paid in (model, second) if not paid.runs_in_process and not paid.entry.price]:
        return [*lines, f"Cost: unknown, as the settings have no price for {unpriced[0]}"]
    bound = sum(cost_bound(model, request) for request in todo) + sum(cost_bound(second, call) for call in second_calls)
    for request in may_need_second:
        # A second call repeats the prompt and the whole free text.
        bound += cost_bound(second, msgspec.structs.replace(request, max_tokens=0))
        bound += dollars(second, request.max_tokens, 0)
    return [*lines, f"Cost: at most ${bound + 0.005:,.2f}"]  # rounded up
