"""The scan: against `zstd -t`, against its peers, in other layouts, and its memory."""

import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import psutil

from benchmarks import corpus, peers
from benchmarks.bench import PLURULE, TINY_MEGABYTES, Bench, as_fast, as_long, plurule, row, seconds, zstd_test
from plurule_spark.api import PluRule
from plurule_spark.release.importing import save_release
from plurule_spark.schema.instance import NO_RULE, Instance
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.scan import Scanner
from plurule_spark.sources.dumps.search import keys_of
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.sources.rules import RuleEntry, numbered_rules
from plurule_spark.storage.workspace import Workspace


def command(bench: Bench, dumps: Path) -> Workspace:
    plurule("build", "--dumps", dumps, "--workspace", place := bench.scratch(), "--until", "comments")
    return Workspace(place)


def in_session(bench: Bench, dumps: Path) -> int:
    (project := bench.project()).build(dumps, until="comments")
    return project.workspace.manifest.stages["comments"].kept


def scan(bench: Bench) -> None:
    large, tiny, built = bench.monthly(), bench.monthly(TINY_MEGABYTES), []
    whole, fixed, floor = bench.best(
        lambda: built.append(command(bench, large)), lambda: command(bench, tiny), lambda: zstd_test(large.glob("RC_*"))
    )
    work = f"Both comment passes over {bench.megabytes / 1000:g} GB, less a tiny corpus ({fixed:.1f} s)"
    as_long(work, whole - fixed, "`zstd -t` twice", 2 * floor)
    counts = [built[0].manifest.stages["comments"].kept]
    baseline = seconds(lambda: counts.append(peers.line_by_line(large, bench.scratch())))
    assert len(set(counts)) == 1, counts
    as_fast("The same", whole - fixed, "a process pool, line by line", baseline)


def readers(bench: Bench) -> None:
    copy, counts = corpus.small_window_copy(bench.monthly()), []
    tiny = corpus.small_window_copy(bench.monthly(TINY_MEGABYTES))
    ways: list[Callable[[Path], int]] = [
        partial(in_session, bench),
        lambda dumps: peers.duckdb_json(dumps, bench.scratch()),
        lambda dumps: peers.spark_json(bench.spark, dumps, bench.scratch()),
    ]
    for way in ways:
        way(tiny)
    floor, *times = bench.best(
        lambda: zstd_test(copy.iterdir()),
        *(work for way in ways for work in (lambda way=way: counts.append(way(copy)), partial(way, tiny))),
    )
    assert len(set(counts)) == 1, counts
    ours, duck, spark = (whole - fixed for whole, fixed in zip(times[::2], times[1::2], strict=True))
    work = "Both passes on a copy with a small window, in a running session, each less the tiny corpus"
    as_fast(work, ours, "DuckDB's `read_json`", duck)
    as_fast("The same", ours, "`spark.read.json`", spark)
    as_long("The same", ours, "`zstd -t` twice", 2 * floor)


def layouts(bench: Bench) -> None:
    source, tiny = bench.monthly(bench.megabytes // 10), bench.monthly(TINY_MEGABYTES)
    many = corpus.regrouped(source, "5000", lambda number, _: "large" if number % 2 else f"tiny{number // 2 % 5000}")
    few = corpus.regrouped(source, "3", lambda number, _: "large" if number % 2 else f"half{number // 2 % 2}")
    named = corpus.regrouped(source, "by-subreddit", lambda _, line: orjson.loads(line)["subreddit"])
    in_session(bench, tiny)
    times = bench.best(*(lambda dumps=dumps: in_session(bench, dumps) for dumps in (many, few, named, source)))
    size = f"{bench.megabytes // 10} MB"
    as_long(f"5,000 tiny files beside a large one, {size}, in a running session", times[0], "3 files", times[1])
    as_long(
        f"{corpus.SUBREDDITS} per-subreddit files, {size}, in a running session", times[2], "4 monthly files", times[3]
    )


def peak_memory(bench: Bench, dumps: Path) -> str:
    arguments = [PLURULE, "build", "--dumps", str(dumps), "--workspace", str(bench.scratch()), "--until", "comments"]
    peaks = {"driver's Python": 0, "JVM": 0, "task's Python": 0}
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                driver = psutil.Process(process.pid)
                for own in [driver, *driver.children(recursive=True)]:
                    role = "driver's Python" if own == driver else "JVM" if own.name() == "java" else "task's Python"
                    peaks[role] = max(peaks[role], own.memory_info().rss)
            time.sleep(0.1)
    assert process.returncode == 0
    return ", ".join(f"{role} {peak / 2**30:.2f} GiB" for role, peak in peaks.items())


def memory(bench: Bench) -> None:
    large, small = (peak_memory(bench, bench.monthly(size)) for size in (bench.megabytes, bench.megabytes // 10))
    row("Peak memory of both passes", large, f"a tenth of the size: {small}")


def wanted_ids(bench: Bench) -> None:
    dumps = [dump for dump in find_dumps([str(bench.monthly())])[0] if dump.kind == "comments"]
    present = keys_of(corpus.base36(36**5 * 20 + number) for number in range(0, 20_000, 5))
    absent = np.random.default_rng(bench.seed).integers(2**62, 2**63, 5_000_000, np.uint64)

    def second_pass(keys: np.ndarray) -> None:
        with (job := bench.project().job()).writing():
            Scanner(job, "comments", {}).scan_for_ids(dumps, Wanted("link_id", keys), job.settings.scan)

    every = np.union1d(present, absent)
    in_session(bench, bench.monthly(TINY_MEGABYTES))
    many, few = bench.best(lambda: second_pass(every), lambda: second_pass(present))
    as_long("The second pass with 5 million wanted discussions", many, "4,000 of them", few)


def release_of(bench: Bench, dumps: Path, step: int) -> Path:
    """A workspace that wants every so-manyth comment of each month, and has no text."""
    rules, instances = numbered_rules([RuleEntry("Be civil"), RuleEntry("No spam")]), []
    options = ["Be civil", "No spam", NO_RULE]
    for path in sorted(dumps.glob("RC_*")):
        for record in (orjson.loads(line) for number, line in enumerate(corpus.reading(path)) if number % step == 0):
            name = record["id"]
            instances.append(
                Instance(
                    mod_comment_id=name,
                    split="test",
                    subreddit=record["subreddit"],
                    language="en",
                    subreddit_title="",
                    subreddit_description="",
                    rules=rules,
                    rule="Be civil",
                    rule_index=1,
                    rule_score=1.0,
                    submission_id=record["link_id"][3:],
                    common_ancestors=0,
                    violating_thread_ids=[name],
                    violating_options=options,
                    violating_answer="(a)",
                    compliant_thread_ids=[name],
                    compliant_options=options,
                    compliant_answer="(c)",
                )
            )
    with (job := PluRule(bench.scratch()).job()).writing():
        save_release(job, instances, time.monotonic(), {"release": {}})
    return Path(job.workspace.uri)


def hydrate(bench: Bench) -> None:
    large, tiny = bench.monthly(), bench.monthly(TINY_MEGABYTES)
    releases = {
        large: release_of(bench, large, bench.megabytes // 4),
        tiny: release_of(bench, tiny, TINY_MEGABYTES // 4),
    }

    def run(dumps: Path) -> None:
        plurule("hydrate", "--dumps", dumps, "--workspace", place := shutil.copytree(releases[dumps], bench.scratch()))
        assert Workspace(place).manifest.stages["comments"].notes["files"] == 4

    whole, fixed, floor = bench.best(lambda: run(large), lambda: run(tiny), lambda: zstd_test(large.iterdir()))
    as_long(
        f"Hydrating 2,900 instances, less the same from a tiny corpus ({fixed:.1f} s)",
        whole - fixed,
        "`zstd -t`",
        floor,
    )
