"""Which files are dumps, and what their names say about them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import say

Kind = Literal["comments", "submissions"]

PARQUET = r"(?:\.(?:jsonl?|ndjson|zstd?|snappy|gz|gzip))?\.(?:parquet|pq)"
ENDING = rf"(?:{PARQUET}|(?:\.(?:jsonl?|ndjson))?\.(?:zst|bz2|xz|gz)|\.(?:jsonl?|ndjson))"
MONTHLY = re.compile(rf"R(?P<kind>[CS])_(?:v2_)?(?P<month>\d{{4}}-(?:0[1-9]|1[0-2]))(?:[-_ ][^.]*)?{ENDING}?", re.I)
# A browser saves a second download as `name (1).jsonl`.
BY_SUBREDDIT = re.compile(rf"(?:(?P<name>.+)_)?(?P<kind>comments|submissions|posts)(?: ?\(\d+\))?{ENDING}?", re.I)
UNFINISHED_MARKER = "fetch-dumps.unfinished"
MIRROR = re.compile(r"/(?P<kind>comments|submissions)/(?P<year>\d{4})/(?P<month>0[1-9]|1[0-2])/[^/]+$")
NAMING = "Name dumps like RC_2021-03.zst, RS_2021-03.parquet, NAME_comments.zst or NAME_submissions.jsonl."


class Dump(NamedTuple):
    """A dump file, with the kind of record and the month or subreddit that its name gives."""

    file: files.File
    kind: Kind
    source: int  # marks this file's rows in a table
    month: str | None = None
    subreddit: str | None = None

    @property
    def is_parquet(self) -> bool:
        return is_parquet(self.file)

    def can_hold(self, subreddits: Collection[str]) -> bool:
        """Whether the file's name allows records of any of these subreddits.

        `x_2021_comments.zst` counts as the file of r/x too, and `all_comments.zst` can hold any subreddit.
        """
        name = self.subreddit
        # The download tool writes r_NAME, and a subreddit's own name can start with r_ too.
        forms = {name, name.removeprefix("r_")} if name else set()
        forms |= {re.sub(r"[-_][\d_-]+$", "", form) for form in forms}
        return name in (None, "all", "reddit") or any(form in subreddits for form in forms)


def is_parquet(file: files.File) -> bool:
    return file.name.lower().endswith((".parquet", ".pq"))


def source_of(file: files.File) -> int:
    """A 63-bit id for a file, from its URI, size and modification stamp."""
    digest = hashlib.sha256(repr(tuple(file)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def recognise(file: files.File) -> Dump | None:
    """The dump that a file's name describes, or None. A Parquet file may be a part of a folder that has the name."""
    if (dump := named_dump(file, file.name)) or not is_parquet(file):
        return dump
    if named := MIRROR.search(file.uri):
        kind: Kind = "comments" if named["kind"] == "comments" else "submissions"
        return Dump(file, kind, source_of(file), month=f"{named['year']}-{named['month']}")
    folders = [name for name in file.uri.split("/")[:-1] if "=" not in name]  # KEY=VALUE is a partition
    return named_dump(file, folders[-1])


def named_dump(file: files.File, name: str) -> Dump | None:
    """The file as the dump that `name` describes, or None if that is not a dump's name."""
    if named := MONTHLY.fullmatch(name):
        kind: Kind = "comments" if named["kind"].upper() == "C" else "submissions"
        return Dump(file, kind, source_of(file), month=named["month"])
    if named := BY_SUBREDDIT.fullmatch(name):
        kind = "comments" if named["kind"].lower() == "comments" else "submissions"
        return Dump(file, kind, source_of(file), subreddit=named["name"] and named["name"].lower())
    return None


def find_dumps(places: Sequence[str], may_be_none: bool = False) -> tuple[list[Dump], list[files.File]]:
    """Find the dumps under these paths. Also return the data files there that are not named like dumps."""
    given = set(map(files.absolute, places))
    dumps, unrecognised = [], []
    listed = files.list_files(places)
    # A Delta table also holds files whose rows were deleted.
    tables = tuple({file.uri.partition("/_delta_log/")[0] + "/" for file in listed if "/_delta_log/" in file.uri})
    for file in listed:
        if file.uri.startswith(tables):
            continue
        if is_parquet(file) and "/_temporary/" in file.uri:
            raise UserError(f"{file.uri} is part of a conversion that did not finish. Convert that dump again.")
        if file.name == UNFINISHED_MARKER:
            raise UserError(
                f"The download into {file.uri.rpartition('/')[0]} is unfinished. Repeat its fetch-dumps command, "
                f"or delete {file.name} to do without the subreddits that it lists."
            )
        if file.name.endswith(".zst_blocks"):
            raise UserError(f"{file.uri} is a .zst_blocks container, which is not read. Use the .zst release.")
        if dump := recognise(file):
            dumps.append(dump)
        elif file.uri in given:
            raise UserError(f"Cannot tell whether {file.uri} holds comments or submissions. {NAMING}")
        elif re.search(rf"{ENDING}$|^R[CS]_|_(comments|submissions|posts)\.", file.name, re.I):
            unrecognised.append(file)
    if not dumps and not may_be_none:
        raise UserError(f"No dump found in {', '.join(places)}. {NAMING}")
    for kind in ("comments", "submissions"):
        if missing := missing_parts(dumps, kind):
            say(f"Missing from the monthly {kind}: {', '.join(missing)}")
    return dumps, unrecognised


def missing_parts(dumps: Sequence[Dump], kind: str) -> list[str]:
    """The runs of months that monthly Parquet lacks between its first and last, and the mirror's skipped shards."""
    own = [dump for dump in dumps if dump.kind == kind and dump.month]
    if not any(dump.is_parquet for dump in own):
        return []
    every = [np.datetime64(dump.month) for dump in dumps if dump.month]
    absent = np.setdiff1d(
        np.arange(min(every), max(every) + np.timedelta64(1, "M")), np.array([dump.month for dump in own], "M8[M]")
    )
    runs = np.split(absent, np.flatnonzero(np.diff(absent).astype(int) > 1) + 1)
    missing = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs if len(run)]
    shards = defaultdict(set)
    for dump in own:
        if numbered := re.fullmatch(r"(\d{3})\.parquet", dump.file.name):
            shards[dump.month].add(int(numbered[1]))
    return missing + [f"part of {month}" for month, numbers in shards.items() if max(numbers) >= len(numbers)]


def of_subreddits(dumps: Sequence[Dump], only: Collection[str]) -> list[Dump]:
    """Keep the dumps that can hold the subreddits in `only`, or all if it is empty. Report the others."""
    kept = [dump for dump in dumps if not only or dump.can_hold(only)]
    if skipped := sorted(set(dumps) - set(kept)):
        say(f"Not read, as it is named after another subreddit: {skipped[0].file.uri} ({len(skipped):,} such file(s))")
    return kept
