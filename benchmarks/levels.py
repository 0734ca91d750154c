"""Five levels with vLLM, beside asking the same engine level by level in two passes.

On the released data one level's prompts are many times what a GPU can cache. So the cache here is cut to less than
one level, and to less than the engine could run at once.
"""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from benchmarks.bench import Bench, as_fast, row, seconds
from plurule_spark import config
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.evaluate.methods.prompted.protocol import first_request
from plurule_spark.evaluate.methods.prompted.wording import probe_instances
from plurule_spark.models.backends.vllm.runner import VllmRunner
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Request
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance
from plurule_spark.schema.responses import Response

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTANCES, RULES, FREE_TOKENS = 5, 6, 32
BLOCK_TOKENS, CACHE_TOKENS = 32, 2560
SETTINGS = {
    "eval.max_tokens": FREE_TOKENS,
    "engine.dtype": "float32",  # in 16 bits, an answer depends on what else is in its batch
    "engine.max_context": 1024,
    "engine.vllm.enforce_eager": True,
    "engine.vllm.kv_cache_memory_bytes": 1 << 28,
    "engine.vllm.block_size": BLOCK_TOKENS,
    "engine.vllm.num_gpu_blocks_override": CACHE_TOKENS // BLOCK_TOKENS,
}
WORDS = "the a no you post link be kind do not sell or share spam here and keep it on topic about people".split()


def made_up_instance(rng: random.Random) -> Instance:
    """An instance in a subreddit of its own, whose two threads share their first comment."""

    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS, k=count))

    base = probe_instances()[0]
    assert base.submission
    rules = [
        replace(base.rules[0], rule_index=number + 1, short_name_clean=words(3), description_clean=words(25))
        for number in range(RULES)
    ]
    options = [*(rule.short_name_clean for rule in rules), NO_RULE]
    top, violating, compliant = (replace(base.violating_thread[1], body=words(30)) for _ in range(3))
    return replace(
        base,
        subreddit=words(3).replace(" ", "_"),
        rules=rules,
        submission=replace(base.submission, title=words(10), selftext=words(40)),
        violating_thread=[top, violating],
        compliant_thread=[top, compliant],
        violating_options=rng.sample(options, len(options)),
        compliant_options=rng.sample(options, len(options)),
    )


def all_at_once(runner: VllmRunner, levels: Sequence[Sequence[Request]]) -> list[Response]:
    requests = [request for level in levels for request in level]
    responses: list[Response] = []
    runner.respond({request.key(""): request for request in requests}, responses.append)
    by_key = {response.key: response for response in responses}
    return [by_key[request.key("")] for request in requests]


def generate(runner: VllmRunner, prompts: Sequence[list[int]], samplings: Sequence[Any]) -> list[Any]:
    """Do as `LLM.generate` does: queue every prompt, and step until all have ended."""
    for number, (tokens, sampling) in enumerate(zip(prompts, samplings, strict=True)):
        sampling.output_kind = runner.vllm.sampling_params.RequestOutputKind.FINAL_ONLY
        runner.engine.add_request(str(number), runner.render({"prompt_token_ids": tokens}), sampling)
    ended: dict[int, Any] = {}
    while runner.engine.has_unfinished_requests():
        ended |= {int(output.request_id): output.outputs[0] for output in runner.engine.step()}
    return [ended[number] for number in range(len(prompts))]


def level_by_level(runner: VllmRunner, levels: Sequence[Sequence[Request]]) -> list[Response]:
    chat, sampling, responses = runner.chat, runner.vllm.SamplingParams, []
    for level in levels:
        prompts = [chat.encode(chat.render(request)) for request in level]
        texts = generate(runner, prompts, [sampling(temperature=0, max_tokens=own.max_tokens) for own in level])
        cue, letters = chat.label_tokens(level[0])  # every question here has the same labels
        for tokens, text in zip(prompts, texts, strict=True):
            tokens += [*(text.token_ids[:-1] if text.finish_reason == "stop" else text.token_ids), *cue]
        choosing = [sampling(temperature=0, max_tokens=1, logprob_token_ids=letters) for _ in level]
        for request, text, choice in zip(level, texts, generate(runner, prompts, choosing), strict=True):
            responses.append(response := Response("", text.finish_reason, text.text))
            response.choose(request.labels, [choice.logprobs[0][token].logprob for token in letters])
    return responses


@dataclass
class Outcome:
    responses: list[Response]
    seconds: float = 0
    computed: int = 0  # prompt tokens that were not found in the cache
    written: int = 0


def measure(runner: VllmRunner, work: Callable[[], list[Response]]) -> Outcome:
    """Do the work from an empty cache."""
    outcome, step = Outcome([]), runner.engine.step

    def counting_step() -> Any:
        for output in (outputs := step()):
            if output.finished:
                outcome.computed += len(output.prompt_token_ids) - output.num_cached_tokens
                outcome.written += len(output.outputs[0].token_ids)
        return outputs

    if not runner.engine.reset_prefix_cache():
        raise SystemExit("vLLM could not empty its cache")
    with patch.object(runner.engine, "step", counting_step):
        outcome.seconds = seconds(lambda: outcome.responses.extend(work()))
    return outcome


def vllm(bench: Bench) -> None:
    settings, rng = config.load(None, SETTINGS), random.Random(bench.seed)
    model = resolve(f"vllm/{MODEL}", settings)
    instances = [made_up_instance(rng) for _ in range(INSTANCES)]
    levels = [
        [first_request(question_of(own, side, level), settings.eval, model) for own in instances for side in SIDES]
        for level in CONTEXTS
    ]
    with closing(model.load("", [], Budget())) as runner:
        assert isinstance(runner, VllmRunner)
        all_at_once(runner, [[Request.of("Warm up.", max_tokens=2)]])
        ours = measure(runner, lambda: all_at_once(runner, levels))
        theirs = measure(runner, lambda: level_by_level(runner, levels))
    pairs = list(zip(ours.responses, theirs.responses, strict=True))
    labels = sum(left.label == right.label for left, right in pairs)
    texts = sum(left.text == right.text for left, right in pairs)
    gap = max(math.dist(left.probabilities or [], right.probabilities or []) for left, right in pairs)
    work = (
        f"{len(pairs)} questions over five levels with vLLM and SmolLM2-135M, up to {FREE_TOKENS} free tokens and a "
        f"cache of {CACHE_TOKENS:,}; {labels} labels and {texts} texts agree, and probabilities within {gap:.4f}"
    )
    as_fast(work, ours.seconds, "level by level in two passes", theirs.seconds)
    counts = {
        "Prompt tokens computed": (ours.computed, theirs.computed),
        "Tokens written": (ours.written, theirs.written),
    }
    for name, (own, baseline) in counts.items():
        row(name, f"{own:,}", f"{baseline:,}", f"{own / baseline:.0%} as many")
    if labels < len(pairs):
        raise SystemExit("The two ways of asking gave different labels.")
