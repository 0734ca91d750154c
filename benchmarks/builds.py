"""Whole builds of today's kind of dumps, and the demo."""

import shutil
import subprocess
import time
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import corpus
from benchmarks.bench import (
    PLURULE,
    TINY_MEGABYTES,
    Bench,
    as_fast,
    as_long,
    released_plurule,
    row,
    run,
    zstd_test,
)
from benchmarks.large import verbs_on
from plurule_spark.storage.workspace import Workspace

LARGE_WORKSPACE = "million-instances"
DENSE_MEGABYTES = 4040  # 3 million comments
# The paper's percentiles would keep one notice in fifteen.
METHODS = {"cited": [], "paper": ["--set=match.min_score=0.3", "--set=match.ambiguous_score=0.99"]}


class Built(NamedTuple):
    workspace: Workspace
    seconds: float
    driver_bytes: int  # the peak of its Python


def build(bench: Bench, dumps: Path, method: str) -> Built:
    place, peak, started = bench.scratch(), 0, time.perf_counter()
    command = [PLURULE, "build", f"--dumps={dumps}", f"--rules={bench.root}/rules.jsonl", f"--workspace={place}"]
    with psutil.Popen(
        [*command, "--set=cluster.enabled=false", *METHODS[method]],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
    assert process.returncode == 0, f"see {place}"
    return Built(Workspace(place), time.perf_counter() - started, peak)


def describe(built: Built) -> str:
    stages = built.workspace.manifest.stages
    return f"{stages['comments'].rows_in:,} comments into {stages['instances'].kept:,} instances"


def stage_times(built: Built, tiny: Built) -> str:
    fixed = tiny.workspace.manifest.stages
    return ", ".join(
        f"{table} {record.seconds - fixed[table].seconds:.0f}"
        for table, record in built.workspace.manifest.stages.items()
    )


def compare_with_zstd(bench: Bench, method: str) -> tuple[Built, Built]:
    dumps, few = (bench.monthly(size, corpus.RECENT_DENSE) for size in (DENSE_MEGABYTES, TINY_MEGABYTES))
    builds: list[Built] = []
    *_, floor = bench.best(
        lambda: builds.append(build(bench, dumps, method)),
        lambda: builds.append(build(bench, few, method)),
        lambda: zstd_test(dumps.glob("RC_*")),
    )
    built, tiny = (min(own, key=attrgetter("seconds")) for own in (builds[::2], builds[1::2]))
    work = f"`build` of {describe(built)} by `{method}`, less a tiny corpus ({tiny.seconds:.0f} s)"
    as_long(work, built.seconds - tiny.seconds, "`zstd -t`", floor)
    row("Its seconds by stage", stage_times(built, tiny))
    return built, tiny


def dense_by_paper(bench: Bench) -> None:
    compare_with_zstd(bench, "paper")


def dense(bench: Bench) -> None:
    compare_with_zstd(bench, "cited")


def tenfold(bench: Bench) -> None:
    """The dense build, and the same at ten times the size, whose workspace is kept for `large_verbs`."""
    dumps = bench.monthly(10 * DENSE_MEGABYTES, corpus.RECENT_DENSE)
    small, tiny = compare_with_zstd(bench, "cited")
    large = build(bench, dumps, "cited")
    as_long(
        f"`build` of {describe(large)}, likewise",
        large.seconds - tiny.seconds,
        "a tenth of it",
        small.seconds - tiny.seconds,
    )
    row("Its seconds by stage", stage_times(large, tiny))
    row(
        "Peak memory of the driver's Python",
        f"{large.driver_bytes / 2**30:.2f} GiB",
        f"a tenth: {small.driver_bytes / 2**30:.2f} GiB",
    )
    shutil.rmtree(bench.root / LARGE_WORKSPACE, ignore_errors=True)
    Path(large.workspace.uri).rename(bench.root / LARGE_WORKSPACE)


def large_verbs(bench: Bench) -> None:
    if not (bench.root / LARGE_WORKSPACE).exists():
        tenfold(bench)
    verbs_on(bench.root / LARGE_WORKSPACE)


def demo(bench: Bench) -> None:
    """Version 0.1.0's demo trained no judge, so that step is left out."""
    script = (
        "import sys; from plurule_spark.api import PluRule; from plurule_spark.demo.run import build_and_score; "
        "build_and_score(project := PluRule(sys.argv[1], 'demo')); project.report()"
    )
    ours, baseline = bench.best(
        lambda: run([Path(PLURULE).with_name("python"), "-c", script, bench.scratch()]),
        lambda: released_plurule(bench, "demo", "--workspace", bench.scratch()),
    )
    as_fast("The demo's build, `eval` and report", ours, "version 0.1.0", baseline)
