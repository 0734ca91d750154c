"""Which files are dumps, and what their names say about them."""

import hashlib
import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import say

Kind = Literal["comments", "submissions"]

ENDING = r"(?:(?:\.(?:jsonl?|ndjson))?\.(?:zst|bz2|xz|gz)|\.(?:jsonl?|ndjson))"
MONTHLY = re.compile(rf"R(?P<kind>[CS])_(?:v2_)?(?P<month>\d{{4}}-(?:0[1-9]|1[0-2]))(?:[-_ ][^.]*)?{ENDING}?", re.I)
# A browser saves a second download as `name (1).jsonl`.
BY_SUBREDDIT = re.compile(rf"(?:(?P<name>.+)_)?(?P<kind>comments|submissions|posts)(?: ?\(\d+\))?{ENDING}?", re.I)
UNFINISHED_MARKER = "fetch-dumps.unfinished"
NAMING = "Name dumps like RC_2021-03.zst, RS_2021-03.zst, NAME_comments.zst or NAME_submissions.jsonl."


class Dump(NamedTuple):
    """A dump file, with the kind of record and the month or subreddit that its name gives."""

    file: files.File
    kind: Kind
    source: int  # marks this file's rows in a table
    month: str | None = None
    subreddit: str | None = None

    def can_hold(self, subreddits: Collection[str]) -> bool:
        """Whether the file's name allows records of any of these subreddits.

        `x_2021_comments.zst` counts as the file of r/x too, and `all_comments.zst` can hold any subreddit.
        """
        name = self.subreddit
        # The download tool writes r_NAME, and a subreddit's own name can start with r_ too.
        forms = {name, name.removeprefix("r_")} if name else set()
        forms |= {re.sub(r"[-_][\d_-]+$", "", form) for form in forms}
        return name in (None, "all", "reddit") or any(form in subreddits for form in forms)


def source_of(file: files.File) -> int:
    """A 63-bit id for a file, from its URI, size and modification stamp."""
    digest = hashlib.sha256(repr(tuple(file)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def recognise(file: files.File) -> Dump | None:
    """The dump that a file's name describes, or None if it is not named like one."""
    if named := MONTHLY.fullmatch(file.name):
        kind: Kind = "comments" if named["kind"].upper() == "C" else "submissions"
        return Dump(file, kind, source_of(file), month=named["month"])
    if named := BY_SUBREDDIT.fullmatch(file.name):
        kind = "comments" if named["kind"].lower() == "comments" else "submissions"
        return Dump(file, kind, source_of(file), subreddit=named["name"] and named["name"].lower())
    return None


def find_dumps(places: Sequence[str], may_be_none: bool = False) -> tuple[list[Dump], list[files.File]]:
    """Find the dumps under these paths. Also return the data files there that are not named like dumps."""
    given = set(map(files.absolute, places))
    dumps, unrecognised = [], []
    for file in files.list_files(places):
        if file.name == UNFINISHED_MARKER:
            raise UserError(
                f"The download into {file.uri.rpartition('/')[0]} is unfinished. Repeat its fetch-dumps command."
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
    return dumps, unrecognised


def of_subreddits(dumps: Sequence[Dump], only: Collection[str]) -> list[Dump]:
    """Keep the dumps that can hold the subreddits in `only`, or all if it is empty. Report the others."""
    kept = [dump for dump in dumps if not only or dump.can_hold(only)]
    if skipped := sorted(set(dumps) - set(kept)):
        say(f"Not read, as it is named after another subreddit: {skipped[0].file.uri} ({len(skipped):,} such file(s))")
    return kept
