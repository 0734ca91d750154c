"""`clusters` and `instances`."""

from msgspec.structs import replace

from plurule_spark.build.stages import clusters, instances
from plurule_spark.dataset.versions import content_digest, split_notes
from plurule_spark.schema.build import Membership, PairImages, Verdict
from plurule_spark.schema.instance import NO_RULE, Instance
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


def test_instances_are_the_same_in_any_number_of_groups(run_stage, monkeypatch):
    given = tables(range(12))
    whole = run_stage(instances.STAGE, **given)
    monkeypatch.setattr(instances, "INSTANCES_PER_GROUP", 2)
    monkeypatch.setattr("plurule_spark.spark.joins.ROWS_TO_BROADCAST", 0)  # as in a large build
    assert run_stage(instances.STAGE, **given) == whole and len(run_stage.rows) == 12
    assert run_stage.notes == split_notes(run_stage.rows)


def changed(given, **fields_by_id):
    return given | {"comments": [replace(row, **fields_by_id.get(row.id, {})) for row in given["comments"]]}


def test_a_removed_comment_under_a_rule_about_personal_information_leaves_no_text(run_stage):
    secret = {"takedown": "removed", "has_meta": True, "body": "She lives at 4 Elm Road"}
    given = tables(range(4)) | {"subreddits": [subreddit(rules=["No doxxing", "Privacy", "Privacy", "Be kind"])]}
    given["clusters"] += [Membership("rule", "garden", rule, "", 5, "Safety") for rule in ("No doxxing", "Privacy")]
    given["pairs"][3].rule_index = 4
    given = changed(given, vm0=secret, vm1=secret, m1={"body": "> 4 Elm Road"}, vm3={"takedown": "removed"})
    found = run_stage(instances.STAGE, **given)
    assert {name for name, row in found.items() if row.drop_reason == "personal_information"} == {"m0", "m1"}
    assert "Elm" not in repr(found) and not found["m1"].has_text
    assert found["m2"].split and found["m3"].split
    assert content_digest(found["m2"]) == content_digest(
        replace(found["m2"], violating_thread=[replace(found["m2"].violating_thread[0], has_meta=True)])
    )

    allowed = run_stage(instances.STAGE, {"instances.drop_personal_information": False}, **given)["m1"]
    assert allowed.split and allowed.violating_thread[0].body == secret["body"]


def test_the_cap_is_filled_after_other_drops_and_keeps_what_the_last_build_kept(run_stage, job):
    settings = {"instances.max_per_rule": 3, "instances.drop_newer_rules": True}
    community = subreddit()
    community.rules[0].created_utc = 500
    too_old = {f"vm{number}": {"created_utc": 1} for number in range(1, 21)}

    def kept(numbers, force=False):
        given = changed(tables(numbers), **too_old) | {"subreddits": [community]}
        found = run_stage(instances.STAGE, settings, force=force, **given)
        return {name for name, row in found.items() if row.split}

    first = kept(range(1, 26))
    assert len(first) == 3 and run_stage.notes == split_notes(run_stage.rows)
    surplus = [row for row in run_stage.rows if row.drop_reason == "over_max_per_rule"]
    assert [(row.violating_thread, row.violation_utc) for row in surplus] == [([], 1000)] * 2

    job.write("instances", job.compute.frame(run_stage.rows, Instance))
    job.finish("instances", 0, {}, {"seed": 0, "instances.held_out_share": 0.1})
    assert kept(range(1, 90)) == first
    assert kept(range(1, 90), force=True) != first
