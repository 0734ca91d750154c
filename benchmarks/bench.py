"""What the suites share: the corpus, scratch workspaces, timers and the printed table."""

import os
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import corpus
from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.spark import session

PLURULE = str(Path(sys.executable).with_name("plurule"))
CORES = session.local_cores(config.load().spark)
RELEASED = "fa99a39"
TINY_MEGABYTES = 20  # just enough to hold a moderator's reply, so that both passes run


@dataclass
class Bench:
    root: Path
    seed: int
    megabytes: int
    repeats: int
    release: str | None
    baseline: str | None = None

    def monthly(self, megabytes: int | None = None, era: corpus.Era = corpus.OLD, months: int = 4) -> Path:
        return corpus.monthly(self.root, self.seed, megabytes or self.megabytes, era, months)

    def scratch(self) -> Path:
        return self.root / "scratch" / uuid.uuid4().hex

    def clean(self) -> None:
        shutil.rmtree(self.root / "scratch", ignore_errors=True)

    @cached_property
    def spark(self) -> Any:
        return session.start(config.load().spark, str(self.root / "spark.log"))

    def project(self, settings: dict[str, Any] | None = None) -> PluRule:
        return PluRule(self.scratch(), settings=settings or {}, spark=self.spark)

    def best(self, *works: Callable[[], object]) -> list[float]:
        """Time each function, and return its fastest run. They take turns, so that a slow spell hits all alike."""
        rounds = [[seconds(work) for work in works] for _ in range(self.repeats)]
        return [min(times) for times in zip(*rounds, strict=True)]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(command: Iterable[object], **options: Any) -> None:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise SystemExit(result.stdout[-2000:] + result.stderr[-2000:])


def plurule(*arguments: object) -> None:
    run([PLURULE, *arguments])


def zstd_test(paths: Iterable[Path]) -> None:
    """Decompress the files with the zstd command and discard the output. This is the scan's baseline."""

    def test(path: Path) -> None:
        subprocess.run(["zstd", "-tq", "--long=31", path], check=True)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(test, sorted(paths, key=lambda path: -path.stat().st_size)))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", file=sys.__stdout__, flush=True)


def heading(*names: str) -> None:
    print(file=sys.__stdout__)
    row(*names)
    row(*["---"] * len(names))


def as_long(work: str, ours: float, name: str, baseline: float) -> None:
    """Print a row that gives our time as a multiple of the baseline's."""
    row(work, f"{ours:.1f} s", f"{name}: {baseline:.1f} s", f"{ours / baseline:.2f} times as long")


def as_fast(work: str, ours: float, name: str, baseline: float) -> None:
    """Print a row that gives our speed as a multiple of the baseline's."""
    row(work, f"{ours:.1f} s", f"{name}: {baseline:.1f} s", f"{baseline / ours:.2f} times as fast")


def released_plurule(bench: Bench, *arguments: object) -> None:
    """Run version 0.1.0's command, the baseline where there is no peer."""
    assert bench.baseline
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Spark's workers import from the current folder first.
    run([*shlex.split(bench.baseline), *arguments], cwd=bench.root, env=environment)
