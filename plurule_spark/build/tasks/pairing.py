"""Choosing the compliant thread for each violating one in a discussion."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark.schema.arrow import to_table


class ThreadPair(Struct):
    mod_comment_id: str
    violating_thread_ids: list[str] | None = None
    compliant_thread_ids: list[str] | None = None
    common_ancestors: int | None = None
    drop_reason: str | None = None


class Forest:
    """The clean comments of some discussions, numbered in the order that breaks ties between candidates.

    So the comments of one discussion and depth are a range of numbers, and those one level higher come next.
    """

    def __init__(self, comments: pa.Table) -> None:
        discussions = comments["submission_id"].combine_chunks().dictionary_encode().indices
        comments = comments.append_column("discussion", discussions)
        comments = comments.append_column("points", pc.fill_null(comments["score"], 0))
        order = [("discussion", "ascending"), ("depth", "descending"), ("points", "ascending"), ("id", "ascending")]
        comments = comments.sort_by(order)
        self.ids = comments["id"].combine_chunks()
        self.parent = self.numbers(comments["parent_id"])
        self.is_free = ~comments["has_moderator_reply"].to_numpy() & comments["takedown"].is_null().to_numpy()
        depth, discussion = comments["depth"].to_numpy(), comments["discussion"].to_numpy()
        starts_level = (np.diff(depth, prepend=-1) != 0) | (np.diff(discussion, prepend=-1) != 0)
        self.level = starts_level.cumsum() - 1
        self.level_start = np.append(np.flatnonzero(starts_level), len(depth))

    def numbers(self, ids: pa.ChunkedArray) -> NDArray[np.int32]:
        """The number of each id, or -1."""
        return np.asarray(pc.index_in(ids, self.ids).fill_null(-1))

    def path(self, number: int) -> list[int]:
        """The thread from its top-level comment down to this one."""
        path = []
        while number >= 0:
            path.append(number)
            number = self.parent.item(number)
        return path[::-1]

    def free(self, level: int) -> NDArray[np.intp]:
        start, end = self.level_start[level : level + 2]
        return start + self.is_free[start:end].nonzero()[0]

    def take_partner(self, violating: list[int]) -> tuple[int, int] | None:
        """Take the best free candidate. Returns its number, and how many comments the two threads share."""
        depth, level = len(violating) - 1, self.level.item(violating[-1])
        candidates = self.free(level)
        candidates = candidates[candidates != violating[-1]]
        # Each candidate's ancestor at the depth that is being compared.
        above = self.parent[candidates]
        for shared in range(depth, 0, -1):
            if len(found := candidates[above == violating[shared - 1]]):
                return self.take(found[0]), shared
            if shared == depth >= 2:  # no sibling is free, so the comments one level higher come in
                higher = self.free(level + 1)
                higher = higher[higher != violating[-2]]
                candidates, above = np.append(candidates, higher), np.append(above, higher)
            above = self.parent[above]
        return (self.take(candidates[0]), 0) if len(candidates) else None

    def take(self, number: np.intp) -> int:
        self.is_free[number] = False
        return int(number)

    def names(self, threads: list[list[int] | None]) -> list[list[str] | None]:
        numbered = pa.array(threads, pa.list_(pa.int32()))
        named = pa.ListArray.from_arrays(numbered.offsets, self.ids.take(numbered.values), mask=numbered.is_null())
        return list(named.to_pylist())


def pair_discussions(replies: pa.Table, comments: pa.Table) -> pa.Table:
    """Pair the matched replies of some whole discussions, the earliest first."""
    forest = Forest(comments.filter(comments["drop_reason"].is_null()))
    replies = replies.sort_by([("created_utc", "ascending"), ("mod_comment_id", "ascending")])
    unclean = comments.filter(comments["drop_reason"].is_valid())
    flaws = unclean["drop_reason"].take(pc.index_in(replies["comment_id"], unclean["id"].combine_chunks())).to_pylist()
    pairs, violating, compliant = [], [], []
    targets = forest.numbers(replies["comment_id"]).tolist()
    for mod_comment_id, target, flaw in zip(replies["mod_comment_id"].to_pylist(), targets, flaws, strict=True):
        thread = None if flaw else forest.path(target)
        partner = forest.take_partner(thread) if thread else None
        violating.append(thread)
        compliant.append(forest.path(partner[0]) if partner else None)
        if partner:
            pairs.append(ThreadPair(mod_comment_id, common_ancestors=partner[1]))
        else:
            pairs.append(ThreadPair(mod_comment_id, drop_reason=flaw or "no_compliant_thread"))
    for pair, *threads in zip(pairs, forest.names(violating), forest.names(compliant), strict=True):
        pair.violating_thread_ids, pair.compliant_thread_ids = threads
    return to_table(pairs, ThreadPair)
