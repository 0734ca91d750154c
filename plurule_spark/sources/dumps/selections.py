"""Which records a scan keeps, and how many unreadable ones it allows, in JSON and Parquet alike."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from stringzilla import Str

from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.extents import IdRanges
from plurule_spark.sources.dumps.records import CommentLine
from plurule_spark.sources.dumps.search import IdSearch, ends_of, key_column, key_of
from plurule_spark.sources.reddit.text import is_gone, is_team_account


class Selection(Protocol):
    """Decides which lines a scan keeps: a quick search proposes some, then `drop_reason` checks each of those.

    The search is `find` in the bytes of JSON, and `mask` in the Parquet column named `column`.
    """

    column: str

    def mask(self, values: pa.Array) -> NDArray[np.bool_]:
        """Which of the column's values may be those of a wanted row."""

    def may_lie_between(self, least: bytes, greatest: bytes) -> bool:
        """Whether a row group whose values have these bounds can hold a wanted row."""

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int] | None:
        """An offset inside each line that may be wanted, or None to have every line parsed."""

    def drop_reason(self, line: Any, was_found: bool) -> str | None:
        """None to keep a parsed line, a reason to drop and count it, or "" to drop it uncounted.

        `was_found` says whether `find` matched the line, as opposed to its whole block being parsed.
        """


class ModeratorReplies:
    """Selects human moderators' replies to comments, in these subreddits or, if none is given, in all.

    With `team_notices`, a NAME-ModTeam account is no bot, whatever `bot_names` says.
    """

    column = "distinguished"

    def __init__(self, bot_names: Collection[str], subreddits: Collection[str], team_notices: bool = True) -> None:
        self.bot = re.compile("|".join(re.escape(name.lower()) for name in bot_names) or "(?!)")
        self.subreddits = frozenset(subreddits)
        self.team_notices = team_notices

    def mask(self, values: pa.Array) -> NDArray[np.bool_]:
        return np.asarray(pc.equal(values, "moderator").fill_null(False))

    def may_lie_between(self, least: bytes, greatest: bytes) -> bool:
        return least <= b"moderator" <= greatest

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int]:
        # The value alone, because some dumps have a space after each colon.
        return list(ends_of(b'"moderator"', text).tolist())

    def drop_reason(self, line: CommentLine, was_found: bool) -> str | None:
        if line.distinguished != "moderator":
            return ""
        if self.subreddits and line.subreddit.lower() not in self.subreddits:
            return "other_subreddit"
        if line.parent() is None:
            return "not_a_reply"
        return self.author_reason(line.author)

    def author_reason(self, author: str | None) -> str | None:
        """Why a reply by this author is dropped, if it is."""
        if not author or is_gone(author):
            return "author_gone"
        if self.team_notices and is_team_account(author):
            return None
        return "bot" if self.bot.search(author.lower()) else None

    def without_sure_drops(
        self,
        positions: NDArray[np.int64],
        texts: Callable[[str, NDArray[np.int64]], pa.Array],
        counts: Counter[str],
    ) -> NDArray[np.int64]:
        """Count and leave out the Parquet rows for which `drop_reason` is plain from a few short columns.

        That is nearly all of them. `texts` gives a column's values at some positions.
        """
        if self.subreddits:
            is_other = passing(texts("subreddit", positions), lambda name: name.lower() not in self.subreddits)
            counts += Counter(other_subreddit=int(is_other.sum()))
            positions = positions[~is_other]
        parents = texts("parent_id", positions)
        is_top_level = starts_with(parents, "t3_")
        is_bot = passing(texts("author", positions), lambda author: self.author_reason(author) == "bot")
        is_bot &= starts_with(parents, "t1_")
        counts += Counter(not_a_reply=int(is_top_level.sum()), bot=int(is_bot.sum()))
        return positions[~(is_top_level | is_bot)]


def starts_with(texts: pa.Array, prefix: str) -> NDArray[np.bool_]:
    return np.asarray(pc.starts_with(texts, prefix).fill_null(False))


def passing(texts: pa.Array, test: Callable[[str], bool]) -> NDArray[np.bool_]:
    """A mask of the texts that pass a test, which runs once for each distinct one."""
    passed = list(filter(test, texts.unique().drop_null().to_pylist()))
    return np.asarray(pc.is_in(texts, pa.array(passed, pa.string())))


class WantedIds:
    """Selects the lines that an `IdSearch` matches, and notes in `seen` the range of all the ids that it was shown."""

    def __init__(self, search: IdSearch) -> None:
        self.search, self.column = search, search.field
        self.seen = IdRanges()
        # An `id` can also belong to an award or a crosspost's parent. `link_id` is never nested.
        self.can_be_nested = search.field != "link_id"

    def mask(self, values: pa.Array) -> NDArray[np.bool_]:
        self.seen.add(keys := key_column(values))
        return self.search.holds(keys)

    def may_lie_between(self, least: bytes, greatest: bytes) -> bool:
        if self.column == "link_id":
            if not least.startswith(b"t3_") or not greatest.startswith(b"t3_"):
                return True
            least, greatest = least[3:], greatest[3:]
        if self.search.may_lie_between(least, greatest):
            return True
        self.seen.add_between(least, greatest)
        return False

    def find(self, buffer: bytearray, text: Str, lines: int) -> list[int] | None:
        offsets, keys = self.search.find(buffer, text)
        self.seen.add(keys)
        return offsets if len(keys) >= lines else None

    def drop_reason(self, line: Any, was_found: bool) -> str | None:
        if was_found and not self.can_be_nested:
            return None
        name = getattr(line, self.search.field).removeprefix("t3_")
        if not was_found:
            self.seen.add(np.array([key_of(name)]))
        return None if name in self.search else ""


def is_too_unreadable(counts: Mapping[str, int], limits: Scan) -> bool:
    """Whether a file's share of unreadable lines is over `scan.max_unreadable_share`."""
    bad, total, share = counts.get("unreadable", 0), counts.get("lines", 0), limits.max_unreadable_share
    # One stray line in a tiny file should not stop a scan of 80,000 files.
    return bad > share * total and (bad > 1 or bad == total or not share)
