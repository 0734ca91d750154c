"""The verbs for the archive and for methods of one's own, through each interface, on a small and a large input."""

import os
import random
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import orjson

from benchmarks import corpus, judge, server
from benchmarks.bench import Bench, heading, plurule, row, seconds
from benchmarks.report import RULES, Prose, write_instances
from benchmarks.scanning import release_of
from benchmarks.verbs import JOBS, submit
from plurule_spark.api import PluRule
from plurule_spark.schema.instance import SIDES, label
from plurule_spark.storage.flat_files import encode_rows
from tests.archive import ScriptedArchive
from tests.report import test_review
from tests.servers import serving

BASE = "sentence-transformers/all-MiniLM-L6-v2"
SUBREDDITS = 4


@dataclass
class Call:
    """A method of `PluRule` with its arguments. Each interface runs it on a copy of the workspace."""

    size: str
    method: str
    arguments: dict[str, Any]
    workspace: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    out: str | None = None  # the name of the file or folder that it writes

    @property
    def verb(self) -> Any:
        return getattr(PluRule, self.method).verb

    def time(self, bench: Bench, through: Callable[..., None] | None = None) -> float:
        """The seconds that it takes through `plurule` or `submit`, or by default in this process."""
        (folder := bench.scratch()).mkdir(parents=True)
        place = folder / "workspace"
        if self.workspace:
            shutil.copytree(self.workspace, place)
        arguments = self.arguments | ({"out": folder / self.out} if self.out else {})
        if through is None:
            return seconds(lambda: getattr(PluRule(place, settings=self.settings), self.method)(**arguments))
        words = [arguments.pop(name) for name in list(arguments)[: self.verb.positional]]
        words += [f"--{name}={value}" for name, value in arguments.items()]
        words += [f"--set={key}={value}" for key, value in self.settings.items()]
        return seconds(partial(through, self.verb.name, *words, "--workspace", place))


@contextmanager
def archive_settings(archive: ScriptedArchive) -> Iterator[dict[str, Any]]:
    """Serve the archive on loopback. Reddit's credentials are hidden, or `fetch-rules` would ask Reddit."""
    with serving(archive) as own, patch.dict(os.environ, REDDIT_CLIENT_ID="", REDDIT_CLIENT_SECRET=""):
        yield {"archive.url": own.url, "archive.requests_per_second": 10_000}


def archive_of(dumps: Path) -> ScriptedArchive:
    comments, posts = (
        [orjson.loads(line) for path in dumps.glob(pattern) for line in corpus.reading(path)]
        for pattern in ("RC_*", "RS_*")
    )
    return ScriptedArchive(comments, posts)


def with_instances(bench: Bench, test: int, train: int = 0) -> Path:
    write_instances(PluRule(place := bench.scratch()), Prose(bench.seed), test + train, test, SUBREDDITS)
    return place


def with_judge(bench: Bench, test: int) -> Path:
    PluRule(place := with_instances(bench, test, train=4), settings={"judge.epochs": 1}).train("bench", BASE)
    return place


@contextmanager
def hydrate(bench: Bench, megabytes: int) -> Iterator[Call]:
    place = release_of(bench, dumps := bench.monthly(megabytes, months=1), step=2)
    instances = PluRule(place).workspace.manifest.stages["instances"].kept
    with archive_settings(archive_of(dumps)) as settings:
        yield Call(f"{instances:,} instances", "hydrate", {}, place, settings)


@contextmanager
def fetch_dumps(bench: Bench, megabytes: int) -> Iterator[Call]:
    archive = archive_of(bench.monthly(megabytes, months=1))
    counts = {name: len(own) for (kind, name), own in archive.by_subreddit.items() if kind == "comments"}
    largest = sorted(counts, key=counts.__getitem__)[-SUBREDDITS:]
    arguments = {"subreddits": ",".join(largest), "after": "2021-01-01", "before": "2021-02-01"}
    size = f"{sum(counts[name] for name in largest):,} comments"
    with archive_settings(archive) as settings:
        yield Call(size, "fetch_dumps", arguments, settings=settings, out="dumps")


@contextmanager
def fetch_rules(bench: Bench, subreddits: int) -> Iterator[Call]:
    prose, names = Prose(bench.seed), list(map(corpus.subreddit_name, range(subreddits)))
    rules = [
        {"subreddit": name, "rules": [{"short_name": prose(3), "description": prose(40)} for _ in range(RULES)]}
        for name in names
    ]
    details = [{"display_name": name, "title": prose(3), "over18": False} for name in names]
    arguments = {"subreddits": ",".join(names)}
    with archive_settings(ScriptedArchive(rules=rules, subreddits=details)) as settings:
        yield Call(f"{subreddits:,} subreddits", "fetch_rules", arguments, settings=settings, out="rules")


@contextmanager
def eval_answers(bench: Bench, instances: int) -> Iterator[Call]:
    place, rng = with_instances(bench, instances), random.Random(bench.seed)
    answers = [
        {"mod_comment_id": f"m{number}", "side": side, "answer": label(rng.randint(0, RULES))}
        for number in range(instances)
        for side in SIDES
    ]
    (path := bench.scratch().with_suffix(".csv")).write_bytes(encode_rows(str(path), answers))
    yield Call(f"{instances:,} instances", "evaluate", {"answers": path, "context": "comment"}, place)


@contextmanager
def eval_function(bench: Bench, instances: int) -> Iterator[Call]:
    arguments = {"model": lambda batch: [label(0) for _ in batch], "name": "first", "context": "comment"}
    yield Call(f"{instances:,} instances", "evaluate", arguments, with_instances(bench, instances))


@contextmanager
def eval_shots(bench: Bench, instances: int) -> Iterator[Call]:
    place, size = (
        with_instances(bench, instances, 4 * instances),
        f"{instances:,} instances, {4 * instances:,} in train",
    )
    with server.serving():
        yield Call(size, "evaluate", {"model": "openai/instant", "context": "comment"}, place, {"eval.shots": 4})


@contextmanager
def train(bench: Bench, instances: int) -> Iterator[Call]:
    place = with_instances(bench, 0, instances)
    yield Call(f"{instances:,} instances", "train", {"name": "bench", "base": BASE}, place, {"judge.epochs": 1})


@contextmanager
def eval_judge(bench: Bench, instances: int) -> Iterator[Call]:
    arguments = {"model": "judge/bench", "context": "comment"}
    yield Call(f"{instances:,} instances", "evaluate", arguments, with_judge(bench, instances))


@contextmanager
def predict(bench: Bench, comments: int) -> Iterator[Call]:
    judge.write_inputs(folder := bench.scratch(), bench.seed, comments)
    arguments = {"file": folder / "all.csv", "rules": folder / "rules.jsonl", "model": "judge/bench"}
    yield Call(f"{comments:,} comments", "predict", arguments, with_judge(bench, 0), out="judged.csv")


@contextmanager
def review(bench: Bench, replies: int) -> Iterator[Call]:
    prose = Prose(bench.seed)
    texts = [prose(30) for _ in range(replies // 10)]
    matches = [test_review.match(f"m{number}", prose.rng.choice(texts)) for number in range(replies)]
    test_review.build(PluRule(place := bench.scratch()), matches)
    yield Call(f"{replies:,} replies", "review", {}, place, out="sheet.csv")


# Each row's input, with its small and its large size.
ROWS: dict[str, tuple[Callable[[Bench, int], AbstractContextManager[Call]], int, int]] = {
    "`hydrate` from the archive": (hydrate, 1, 40),
    "`fetch-dumps`": (fetch_dumps, 1, 40),
    "`fetch-rules` from the archive": (fetch_rules, 10, 500),
    "`eval --answers`": (eval_answers, 100, 5000),
    "`evaluate(function)`": (eval_function, 100, 5000),
    "`eval` with `eval.shots=4`, of a server that answers at once": (eval_shots, 10, 500),
    "`train`, one epoch of all-MiniLM-L6-v2": (train, 4, 80),
    "`eval --model judge/NAME`": (eval_judge, 5, 100),
    "`predict --model judge/NAME`": (predict, 20, 500),
    "`review`": (review, 2000, 100_000),
}


def cells(bench: Bench, call: Call, is_large: bool) -> list[str]:
    """The times through the command, Python and spark-submit. The last is slow to start, and gets only large inputs."""
    has_command = not callable(call.arguments.get("model"))
    has_job = has_command and call.verb.name in JOBS
    if not is_large:
        call.time(bench)  # so that Python's time is without imports, whichever suites ran before
    return [
        f"{call.time(bench, plurule):.1f} s" if has_command else "",
        f"{call.time(bench):.2f} s",
        f"{call.time(bench, submit):.1f} s" if has_job and is_large else "",
    ]


def interfaces(bench: Bench) -> None:
    heading("Verb", "Input", "Command", "Python", "spark-submit")
    for name, (prepared, small, large) in ROWS.items():
        for size in (small, large):
            with prepared(bench, size) as call:
                row(name, call.size, *cells(bench, call, is_large=size == large))
        bench.clean()
