"""`clusters` and `instances`."""

from plurule_spark.build.stages import clusters, instances
from plurule_spark.dataset.versions import split_notes
from plurule_spark.schema.build import Membership, PairImages, Verdict
from plurule_spark.schema.instance import NO_RULE
from tests.rows import comment, pair, reply, submission, subreddit


def test_clusters_has_each_verified_subreddit_and_rule_once(run_stage):
    run_stage(
        clusters.STAGE,
        pairs=[pair("m1"), pair("m2"), pair("m3", rule_index=2)],
        verdicts=[Verdict("m1"), Verdict("m2"), Verdict("m3", drop_reason="not_a_violation")],
        subreddits=[subreddit(), subreddit("unused")],
    )
    assert [(row.subreddit, row.rule, row.cluster) for row in run_stage.rows] == [
        ("garden", "Be kind", "Other"),
        ("garden", None, "Other"),
    ]


def tables(numbers):
    """One pair in a submission of its own for each number. Pair m0 cites a rule whose name is repeated."""
    names = [f"m{number}" for number in numbers]
    return {
        "pairs": [pair(name, f"p{name}", rule_index=2 if name == "m0" else 1) for name in names],
        "images": [PairImages(name, f"p{name}", []) for name in names],
        "verdicts": list(map(Verdict, names)),
        "clusters": [
            Membership("subreddit", "garden", None, "", 3, "Hobbies"),
            *(Membership("rule", "garden", rule, "", 4, "Manners") for rule in ("Be kind", "Twice")),
        ],
        "comments": [
            row for name in names for row in (reply(name, f"v{name}"), comment(f"v{name}"), comment(f"c{name}"))
        ],
        "submissions": [submission(f"p{name}") for name in names],
        "subreddits": [subreddit(rules=["Be kind", "Twice", "Twice"])],
    }


def test_instances_hold_their_text_and_keep_their_splits_until_forced(run_stage):
    def splits(numbers, **options):
        found = run_stage(instances.STAGE, **options, **tables(numbers))
        return {name: row.split for name, row in found.items() if row.split}

    first = splits(range(11))
    assert sorted(first.values()) == ["test", *["train"] * 8, "val"]
    assert run_stage.notes == split_notes(run_stage.rows)
    unusable, row = sorted(run_stage.rows, key=lambda row: row.mod_comment_id)[:2]
    assert (unusable.drop_reason, unusable.split) == ("rule_name_unusable", None)
    assert (row.violating_thread[0].body, row.compliant_thread[0].body) == ("text of vm1", "text of cm1")
    assert [row.options(side)[row.answer(side)] for side in ("violating", "compliant")] == ["Be kind", NO_RULE]
    assert (row.subreddit_cluster, row.rule_cluster_id, row.has_text) == ("Hobbies", 4, True)

    splits(range(20, 60))  # the first ones are away for one build
    grown = splits(range(60))
    assert first.items() <= grown.items()
    assert splits(range(60), force=True) != grown
