"""Evaluation, its intervals, and the fixed cost of each verb."""

import random
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.bench import Bench, as_fast, plurule, row, seconds
from plurule_spark import config
from plurule_spark.dataset.groups import Grouping
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.demo.sample import load_sample
from plurule_spark.evaluate.methods.prompted.protocol import first_request
from plurule_spark.evaluate.scoring import score
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Request
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.storage.workspace import Workspace

FREE_TOKENS = 64


def fixed_costs(bench: Bench, demo: Path) -> None:
    row("`plurule demo`", f"{seconds(lambda: plurule('demo', '--workspace', demo)):.0f} s")
    again = [
        "--conf",
        "demo",
        "--set",
        f"images.folder={demo}/sample/images",
        "--subreddits",
        ",".join(load_sample().subreddits),
    ]
    row("A build with nothing to do", f"{seconds(lambda: plurule('build', '--workspace', demo, *again)):.1f} s")


def five_levels(workspace: Workspace) -> None:
    settings = config.load("demo", {"eval.max_tokens": FREE_TOKENS})
    model = resolve("smolvlm", settings)
    runner = model.load(workspace.media, [], Budget())
    instances = [instance for instance in workspace.rows("instances", Instance) if instance.split]
    levels = [
        [first_request(question_of(own, side, level), settings.eval, model) for own in instances for side in SIDES]
        for level in CONTEXTS
    ]

    def respond(requests: dict[str, Request]) -> dict[str, Response]:
        responses: list[Response] = []
        runner.respond(requests, responses.append)
        return {response.key: response for response in responses}

    ours, theirs = list[str | None](), list[str | None]()

    def at_once() -> None:
        responses = respond({request.key(""): request for level in levels for request in level})
        ours.extend(responses[request.key("")].label for level in levels for request in level)

    def in_turn() -> None:
        for level in levels:
            keyed = {str(number): request for number, request in enumerate(level)}
            texts = respond({key: msgspec.structs.replace(own, labels=()) for key, own in keyed.items()})
            labels = respond(
                {
                    key: msgspec.structs.replace(own, max_tokens=0, prefill=texts[key].text.lstrip(" "))
                    for key, own in keyed.items()
                }
            )
            theirs.extend(labels[key].label for key in keyed)

    respond({"warm-up": levels[0][0]})
    times = seconds(at_once), seconds(in_turn)
    same = sum(left == right for left, right in zip(ours, theirs, strict=True))
    work = f"Five levels in two steps with SmolVLM, up to {FREE_TOKENS} free tokens; {same} of {len(ours)} labels agree"
    as_fast(work, times[0], "level by level and step by step", times[1])


def intervals(bench: Bench, run: Run) -> None:
    rng = random.Random(bench.seed)
    dataset = [
        Grouping(str(number), "test", f"s{number % 1989}", "r", *(str(rng.randrange(groups)) for groups in (9, 25, 27)))
        for number in range(2834)
    ]
    predictions = [
        Prediction("", own.mod_comment_id, side, level, "(a)", is_correct=rng.random() < 0.55)
        for own in dataset
        for side in SIDES
        for level in CONTEXTS
    ]
    taken = seconds(partial(score, run, predictions, dataset, config.load()))
    row("Every interval of 2,834 instances, five levels and 100,000 resamples, on one core", f"{taken:.1f} s")


def evaluation(bench: Bench) -> None:
    fixed_costs(bench, demo := bench.scratch())
    five_levels(Workspace(demo))
    intervals(bench, Workspace(demo).rows("runs", Run)[0])
