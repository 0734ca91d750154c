import random

import pyarrow as pa
import pytest

from plurule_spark.build.tasks.pairing import pair_discussions
from plurule_spark.schema.arrow import schema_of
from plurule_spark.schema.build import ThreadComment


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
            | {"submission_id": "p1", "drop_reason": None, "takedown": "removed" if rng.random() < 0.13 else None}
        )
    comments[0]["has_moderator_reply"] = True
    answered = [row["id"] for row in comments if row["has_moderator_reply"]]
    replies = [
        {"mod_comment_id": f"m{name}", "comment_id": name, "created_utc": rng.randint(0, 3)} for name in answered
    ]
    strangers = [
        row | {"id": f"x{row['id']}", "parent_id": None, "depth": 0, "submission_id": "p2"} for row in comments
    ]
    rows = rng.sample(comments + strangers, 2 * len(comments))
    pairs = pair_discussions(
        pa.Table.from_pylist(replies), pa.Table.from_pylist(rows, schema_of(ThreadComment))
    ).to_pylist()
    found = [(row["violating_thread_ids"], row["compliant_thread_ids"], row["common_ancestors"]) for row in pairs]
    assert found == plain_pairs(comments, replies)
