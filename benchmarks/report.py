"""The report of a large benchmark: the time and memory to write it, and its page in Chromium."""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.bench import PLURULE, Bench, row, seconds
from plurule_spark.api import PluRule
from plurule_spark.dataset.questions import CONTEXTS, Question
from plurule_spark.evaluate.methods.base import Answer
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import EVIDENCE, NO_RULE, Instance, label
from plurule_spark.schema.responses import Response
from tests.rows import comment, reply, submission, subreddit

BATCH = 10_000
SUBREDDITS, RULES = 2000, 9
COMMENT_WORDS, MODEL_WORDS = 40, 250
# Instances in all, those of them in test, runs, and the runs' levels.
CASES = [(2834, 2834, 8, CONTEXTS), (100_000, 100_000, 2, CONTEXTS[:1]), (1_000_000, 20_000, 2, CONTEXTS[:1])]


class Prose:
    """Made-up words with Zipf's frequencies, which compress about as well as English."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = random.Random(seed)
        words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 8))) for _ in range(20_000)]
        self.words = rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=2_000_000)

    def __call__(self, mean_words: int) -> str:
        start = self.rng.randrange(len(self.words) // 2)
        return " ".join(self.words[start : start + self.rng.randint(1, 2 * mean_words)])


def write_instances(project: PluRule, prose: Prose, count: int, in_test: int, subreddits: int = SUBREDDITS) -> None:
    rng = prose.rng
    communities = [
        subreddit(f"community{number}", [f"{prose(2)} {rule}" for rule in range(RULES)]) for number in range(subreddits)
    ]
    for community in communities:
        for rule in community.rules or []:
            rule.description_clean = prose(COMMENT_WORDS)

    def instance(number: int) -> Instance:
        place, broken = rng.randrange(subreddits), rng.randrange(RULES)
        rules = communities[place].rules or []
        options = [*(rule.short_name_clean for rule in rules), NO_RULE]
        violating, compliant = (
            [
                comment(f"{side}{number}x{depth}", body=prose(COMMENT_WORDS), author=f"user{number}{side}{depth}")
                for depth in range(rng.randint(1, 4))
            ]
            for side in "vc"
        )
        return Instance(
            mod_comment_id=f"m{number}",
            split="test" if number < in_test else "train",
            subreddit=communities[place].subreddit,
            subreddit_title="",
            subreddit_description="",
            language=("en", "en", "en", "de", "fr")[place % 5],
            rules=rules,
            rule=options[broken],
            rule_index=broken + 1,
            rule_score=None,
            evidence=rng.choice(EVIDENCE),
            submission_id=f"p{number}",
            violating_thread_ids=[own.id for own in violating],
            compliant_thread_ids=[own.id for own in compliant],
            common_ancestors=0,
            violating_options=options,
            compliant_options=options,
            violating_answer=label(broken),
            compliant_answer=label(RULES),
            mod_comment=reply(f"m{number}", violating[-1].id, body=prose(COMMENT_WORDS)),
            submission=submission(f"p{number}", title=prose(8), selftext=prose(COMMENT_WORDS)),
            violating_thread=violating,
            compliant_thread=compliant,
            has_text=True,
            subreddit_cluster=f"Topic {place % 25}",
            rule_cluster=f"Conduct {(place + broken) % 27}",
        )

    with (job := project.job()).writing():
        job.begin("instances")
        for start in range(0, count, BATCH):
            instances = [instance(number) for number in range(start, min(start + BATCH, count))]
            job.write_arrow("instances", to_table(instances, Instance), append=start > 0)
        sizes = {split: size for split, size in {"test": in_test, "train": count - in_test}.items() if size}
        notes = {"splits": sizes, "versions": dict.fromkeys(sizes, "made up")}
        job.finish("instances", time.monotonic(), notes, counts={None: count})


def write_run(project: PluRule, prose: Prose, name: str, levels: Sequence[str]) -> None:
    """A run that guesses, with a stored text for each answer."""
    responses: list[Response] = []

    def guess(questions: list[Question]) -> list[Answer]:
        keys = [f"{name} {len(responses) + number}" for number in range(len(questions))]
        responses.extend(Response(key, "stop", prose(MODEL_WORDS)) for key in keys)
        return [Answer(label(min(prose.rng.randrange(2 * RULES), RULES)), response_key=key) for key in keys]

    project.evaluate(guess, context=levels, name=name)
    with (job := project.job()).writing():
        job.write_arrow("responses", to_table(responses, Response), append=True)


def write_report(place: Path) -> str:
    """Run the command, and give its time and its most memory."""
    started = time.perf_counter()
    process = subprocess.Popen([PLURULE, "report", "--workspace", place], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("plurule report failed")
    return f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def page_times(bench: Bench, path: Path) -> str:
    """The time until the instances are counted and painted, and the slowest of three filters."""
    painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def visit() -> None:
            page.goto("about:blank")
            page.goto(path.as_uri())
            page.evaluate(painted)

        def choose(query: str) -> None:
            page.evaluate(f"query => {{ location.hash = query; return {painted}; }}", query)

        [opening] = bench.best(visit)
        queries = ("section=instances&first_is=right&second_is=wrong", "subreddit=r/community7", "search=nowhere")
        filtering = max(seconds(partial(choose, query)) for query in queries)
    return f"opens in {opening:.1f} s, filters in {filtering:.2f} s"


def report(bench: Bench) -> None:
    for count, in_test, runs, levels in CASES:
        project, prose = PluRule(place := bench.scratch()), Prose(bench.seed)
        write_instances(project, prose, count, in_test)
        for number in range(runs):
            write_run(project, prose, f"model-{number}", levels)
        work = f"{count:,} instances, with {runs} runs on {in_test:,} of them at {len(levels)} level(s)"
        row(f"`report` on {work}", write_report(place))
        page = place / "report/index.html"
        row("Its page", f"{page.stat().st_size / 1e6:.0f} MB, {page_times(bench, page)}")
        bench.clean()
