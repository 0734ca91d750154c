import random
from collections import Counter
from itertools import product

import pyarrow as pa
import pytest

from plurule_spark.build.stages.threads import threads
from plurule_spark.build.tasks.pairing import pair_discussion
from plurule_spark.dataset.splits import assign_splits, target_sizes


def plain_pairs(comments, replies):
    """The rule as the docs state it, with no care for speed."""
    by_id = {row["id"]: row for row in comments}

    def path(name):
        return [*path(by_id[name]["parent_id"]), name] if name else []

    taken, found = set(), []
    for reply in sorted(replies, key=lambda row: (row["created_utc"], row["mod_comment_id"])):
        violating = path(reply["comment_id"])
        n = len(violating) - 1
        ranked = sorted(
            (-len(set(path(row["id"])) & set(violating)), -row["depth"], row["score"] or 0, row["id"])
            for row in comments
            if (row["depth"] == n or (row["depth"] == n - 1 and n >= 2))
            and row["id"] not in {*violating[-2:], *taken}
            and not row["has_moderator_reply"]
            and not row["takedown"]
        )
        taken |= {best[-1] for best in ranked[:1]}
        found.append((violating, path(ranked[0][-1]), -ranked[0][0]) if ranked else (violating, None, None))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_pairing_agrees_with_the_plain_rule(seed):
    rng, comments = random.Random(seed), []
    for number in rng.sample(range(1000), rng.randint(2, 60)):
        parent = rng.choice([None, *comments[-4:]])
        comments.append(
            {"id": f"c{number}", "parent_id": parent and parent["id"], "depth": parent["depth"] + 1 if parent else 0}
            | {"score": rng.choice([None, -1, 0, 1]) if comments else 0, "has_moderator_reply": rng.random() < 0.3}
            | {"drop_reason": None, "takedown": "removed" if rng.random() < 0.13 else None}
        )
    comments[0]["has_moderator_reply"] = True
    answered = [row["id"] for row in comments if row["has_moderator_reply"]]
    replies = [
        {"mod_comment_id": f"m{name}", "comment_id": name, "created_utc": rng.randint(0, 3)} for name in answered
    ]
    rng.shuffle(comments)
    pairs = pair_discussion(pa.Table.from_pylist(replies), pa.Table.from_pylist(comments)).to_pylist()
    found = [(row["violating_thread_ids"], row["compliant_thread_ids"], row["common_ancestors"]) for row in pairs]
    assert found == plain_pairs(comments, replies)


def test_trees_with_a_long_chain_an_orphan_and_a_cycle(job):
    parents = {f"c{depth}": f"c{depth - 1}" if depth else None for depth in range(300)}
    parents |= {"orphan": "lost", "below": "orphan", "x": "y", "y": "x", "z": "y", "self": "self"}
    comments = job.compute.spark.createDataFrame(
        [(name, "p1", parent, 1, False, False, None, None) for name, parent in parents.items()],
        "id string, submission_id string, parent_id string, score long, is_gone boolean, has_media boolean, "
        "distinguished string, takedown string",
    )
    matches = job.compute.spark.createDataFrame([("p1", None)], "submission_id string, drop_reason string")
    job.settings.threads.max_depth = 298
    rows = {row.id: row.drop_reason or row.depth for row in threads(job, comments, matches).collect()}
    assert rows == {
        **{f"c{depth}": depth for depth in range(299)},
        "c299": "thread_too_deep",
        **dict.fromkeys(["orphan", "below"], "ancestor_missing"),
        **dict.fromkeys(["x", "y", "z", "self"], "thread_cycle"),
    }
    assert job.notes["rounds"] == 10


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(1, (1, 0, 0)), (2, (1, 0, 1)), (3, (1, 1, 1)), (9, (1, 1, 7)), (25, (2, 2, 21)), (158, (16, 16, 126))],
)
def test_split_sizes(count, sizes):
    splits = Counter(assign_splits({f"p{number}": 1 for number in range(count)}, {}, 0.1, 0).values())
    assert (splits["test"], splits["val"], splits["train"]) == sizes


@pytest.mark.parametrize("seed", range(60))
def test_splits_come_as_near_to_the_table_as_whole_submissions_allow(seed):
    rng = random.Random(seed)
    sizes = {f"p{number}": rng.choice([1, 2, 2, 3, 5, 9]) for number in range(rng.randint(1, 7))}
    total = sum(sizes.values())
    test, val = target_sizes(total, 0.1)
    targets = {"test": test, "val": val, "train": total - test - val}

    def distance(splits):
        held = list(zip(splits, sizes.values(), strict=True))
        return sum(abs(sum(size for split, size in held if split == name) - targets[name]) for name in targets)

    chosen = list(assign_splits(sizes, {}, 0.1, seed).values())
    assert "test" in chosen
    assert distance(chosen) == min(distance(way) for way in product(targets, repeat=len(sizes)) if "test" in way)


@pytest.mark.parametrize("seed", range(30))
def test_a_submission_keeps_its_split_and_new_ones_fill_up_to_the_table(seed):
    rng, sizes, splits = random.Random(seed), {}, {}
    for _ in range(6):
        sizes |= {f"p{len(sizes) + number}": 1 for number in range(rng.randint(1, 30))}
        earlier, splits = splits, assign_splits(sizes, splits, 0.1, seed)
        assert earlier.items() <= splits.items()
    counts = Counter(splits.values())
    assert (counts["test"], counts["val"]) == target_sizes(len(sizes), 0.1)
