"""`eval` against a local server that answers at once, beside a bare asyncio loop over the `openai` client."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import openai

from benchmarks import instant_server
from benchmarks.bench import Bench, row
from benchmarks.report import Prose, write_instances
from plurule_spark.api import PluRule
from plurule_spark.dataset.prompts import prompt
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.settings import Settings

INSTANCES, HANDFUL = 700, 4
LEVELS = CONTEXTS[:-1]  # these instances have no images, so the last level would send nothing


@contextmanager
def serving() -> Iterator[None]:
    """Run the server in a process of its own, and point every client at it."""
    with subprocess.Popen([sys.executable, instant_server.__file__], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
            with patch.dict(os.environ, OPENAI_BASE_URL=url, OPENAI_API_KEY="none"):
                yield
        finally:
            server.kill()


async def bare_loop(prompts: Sequence[str], settings: Settings) -> None:
    waiting = iter(prompts)

    async def work(client: openai.AsyncOpenAI) -> None:
        for text in waiting:
            await client.chat.completions.create(
                model="instant",
                messages=[{"role": "user", "content": text}],
                temperature=0,
                max_tokens=settings.eval.max_tokens,
            )

    async with openai.AsyncOpenAI() as client:
        await asyncio.gather(*(work(client) for _ in range(settings.openai.concurrency)))


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds on the clock, and those of this process's CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - clock, time.process_time() - cpu


class Case:
    """A workspace of made-up instances, and its distinct prompts."""

    def __init__(self, bench: Bench, instances: int) -> None:
        self.bench, self.place = bench, bench.scratch()
        write_instances(project := PluRule(self.place), Prose(bench.seed), instances, instances)
        self.settings = project.job().settings
        rows = project.workspace.rows("instances", Instance)
        questions = [question_of(own, side, level) for own in rows for side in SIDES for level in LEVELS]
        self.prompts = sorted({str(prompt(question)[0]) for question in questions})

    def evaluate(self) -> tuple[float, float]:
        copy = PluRule(shutil.copytree(self.place, self.bench.scratch()))  # so that no answer is cached
        return timed(partial(copy.evaluate, "openai/instant", context=LEVELS))

    def loop(self) -> tuple[float, float]:
        return timed(lambda: asyncio.run(bare_loop(self.prompts, self.settings)))


def server(bench: Bench) -> None:
    large, small = Case(bench, INSTANCES), Case(bench, HANDFUL)
    works = (large.evaluate, small.evaluate, large.loop, small.loop)
    with serving():
        small.evaluate()  # imports
        small.loop()
        rounds = [[work() for work in works] for _ in range(bench.repeats)]
    requests, at_once = len(large.prompts) - len(small.prompts), large.settings.openai.concurrency
    names = [
        f"`eval` of {requests:,} requests to a server that answers at once, {at_once} at a time",
        "The same, by the client's CPU time",
    ]
    for measure, name in enumerate(names):
        ours, our_fixed, theirs, their_fixed = (min(run[measure] for run in runs) for runs in zip(*rounds, strict=True))
        rate, baseline = requests / (ours - our_fixed), requests / (theirs - their_fixed)
        row(
            name, f"{rate:,.0f} a second", f"A bare asyncio loop: {baseline:,.0f}", f"{rate / baseline:.0%} of its rate"
        )
