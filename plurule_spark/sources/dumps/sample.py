"""`sample`: copying whole discussions from a large dump set into a small one. It needs no JVM."""

import multiprocessing
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from numpy.typing import NDArray
from stringzilla import Str

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say
from plurule_spark.settings import Scan, Settings
from plurule_spark.sources.dumps.find import ENDING, Dump, find_dumps, named_dump, of_subreddits
from plurule_spark.sources.dumps.parquet.file import REFUSED, WHY_REFUSED
from plurule_spark.sources.dumps.parquet.read import read_parquet
from plurule_spark.sources.dumps.read import read_json
from plurule_spark.sources.dumps.search import SCRAMBLE, IdSearch, Keys, key_of, keys_of
from plurule_spark.sources.dumps.selections import Selection, WantedIds
from plurule_spark.spark.session import local_cores

LOWER_CASE = np.uint64(0x2020202020202020)


class ShareOfDiscussions(IdSearch):
    """Matches a share of the discussions by a hash of their id, so that all files agree on which."""

    def __init__(self, share: float, seed: int) -> None:
        super().__init__("link_id", keys_of([]))
        self.share, self.seed = share, np.uint64(seed)

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        mixed = keys
        for _ in range(3):
            mixed = (mixed ^ (mixed >> np.uint64(31))) * SCRAMBLE + self.seed
        return mixed >> np.uint64(32) < self.share * 2**32

    def __contains__(self, name: str) -> bool:
        return bool(self.holds(np.array([key_of(name)]))[0])


class CaseInsensitiveSearch(IdSearch):
    """Matches names in any letter case. Its keys must have the `LOWER_CASE` bits set."""

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        return super().holds(keys | LOWER_CASE)


class Discussions:
    """Selects the comments of a share of the discussions, in these subreddits or, if none is given, in all."""

    def __init__(self, subreddits: Sequence[str], share: float, seed: int) -> None:
        self.subreddits, self.share = set(subreddits), ShareOfDiscussions(share, seed)
        by_name = CaseInsensitiveSearch("subreddit", np.unique(keys_of(subreddits) | LOWER_CASE))
        self.search = WantedIds(by_name if subreddits else self.share)
        self.column = self.search.column

    def mask(self, values: pa.Array) -> NDArray[np.bool_]:
        return self.search.mask(values)

    def may_lie_between(self, least: bytes, greatest: bytes) -> bool:
        return True  # neither a hash nor a name in any letter case has bounds

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int] | None:
        return self.search.find(buffer, text, lines)

    def drop_reason(self, line: Any, was_found: bool) -> str | None:
        if not self.subreddits:
            return self.search.drop_reason(line, was_found)
        is_sampled = self.share.share == 1 or line.link_id.removeprefix("t3_") in self.share
        return None if line.subreddit.lower() in self.subreddits and is_sampled else ""


def copy_lines(dump: Dump, selection: Selection, limits: Scan, target: Path) -> tuple[Counter[str], set[str]]:
    """Copy a dump's selected lines to `target`. Return the counts, and the ids of the copied discussions."""
    counts, discussions = Counter[str](), set[str]()
    target.parent.mkdir(parents=True, exist_ok=True)
    copy = copy_parquet if dump.is_parquet else copy_json
    for records in copy(dump, selection, limits, counts, target):
        discussions.update(record.submission_id for record in records if dump.kind == "comments")
    if not counts["kept"]:
        target.unlink(missing_ok=True)
    return counts, discussions


def copy_json(dump: Dump, selection: Selection, limits: Scan, counts: Counter[str], target: Path) -> Iterator[Any]:
    """Copy the selected lines unchanged, and yield their records."""
    lines: list[bytearray] = []
    with zstandard.ZstdCompressor(write_checksum=True).stream_writer(target.open("wb")) as stream:
        for records in read_json(dump, selection, limits, counts, kept_lines=lines):
            stream.write(b"".join(line + b"\n" for line in lines))
            lines.clear()
            yield records


def copy_parquet(dump: Dump, selection: Selection, limits: Scan, counts: Counter[str], target: Path) -> Iterator[Any]:
    """Copy the selected rows, and yield their records. The copy has the same columns, so it claims to know no more."""
    rows: list[pa.RecordBatch] = []
    writer = None
    with ExitStack() as stack:
        for records in read_parquet(dump, selection, limits, counts, kept_rows=rows):
            writer = writer or stack.enter_context(pq.ParquetWriter(target, rows[0].schema, compression="zstd"))
            writer.write_batch(rows.pop())
            yield records


def target_name(dump: Dump) -> str:
    """A dump's own name, as .zst or .parquet. A part of a folder goes into a folder that is named like a dump."""
    name = re.sub(f"(?i){ENDING}$", "", dump.file.name) + (".parquet" if dump.is_parquet else ".zst")
    if named_dump(dump.file, dump.file.name):
        return name
    if dump.month:
        return f"{'RC' if dump.kind == 'comments' else 'RS'}_{dump.month}/{name}"
    return f"{dump.subreddit or 'all'}_{dump.kind}/{name}"


def target_names(dumps: Sequence[Dump]) -> dict[Dump, str]:
    """The output name of each dump. Repeated names go into numbered folders."""
    seen, names = Counter[str](), {}
    for dump in dumps:
        name = target_name(dump)
        seen[name] += 1
        names[dump] = name if seen[name] == 1 else f"{seen[name]}/{name}"
    return names


def copy_discussions(dumps: Sequence[Dump], selection: Selection, settings: Settings, folder: Path) -> Counter[str]:
    """Copy the selected comments and then their submissions into `folder`, in parallel. Return the totals."""
    names, totals, discussions = target_names(dumps), Counter[str](), set[str]()
    # Not a fork: a notebook's process has threads.
    pool = ProcessPoolExecutor(local_cores(settings.spark), multiprocessing.get_context("spawn"))
    try:
        with bar("sample", sum(dump.file.size for dump in dumps), "B") as progress:
            for kind in ("comments", "submissions"):
                of_kind = sorted((dump for dump in dumps if dump.kind == kind), key=lambda dump: -dump.file.size)
                tasks = {
                    pool.submit(copy_lines, dump, selection, settings.scan, folder / names[dump]): dump
                    for dump in of_kind
                }
                for task in as_completed(tasks):
                    counts, found = task.result()
                    totals.update({kind: counts["kept"], "unreadable": counts["unreadable"], REFUSED: counts[REFUSED]})
                    discussions |= found
                    progress.update(tasks[task].file.size)
                if not discussions and totals[REFUSED]:
                    raise UserError(f"The sample would be empty. {WHY_REFUSED}")
                if not discussions:
                    raise UserError("The sample would be empty. Raise --share, or check --subreddits.")
                selection = WantedIds(IdSearch("id", keys_of(discussions)))
    finally:
        pool.shutdown(cancel_futures=True)
    return totals + Counter(discussions=len(discussions))


def sample(settings: Settings, places: Sequence[str], out: str, only: Sequence[str], share: float | None) -> None:
    """Write a sample of the dumps to the new folder `out`."""
    if (share is None and not only) or (share is not None and not 0 < share <= 1):
        raise UserError("Give --subreddits, or a --share above 0 and up to 1, or both.")
    if "://" in (out := files.absolute(out)) or files.names_in(out):
        raise UserError(f"--out must be a new or empty local folder, and {out} is not.")
    dumps = of_subreddits(find_dumps(places)[0], only)
    # Hidden until it is finished, since an interrupted sample would look complete.
    partial = Path(out, ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        totals = copy_discussions(dumps, Discussions(only, share or 1, settings.seed), settings, partial)
        for name in os.listdir(partial):
            os.rename(partial / name, Path(out, name))
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if refused := totals.pop(REFUSED, 0):
        say(f"{refused:,} records were left out. {WHY_REFUSED}")
    say(f"Wrote to {out}: " + ", ".join(f"{count:,} {what}" for what, count in totals.items()))
