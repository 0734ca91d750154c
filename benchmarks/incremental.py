"""Adding a month to twelve, and how evenly a whole archive's files load a cluster."""

import heapq
import random
import shutil
from collections.abc import Sequence
from functools import partial

from benchmarks import corpus
from benchmarks.bench import TINY_MEGABYTES, Bench, as_fast, row, seconds
from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.files import File
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.scan_tasks import Reading, plan_tasks
from plurule_spark.storage.ledger import SCANNED_TABLES


def archive_sizes(seed: int, months: int = 200) -> list[int]:
    """Bytes of monthly comment dumps that grow unevenly, as Reddit's did, from 100 MB to some 40 GB."""
    rng = random.Random(seed)
    return [int((1e8 + 4e10 * (month / months) ** 2.5) * rng.uniform(0.8, 1.2)) for month in range(months)]


def simulated_ratio(sizes: Sequence[int], cores: int) -> float:
    """How long the scan's plan takes, as a multiple of the larger of the largest file and an even share."""
    dumps = [Dump(File(f"RC_{number}", size, ""), "comments", number) for number, size in enumerate(sizes)]
    busy_until = [0] * cores
    for task in plan_tasks([Reading(dump) for dump in dumps], config.load().scan):
        heapq.heapreplace(busy_until, busy_until[0] + sum(reading.dump.file.size for reading in task))
    return max(busy_until) / max(*sizes, sum(sizes) / cores)


def opened(project: PluRule) -> str:
    stages = project.workspace.manifest.stages
    return ", ".join(f"{table} {stages[table].notes['files_read']}" for table in SCANNED_TABLES)


def scanned_ids(project: PluRule) -> list[list[str]]:
    return [sorted(project.workspace.arrow(table, ["id"])["id"].to_pylist()) for table in SCANNED_TABLES]


def new_month(bench: Bench) -> None:
    ratio = simulated_ratio(archive_sizes(bench.seed), 64)
    row(
        "200 monthly files on 64 cores, simulated",
        "",
        "the largest file or an even share",
        f"{ratio:.2f} times as long",
    )

    dumps = sorted(
        corpus.with_late_replies(bench.monthly(bench.megabytes // 2, corpus.RECENT, 13), bench.seed).iterdir()
    )
    twelve = [path for path in dumps if not path.stem.endswith(f"{corpus.RECENT.year + 1}-01")]
    tiny = bench.monthly(TINY_MEGABYTES)
    bench.project().build(tiny, until="submissions")
    (base := bench.project()).build(twelve, until="submissions")
    added, fresh = PluRule(shutil.copytree(base.place, bench.scratch()), spark=bench.spark), bench.project()
    ours, baseline = (seconds(partial(project.build, dumps, until="submissions")) for project in (added, fresh))
    assert scanned_ids(added) == scanned_ids(fresh)
    as_fast(f"Scanning a 13th month, {bench.megabytes / 2000:g} GB in all", ours, "a fresh scan", baseline)
    row("Files that it opens", opened(added), opened(fresh), "")
