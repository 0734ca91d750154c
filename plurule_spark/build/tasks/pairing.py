"""Choosing the compliant thread for each violating one in a discussion."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from plurule_spark.schema.arrow import to_table


class ThreadPair(Struct):
    mod_comment_id: str
    violating_thread_ids: list[str] | None = None
    compliant_thread_ids: list[str] | None = None
    common_ancestors: int | None = None
    drop_reason: str | None = None


class Discussion:
    """The clean comments of one submission, numbered in the order that breaks ties between candidates."""

    def __init__(self, comments: pa.Table) -> None:
        comments = comments.append_column("points", pc.fill_null(comments["score"], 0))
        comments = comments.sort_by([("depth", "descending"), ("points", "ascending"), ("id", "ascending")])
        self.ids: list[str] = comments["id"].to_pylist()
        self.number = {name: number for number, name in enumerate(self.ids)}
        self.parent = [self.number.get(name, -1) for name in comments["parent_id"].to_pylist()]
        self.depth = comments["depth"].to_numpy()
        self.is_free = ~comments["has_moderator_reply"].to_numpy() & comments["takedown"].is_null().to_numpy()
        # Each comment gets a span that encloses the spans of all comments below it. What two threads
        # share then takes two binary searches, however deep they are. The last slot is the submission.
        size = [1] * (len(self.ids) + 1)
        for number, parent in enumerate(self.parent):
            size[parent] += size[number]
        start, next_free = [0] * len(size), [1] * len(size)
        for number, parent in reversed(list(enumerate(self.parent))):
            start[number] = next_free[parent]
            next_free[parent] += size[number]
            next_free[number] = start[number] + 1
        self.start = np.array(start)
        self.end = self.start + size

    def path(self, number: int) -> list[int]:
        """The thread from its top-level comment down to this one."""
        path = []
        while number >= 0:
            path.append(number)
            number = self.parent[number]
        return path[::-1]

    def pair(self, mod_comment_id: str, comment_id: str) -> ThreadPair:
        """Pair the thread that ends at `comment_id` with the best free candidate, which is then taken."""
        violating = self.path(self.number[comment_id])
        depth = len(violating) - 1
        eligible = self.is_free & (self.depth <= depth) & (self.depth >= (depth - 1 if depth >= 2 else depth))
        eligible[violating[-2:]] = False
        pair = ThreadPair(mod_comment_id, [self.ids[number] for number in violating])
        if not len(candidates := np.flatnonzero(eligible)):
            pair.drop_reason = "no_compliant_thread"
            return pair
        starts = self.start[candidates]
        shared = np.minimum(
            np.searchsorted(self.start[violating], starts, "right"), np.searchsorted(-self.end[violating], -starts)
        )
        chosen = candidates[shared.argmax()]
        self.is_free[chosen] = False
        pair.compliant_thread_ids = [self.ids[number] for number in self.path(chosen)]
        pair.common_ancestors = int(shared.max())
        return pair


def pair_discussion(replies: pa.Table, comments: pa.Table) -> pa.Table:
    """Pair the matched replies of one submission, the earliest first."""
    is_clean = comments["drop_reason"].is_null()
    discussion = Discussion(comments.filter(is_clean))
    unclean = comments.filter(pc.invert(is_clean))
    flaws = dict(zip(unclean["id"].to_pylist(), unclean["drop_reason"].to_pylist(), strict=True))
    pairs = [
        ThreadPair(reply["mod_comment_id"], drop_reason=flaws[reply["comment_id"]])
        if reply["comment_id"] in flaws
        else discussion.pair(reply["mod_comment_id"], reply["comment_id"])
        for reply in replies.sort_by([("created_utc", "ascending"), ("mod_comment_id", "ascending")]).to_pylist()
    ]
    return to_table(pairs, ThreadPair)
