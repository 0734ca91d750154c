"""Whole builds, with real Spark, GraphFrames and models."""

import json
import os
import random
import shutil
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
import psutil
import pytest

from benchmarks.labels import measure
from plurule_spark.api import PluRule
from plurule_spark.build.pipeline import STAGES, TABLES
from plurule_spark.demo.sample import load_sample
from plurule_spark.errors import UserError
from plurule_spark.schema.instance import NO_RULE, Instance
from tests.helpers import kept, plurule, read_zst, shared, write_dump

EVERY_REPLY = {"match.min_score": -1, "match.ambiguous_score": 1}


def test_every_reply_of_the_demo_ends_where_it_should(finished_demo):
    for name, fate in load_sample().fates.items():
        if fate == "other_subreddit":
            with pytest.raises(UserError, match="not the id of a human moderator's reply"):
                finished_demo.show(name)
        else:
            first_line = str(finished_demo.show(name)).splitlines()[0]
            assert first_line.startswith("Instance") if fate == "kept" else f": {fate}." in first_line, first_line


def test_the_demo_has_a_case_for_every_drop_reason(finished_demo):
    seen = {reason for stage in finished_demo.status(as_json=True)["stages"] for reason in stage["dropped"]}
    declared = {reason for stage in STAGES for reason in stage.reasons}
    # The demo downloads nothing, and never asks Reddit. It has no corrections, and its verifier always answers.
    refusals = {"private", "banned", "quarantined", "gated", "not_found", "failed_for_now"}
    of_parquet = {"takedowns_unknown", "comment_edits_unknown", "image_unnamed"}
    unseen = {reason.removeprefix("subreddit_") for reason in declared - seen}
    assert unseen == {"image_try_later", "rejected", "no_verdict", "discussion_too_old", *refusals, *of_parquet}
    assert seen <= declared


def test_instances_hold_their_text_and_right_answers(finished_demo):
    instances = [row for row in finished_demo.workspace.rows("instances", Instance) if row.split]
    assert {row.language for row in instances} == {"en", "fr", "es"}
    assert {row.subreddit for row in instances if row.split == "test"} == {row.subreddit for row in instances}
    assert len({(row.submission_id, row.split) for row in instances}) == len({row.submission_id for row in instances})
    for row in instances:
        assert row.options("violating")[row.violating_answer] == row.rule
        assert row.options("compliant")[row.compliant_answer] == NO_RULE
        assert row.has_text and row.mod_comment.parent_id == row.violating_thread[-1].id


def test_a_second_demo_build_and_the_readers_start_no_jvm(finished_demo):
    place, no_java = finished_demo.place, os.environ | {"JAVA_HOME": "/nowhere"}
    assert "Nothing to do" in plurule("build", "--workspace", place, env=no_java).stdout
    assert "comment_edited" in plurule("status", "--workspace", place, env=no_java).stdout
    planned = plurule("build", "--workspace", place, "--set", "match.min_lead=0.2", "--dry-run", env=no_java)
    assert "scores       up to date\nmatches      would run (changed: match.min_lead)" in planned.stdout


def test_the_command_on_small_data_builds_what_the_connector_does(finished_demo, tmp_path):
    """The demo's path has brackets, so there Delta's connector wrote every table, in a session of the usual kind."""
    sample, project = f"{finished_demo.place}/sample", PluRule(tmp_path / "w")
    (tmp_path / "w/_plurule").mkdir(parents=True)
    shutil.copytree(f"{finished_demo.place}/embeddings", tmp_path / "w/embeddings")
    built = plurule(
        *("build", "--conf", "demo", "--workspace", project.place, "--set", f"images.folder={sample}/images"),
        *("--dumps", f"{sample}/dumps", "--rules", f"{sample}/rules.jsonl"),
        *("--subreddits", ",".join(load_sample().subreddits)),
    )
    assert built.returncode == 0, built.stderr
    for table in [*TABLES, "splits"]:
        ours, theirs = (sorted(map(repr, own.workspace.select(table))) for own in (project, finished_demo))
        assert ours == theirs and ours, table


def test_local_spark_listens_on_loopback_only(spark):
    sockets = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # idle Python workers end at any moment
            sockets += child.net_connections() if child.status() != psutil.STATUS_ZOMBIE else []
    addresses = {own.laddr.ip.removeprefix("::ffff:") for own in sockets if own.status == psutil.CONN_LISTEN}
    assert addresses and addresses <= {"127.0.0.1", "::1"}


def test_real_comments_give_the_authors_pairs_in_any_layout(spark, tmp_path):
    dumps, rules = shared("real/ethfinance"), shared("real/ethfinance-rules.jsonl")
    expected = list(map(json.loads, shared("real/ethfinance-expected-pairs.jsonl").read_text().splitlines()))
    expected.sort(key=lambda pair: pair["mod_comment_id"])
    project = PluRule(tmp_path / "w", settings=EVERY_REPLY, spark=spark)
    project.build(dumps, rules, until="pairs")
    assert kept(project.workspace, "pairs", list(expected[0])) == expected

    before = project.workspace.manifest.stages
    paper = PluRule(tmp_path / "w", settings={"match.method": "paper"}, spark=spark)
    paper.build(dumps, rules, until="matches", reset_settings=True)
    after = paper.workspace.manifest.stages
    assert [table for table in before if before[table] != after[table]] == ["matches"]
    pooled = np.concatenate([row["scores"] for row in paper.workspace.select("scores")])
    assert (len(pooled), after["matches"].notes["min_score"]) == (227 * 6, np.percentile(pooled, 99.2))
    assert "outdated" in str(paper.status())

    lines, months = read_zst(dumps / "ethfinance_comments.zst").rstrip().split(b"\n"), defaultdict(list)
    random.Random(0).shuffle(lines)
    for line in lines:
        months[time.strftime("%Y-%m", time.gmtime(json.loads(line)["created_utc"]))].append(line)
    for month, own in months.items():
        write_dump(tmp_path / f"monthly/RC_{month}.zst", b"\n".join(own))
    spark.conf.set("spark.sql.shuffle.partitions", 7)
    spark.conf.set("spark.sql.adaptive.coalescePartitions.enabled", False)
    try:
        project.build([tmp_path / "monthly", dumps / "ethfinance_submissions.zst"], rules, until="pairs")
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", 4)
        spark.conf.unset("spark.sql.adaptive.coalescePartitions.enabled")
    assert kept(project.workspace, "pairs", list(expected[0])) == expected
    assert project.workspace.manifest.stages["scores"].notes["texts_embedded"] == 0


def test_the_default_labels_of_real_replies_are_precise(spark, tmp_path):
    found, violations = measure(PluRule(tmp_path / "w", spark=spark), shared("real"), tmp_path / "dumps")
    right = sum(count for (_, is_right), count in found.items() if is_right)
    assert right / found.total() >= 0.95 and right / violations >= 0.6
    assert found["meaning", True] >= 3 and not found["meaning", False]
