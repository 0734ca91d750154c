"""`threads` and `pairs`."""

import random

from plurule_spark.build.stages import pairs, threads
from plurule_spark.schema.build import Match, ThreadComment
from tests.rows import comment, reply


def match(name, answers):
    return Match(name, "garden", "p1", answers, 0, "", 1, 0.9)


def test_threads_with_a_long_chain_an_orphan_a_cycle_and_a_removal(run_stage):
    parents = {f"c{depth}": f"c{depth - 1}" if depth else None for depth in range(30)}
    parents |= {"orphan": "lost", "below": "orphan", "x": "y", "y": "x", "z": "y", "self": "self", "under": "removed"}
    comments = [comment(name, parent) for name, parent in parents.items()]
    comments += [comment("removed", takedown="removed"), reply("m1", "c0"), comment("elsewhere", post="p2")]
    found = run_stage(threads.STAGE, {"threads.max_depth": 28}, comments=comments, matches=[match("m1", "c0")])
    assert {name: row.drop_reason or row.depth for name, row in found.items()} == {
        **{f"c{depth}": depth for depth in range(29)},
        "c29": "thread_too_deep",
        **dict.fromkeys(["orphan", "below"], "ancestor_missing"),
        **dict.fromkeys(["x", "y", "z", "self"], "thread_cycle"),
        "removed": 0,
        "under": "ancestor_removed",
        "m1": "comment_by_moderator",
    }
    assert [name for name, row in found.items() if row.has_moderator_reply] == ["c0"]
    assert run_stage.notes["rounds"] == 6  # each round doubles the reach


def test_random_forests_in_many_groups_get_the_depths_of_a_plain_walk(run_stage, monkeypatch):
    monkeypatch.setattr(threads, "COMMENTS_PER_GROUP", 60)
    rng, rows = random.Random(0), {}
    for number in range(300):
        post = f"p{rng.randrange(8)}"
        near = [name for name, row in rows.items() if row.submission_id == post][-3:]
        # A parent may also be lost, come later or lie in another discussion.
        parent = rng.choice([None, *near * 4, f"c{rng.randrange(330)}"])
        rows[f"c{number}"] = comment(f"c{number}", parent, post=post, is_gone=rng.random() < 0.03)

    def walk(row):
        if row.is_gone:
            return "comment_gone"
        for depth in range(len(rows)):
            if row.parent_id is None:
                return depth
            parent = rows.get(row.parent_id)
            if parent is None or parent.submission_id != row.submission_id:
                return "ancestor_missing"
            if parent.is_gone:
                return "ancestor_gone"
            row = parent
        return "thread_cycle"

    matches = [Match(f"m{number}", "garden", f"p{number}", "c0", 0, "", 1, 0.9) for number in range(8)]
    found = run_stage(threads.STAGE, comments=list(rows.values()), matches=matches)
    expected = {name: walk(row) for name, row in rows.items()}
    assert {name: row.drop_reason or row.depth for name, row in found.items()} == expected
    assert len(run_stage.rows) == len(rows) and {0, 6, "ancestor_missing", "ancestor_gone"} <= {*expected.values()}


def test_a_removed_comment_may_be_violating_and_never_compliant(run_stage):
    comments = [
        ThreadComment("rude", "p1", None, 0, 1, "removed", True),
        ThreadComment("rude_too", "p1", None, 0, 1, None, True),
        ThreadComment("silently_removed", "p1", None, 0, -5, "removed", False),
        ThreadComment("fine", "p1", None, 0, 9, None, False),
        ThreadComment("orphan", "p1", "lost", None, 1, None, True, "ancestor_missing"),
    ]
    found = run_stage(
        pairs.STAGE, matches=[match("m1", "rude"), match("m2", "rude_too"), match("m3", "orphan")], threads=comments
    )
    assert (found["m1"].violating_thread_ids, found["m1"].compliant_thread_ids) == (["rude"], ["fine"])
    assert (found["m2"].drop_reason, found["m3"].drop_reason) == ("no_compliant_thread", "ancestor_missing")
