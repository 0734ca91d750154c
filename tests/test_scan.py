"""Scans into Delta, with real Spark."""

import json
import os

import pytest

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError, plain_cause
from tests.helpers import comment, reply, write_dump


def bodies(project, table):
    return sorted((row["id"], row["body"]) for row in project.workspace.select(table, ["id", "body"]))


def test_overlapping_added_and_removed_files(spark, tmp_path):
    project, dumps = PluRule(tmp_path / "w", spark=spark), tmp_path / "dumps"
    old = [comment("c1", body="[removed]"), reply("m1", "c1", body="stop"), comment("c2", post="p2", body="old")]
    write_dump(dumps / "RC_2020-01.zst", old)
    better = write_dump(dumps / "Garden_comments.xz", [comment("c1", body="rude"), old[1], old[1]])
    project.build(dumps, until="comments")
    assert bodies(project, "comments") == [("c1", "rude"), ("m1", "stop")]
    assert bodies(project, "mod_replies") == [("m1", "stop")]
    assert project.workspace.manifest.stages["comments"].dropped == {"duplicate": 3, "not_needed": 1}

    write_dump(dumps / "RC_2020-02.zst", [reply("m2", "c2", post="p2", body="late")])
    project.build(dumps, until="comments")
    assert project.workspace.manifest.stages["mod_replies"].notes["files_read"] == 1
    assert bodies(project, "comments") == [("c1", "rude"), ("c2", "old"), ("m1", "stop"), ("m2", "late")]

    better.unlink()
    project.build(dumps, until="comments")
    assert bodies(project, "comments") == [("c1", "[removed]"), ("c2", "old"), ("m1", "stop"), ("m2", "late")]


def test_a_cut_off_dump_commits_nothing_and_finished_groups_stay(spark, tmp_path):
    project, dumps = PluRule(tmp_path / "w", settings={"scan.group_mb": 0}, spark=spark), tmp_path / "dumps"
    slots = project.job().slots
    for number in range(slots):
        write_dump(dumps / f"big{number}_comments.zst", [reply(f"m{number}", "c1", body=os.urandom(500).hex())])
    small = write_dump(dumps / "small_comments.zst", [reply("last", "c1")])
    whole = small.read_bytes()
    small.write_bytes(whole[:-1])
    with pytest.raises(Exception, match="cut off") as raised:
        project.build(dumps, until="mod_replies")
    assert plain_cause(raised.value).startswith(f"{small} is cut off or damaged")
    assert len(bodies(project, "mod_replies")) == slots
    assert "mod_replies" not in project.workspace.manifest.stages

    small.write_bytes(whole)
    project.settings.scan.max_unreadable_share = 0.5  # a looser limit is no reason to read a file again
    project.build(dumps, until="mod_replies")
    record = project.workspace.manifest.stages["mod_replies"]
    assert (record.kept, record.notes["files_read"]) == (slots + 1, 1)


def test_no_rules_and_no_instance_each_end_with_their_cause(spark, tmp_path):
    project, dumps, rules = PluRule(tmp_path / "w", spark=spark), tmp_path / "dumps", tmp_path / "rules.jsonl"
    write_dump(dumps / "RC_2020-01.zst", [comment("c1"), reply("m1", "c1")])
    with pytest.raises(UserError, match="No dump of submissions"):
        project.build(dumps, write_dump(rules, [{"subreddit": "elsewhere", "rules": []}]))
    write_dump(dumps / "RS_2020-01.jsonl", [])
    with pytest.raises(UserError, match=r"No rules were found for any scanned subreddit \(garden\)"):
        project.build(dumps, rules)
    rules.write_text(json.dumps({"subreddit": "garden", "rules": [{"short_name": "a"}, {"short_name": "b"}]}))
    with pytest.raises(UserError, match=r"No instance is left.*adult_unknown 1.*allow_unknown_adult"):
        project.build(dumps, rules)
