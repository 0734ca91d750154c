"""Scans into Delta, with real Spark."""

import json
import shutil
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest

from plurule_spark import files
from plurule_spark.api import PluRule
from plurule_spark.errors import UserError, plain_cause
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.scan import Scanner
from plurule_spark.sources.dumps.scan_tasks import LEAST_TASK_BYTES, scanned_schema
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.storage import delta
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


def test_a_cut_off_dump_commits_nothing_and_finished_files_are_not_read_again(spark, tmp_path):
    project, dumps = PluRule(tmp_path / "w", spark=spark), tmp_path / "dumps"
    slots, padding = project.job().compute.slots, comment("c1", body="x" * LEAST_TASK_BYTES)
    for number in range(slots):
        write_dump(dumps / f"big{number}_comments.jsonl", [reply(f"m{number}", "c1"), padding])
    small = write_dump(dumps / "small_comments.zst", [reply("last", "c1")])
    whole = small.read_bytes()
    small.write_bytes(whole[:-1])
    with pytest.raises(Exception, match="cut off") as raised:
        project.build(dumps, until="mod_replies")
    assert plain_cause(raised.value).startswith(f"{small} is cut off or damaged")
    assert not bodies(project, "mod_replies") and "mod_replies" not in project.workspace.manifest.stages

    small.write_bytes(whole)
    project.settings.scan.max_unreadable_share = 0.5  # a looser limit is no reason to read a file again
    project.build(dumps, until="mod_replies")
    record = project.workspace.manifest.stages["mod_replies"]
    # The small file began when a core came free, so a large one had finished by then.
    assert record.kept == slots + 1 and record.notes["files_read"] <= slots


def test_a_new_month_adds_to_old_files_through_a_crash_and_a_repeat_rewrites_only_its_parts(job, tmp_path, monkeypatch):
    def scan(*posts):
        dumps, notes = find_dumps([str(tmp_path / "dumps")])[0], {}
        counts = Scanner(job, "comments", notes).scan_for_ids(dumps, Wanted.of("link_id", posts), job.settings.scan)
        return notes["files_read"], counts[None], counts["duplicate"], counts["not_needed"]

    def parts():
        return set(delta.open_table(job.workspace.table_uri("comments")).file_uris())

    def add_and_crash(uri, added):
        add_parts(uri, added)
        raise KeyboardInterrupt

    write_dump(tmp_path / "dumps/RC_2020-01.zst", [comment("c1", post="p1")])
    assert scan("p1") == (1, 1, 0, 0)
    january, add_parts = parts(), delta.add_parts
    write_dump(tmp_path / "dumps/RC_2020-02.zst", [comment("c2", post="p2"), comment("c3", post="p3")])
    assert scan("p1", "p2") == (1, 2, 0, 1)

    write_dump(tmp_path / "dumps/RC_2020-03.zst", [comment("c4", post="p3"), comment("c2", post="p2")])
    for crash in (Mock(side_effect=KeyboardInterrupt), add_and_crash):  # just before the commit, and just after it
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(delta, "add_parts", crash)
            scan("p1", "p2", "p3")
    assert scan("p1", "p2", "p3") == (0, 4, 1, 0)
    assert sorted(job.workspace.arrow("comments", ["id"])["id"].to_pylist()) == ["c1", "c2", "c3", "c4"]
    assert january < parts()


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


def state(project):
    workspace = project.workspace
    manifest, tables = workspace.manifest, [bodies(project, table) for table in ("mod_replies", "comments")]
    return str(project.status()), manifest.dumps, manifest.subreddits, manifest.settings, tables


def test_a_takedown_on_any_copy_holds_and_withdrawn_text_is_stored_nowhere(spark, tmp_path):
    project, dumps = PluRule(tmp_path / "w", spark=spark), tmp_path / "dumps"
    first = [comment("c1", body="rude"), comment("c2", body="regretted"), reply("m1", "c1", body="stop")]
    write_dump(dumps / "garden_comments.zst", first)
    removed = comment("c1", body="[removed]", _meta={"was_deleted_later": True, "removal_type": "removed"})
    write_dump(dumps / "RC_2024-01.zst", [removed, first[1] | {"_meta": {"was_deleted_later": True}}])
    project.build(dumps, until="comments")
    rows = project.workspace.select("comments", ["id", "body", "takedown", "has_meta"])
    assert sorted(tuple(row.values()) for row in rows) == [
        ("c1", "rude", "removed", True),
        ("c2", "[deleted]", "withdrawn", True),
        ("m1", "stop", None, None),
    ]
    assert not [path for path in tmp_path.glob("w/*/*.parquet") if "regretted" in str(pq.read_table(path).to_pylist())]


def test_a_mark_from_an_absent_file_is_never_lost(job, tmp_path):
    def scan(*posts):
        dumps, scanner = find_dumps([str(tmp_path / "dumps")])[0], Scanner(job, "comments", {})
        absent = scanner.ledger.files.keys() - {dump.source for dump in dumps}
        scanner.scan_for_ids(dumps, Wanted.of("link_id", posts), job.settings.scan, absent)
        rows = delta.read(delta.open_table(job.workspace.table_uri("comments")), ["id", "takedown"], None)
        return {row["id"]: row["takedown"] for row in rows.read_all().to_pylist()}

    removed = comment("c1", body="[removed]", _meta={"was_deleted_later": True, "removal_type": "removed"})
    marked = write_dump(tmp_path / "dumps/RC_2024-01.zst", [removed])
    write_dump(tmp_path / "dumps/garden_comments.zst", [comment("c1", body="rude"), comment("c2", post="p2")])
    write_dump(tmp_path / "dumps/RC_2024-02.zst", [comment("c3", post="p3")])
    scan("p1", "p2", "p3")
    marked.unlink()
    assert scan("p1", "p2") == {"c1": "removed", "c2": None}
    with pytest.raises(UserError, match=r"RC_2024-01\.zst must be read again"):
        scan("p1")


def test_clearing_history_spares_an_unfinished_scan_and_clears_an_abandoned_one(job):
    job.write_arrow("comments", scanned_schema("comments").empty_table())
    job.finish("comments", 0, {}, counts={})
    left = [f"{job.table('comments').parts_folder}/part-1.parquet", f"{job.staging('comments')}/parts/part-2.parquet"]
    for path in left:
        files.write_bytes(path, b"text")
    job.begin("comments")
    job.delete_history("comments")
    assert all(map(files.exists, left))
    job.finish("comments", 0, {}, counts={})
    job.delete_history("comments")
    assert not any(map(files.exists, left))


def test_a_refused_build_changes_nothing_and_absent_dumps_keep_their_rows(spark, tmp_path, capsys):
    dumps = tmp_path / "dumps"
    project = PluRule(dumps / "run[1] {a,b}*", settings={"seed": 7}, spark=spark)
    write_dump(dumps / "RC_2020-01.zst", [comment("c1"), reply("m1", "c1"), comment("c3", post="p3")])
    project.build(dumps, subreddits="garden", until="comments")
    before, bare = state(project), PluRule(project.place, spark=spark)
    write_dump(tmp_path / "other/RC_2020-02.jsonl", b'{"id": "cut')
    write_dump(tmp_path / "more/RC_2020-02.zst", [reply("m9", "c1")])
    write_dump(tmp_path / "more/RS_2020-02.jsonl", bytes(5000))
    for arguments, message in [
        ({"dumps": [dumps, tmp_path / "more"], "subreddits": "garden", "until": "submissions"}, "cut off"),
        ({"subreddits": "gardn"}, "no moderator's reply in gardn"),
        ({"dumps": tmp_path / "other"}, "cut off"),
    ]:
        with pytest.raises(Exception, match=message):
            PluRule(project.place, settings={"seed": 8}, spark=spark).build(**{"until": "comments"} | arguments)
        assert state(project) == before

    january = shutil.move(dumps / "RC_2020-01.zst", tmp_path)
    capsys.readouterr()
    bare.build(until="comments")
    assert "Nothing to do" in (said := capsys.readouterr().out) and "seed=7" in said
    with pytest.raises(UserError, match="RC_2020-01.zst must be read again"):
        bare.build(until="comments", force="comments")
    write_dump(dumps / "RC_2020-02.zst", [comment("c2", post="p2"), reply("m2", "c2", post="p2")])
    bare.build(until="comments", reset_settings=True)
    assert [name for name, _ in bodies(project, "comments")] == ["c1", "c2", "m1", "m2"]
    assert "were not searched" in str(project.status()) and project.workspace.manifest.settings["seed"] == 0
    shutil.move(january, dumps)
    bare.build(until="comments")
    assert "were not searched" not in str(project.status())


@pytest.mark.parametrize("folder", ["comments", "images", "media"])
def test_a_workspace_is_not_made_among_the_users_files(tmp_path, folder):
    theirs = write_dump(tmp_path / folder / "RC_2020-01.zst", [reply("m1", "c1")])
    with pytest.raises(UserError, match=f"{folder} holds RC_2020-01.zst, which plurule did not write"):
        PluRule(tmp_path).build(theirs, until="comments")
    assert [path.name for path in tmp_path.iterdir()] == [folder]
