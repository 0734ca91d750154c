"""Both comment passes over Parquet in the mirror's layout, beside DuckDB's on the same files."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

import duckdb

from benchmarks import corpus, peers
from benchmarks.bench import TINY_MEGABYTES, Bench, as_fast

MONTHS = 4
SHARD_ROWS = 500_000
TEXT_COLUMNS = "id author subreddit body link_id parent_id distinguished author_flair_text".split()
COLUMNS = dict.fromkeys(TEXT_COLUMNS, "string") | {"score": "bigint", "created_utc": "bigint"}


def write_month(folder: Path, seed: int, rows: int, month: int) -> None:
    """Write a month's comments as the mirror does: in shards, by DuckDB, with zstd."""
    lines = (line for kind, _, line in corpus.lines(seed, month, rows, corpus.OLD) if kind == "comments")
    target = folder / f"data/comments/2021/{month + 1:02}"
    target.mkdir(parents=True, exist_ok=True)
    text = target / "shard.jsonl"
    for shard in count():
        with text.open("w") as file:
            file.writelines(islice(lines, SHARD_ROWS))
        if not text.stat().st_size:
            break
        derived = "make_timestamp(created_utc * 1000000) AS created_at, length(body) AS body_length"
        duckdb.execute(
            "SET enable_progress_bar = false; "
            f"COPY (SELECT *, {derived} FROM read_json('{text}', columns = {COLUMNS})) "
            f"TO '{target}/{shard:03}.parquet' (COMPRESSION zstd)"
        )
    text.unlink()


def mirror(root: Path, seed: int, megabytes: int) -> Path:
    """A mirror of the comments that `corpus.monthly` gives for this seed and size."""

    def write(folder: Path) -> None:
        rows = megabytes * 10**6 // corpus.LINE_BYTES // MONTHS
        with ProcessPoolExecutor(MONTHS, get_context("spawn")) as pool:
            list(pool.map(partial(write_month, folder, seed, rows), range(MONTHS)))

    return corpus.made_once(root / f"mirror-{seed}-{megabytes}", write)


def parquet(bench: Bench) -> None:
    large, tiny = (mirror(bench.root, bench.seed, size) for size in (bench.megabytes, TINY_MEGABYTES))
    counts = []

    def ours(dumps: Path) -> int:
        (project := bench.project({"candidates.allow_unknown_edits": True})).build(dumps, until="comments")
        return project.workspace.manifest.stages["comments"].kept

    def duck(dumps: Path) -> int:
        files = f"read_parquet('{dumps}/data/comments/*/*/*.parquet')"
        return peers.duckdb_passes(f"(SELECT {', '.join(COLUMNS)} FROM {files})", bench.scratch())

    # The JVM is slow until it has compiled its hot code, which a real scan repays in its first seconds.
    assert ours(large) == duck(large)
    times = bench.best(
        *(work for way in (ours, duck) for work in (lambda way=way: counts.append(way(large)), partial(way, tiny)))
    )
    assert len(set(counts)) == 1, counts
    our_whole, our_fixed, duck_whole, duck_fixed = times
    rows = bench.megabytes / corpus.LINE_BYTES
    work = f"Both passes over {rows:.1f} million comments in Parquet, less a tiny corpus ({our_fixed:.1f} s)"
    as_fast(work, our_whole - our_fixed, f"DuckDB, less the same ({duck_fixed:.1f} s)", duck_whole - duck_fixed)
