"""`hydrate` without dumps, against a scripted archive."""

import json
import os
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError
from plurule_spark.release.from_archive import ArchiveJournal
from plurule_spark.schema.instance import Instance
from plurule_spark.sources.archive.client import Archive
from tests.archive import ERROR_PAGE, TIMEOUT, ScriptedArchive, asking
from tests.helpers import PLURULE, plurule, read_zst, shared, write_dump


def instances(project):
    rows = sorted(project.workspace.rows("instances", Instance), key=lambda row: row.mod_comment_id)
    for row in rows:
        row.release_extras = None
    return rows


@pytest.fixture(scope="module")
def normvio(tmp_path_factory):
    """Real comments: their records, their instances, and a workspace that has those instances without text."""
    folder, comments, posts = tmp_path_factory.mktemp("normvio"), {}, {}
    for path in shared("normvio").glob("*.zst"):
        for community in json.loads(read_zst(path))["subreddits"]:
            posts |= {name: post["submission_object"] for name, post in community["submissions"].items()}
            for pair in community["thread_pairs"]:
                comments |= {row["id"]: row for row in (*pair["violating_thread"], *pair["compliant_thread"])}
    whole = PluRule(folder / "whole")
    whole.import_release(shared("normvio"))
    whole.export(folder / "release")
    PluRule(folder / "empty").import_release(folder / "release")
    return SimpleNamespace(
        comments=list(comments.values()), posts=list(posts.values()), instances=instances(whole), empty=folder / "empty"
    )


@pytest.fixture
def workspace(normvio, tmp_path):
    return shutil.copytree(normvio.empty, tmp_path / "w")


def asked(archive):
    return [name for _, _, query in archive.log for name in query["ids"].split(",")]


def test_one_split_and_then_the_rest_with_no_java_and_no_id_twice(normvio, workspace):
    with asking(archive := ScriptedArchive(normvio.comments, normvio.posts), workspace) as project:
        options = ["--workspace", workspace, "--set", f"archive.url={project.settings.archive.url}"]
        result = plurule("hydrate", "--split", "val", *options, env=os.environ | {"JAVA_HOME": "/nowhere"})
        assert result.returncode == 0, result.stderr
        assert {row.split for row in instances(project) if row.has_text or row.submission} == {"val"}
        project.hydrate()
        project.hydrate()
        with pytest.raises(UserError, match="no test split"):
            project.hydrate(split="test")
    assert instances(project) == normvio.instances
    found = [name for name in asked(archive) if name in archive.by_id["comments"]]
    assert len(found) == len(set(found))


def test_dumps_and_the_archive_each_fill_what_the_other_left(normvio, workspace, spark, tmp_path):
    third = len(normvio.comments) // 3
    write_dump(tmp_path / "dumps/all_comments.zst", normvio.comments[third : 2 * third])
    archive = ScriptedArchive(normvio.comments[:third], normvio.posts)
    with asking(archive, workspace) as project:
        project.hydrate()
        project.hydrate(tmp_path / "dumps")
        archive.by_id["comments"] |= {row["id"]: row for row in normvio.comments}
        archive.log.clear()
        project.hydrate()
    assert instances(project) == normvio.instances
    assert {row["id"] for row in normvio.comments[2 * third :]} <= set(asked(archive))


@pytest.mark.parametrize("reply", [ERROR_PAGE, (200, b"<html>"), (200, {"data": {}}), TIMEOUT])
def test_a_failure_is_not_taken_for_absent_comments(normvio, workspace, reply):
    archive = ScriptedArchive(normvio.comments, normvio.posts)
    archive.fault = lambda number, *_: number > 2 and reply
    with asking(archive, workspace) as project:
        with pytest.raises(UserError, match="What was fetched is saved"):
            project.hydrate()
        had = set(asked(archive)[:1000]) & archive.by_id["comments"].keys()
        # Large batches now time out.
        archive.fault, archive.log = lambda _, __, query: query["ids"].count(",") > 300 and TIMEOUT, []
        project.hydrate()
    assert instances(project) == normvio.instances and had and not had & set(asked(archive))


def test_stray_records_are_reported_and_another_split_loses_no_saved_reply(normvio, workspace, capsys):
    stray = sorted(row["id"] for row in normvio.comments)[:2]
    archive = ScriptedArchive(
        [{"id": row["id"], "created_utc": 1} if row["id"] in stray else row for row in normvio.comments], normvio.posts
    )
    with asking(archive, workspace) as project:
        with project.job().writing():
            train = [name for row in normvio.instances if row.split == "train" for name in row.violating_thread_ids]
            ArchiveJournal(project.workspace, "comments").fetch(Archive(project.settings.archive), train)
        project.hydrate(split="val")
        archive.log.clear()
        project.hydrate()
    assert set(train) & set(asked(archive)) <= set(stray)
    assert "2 record(s) from the archive could not be read" in capsys.readouterr().out


def test_it_resumes_after_a_kill(normvio, workspace):
    archive, stalled, killed = ScriptedArchive(normvio.comments, normvio.posts), threading.Event(), threading.Event()

    def stall(number, *_):
        if number == 3:
            stalled.set()
            killed.wait(30)

    archive.fault = stall
    with asking(archive, workspace) as project:
        url = f"archive.url={project.settings.archive.url}"
        with subprocess.Popen([PLURULE, "hydrate", "--workspace", workspace, "--set", url]) as run:
            assert stalled.wait(60)
            run.kill()
        killed.set()
        project.hydrate()
    assert instances(project) == normvio.instances and archive.log[3][2] == archive.log[2][2]


def test_withdrawn_text_is_stored_nowhere(normvio, workspace, spark, tmp_path):
    target = max((row.violating_thread[-1] for row in normvio.instances), key=lambda comment: len(comment.body))
    mark = {"_meta": {"was_deleted_later": True, "removal_type": "deleted"}}
    comments = [row | mark if row["id"] == target.id else row for row in normvio.comments]
    recent = [row | {"created_utc": 1_710_000_000} for row in normvio.comments if row["id"] == target.id]
    write_dump(tmp_path / "all_comments.zst", recent)
    with asking(ScriptedArchive(comments, normvio.posts), workspace) as project:
        project.hydrate(tmp_path / "all_comments.zst")  # a copy that was taken before the mark
        project.hydrate()
    assert not [
        path
        for path in workspace.glob("instances/*.parquet")
        if repr(target.body) in str(pq.read_table(path)["violating_thread"].to_pylist())
    ]
    (row,) = (row for row in instances(project) if row.violating_thread_ids[-1] == target.id)
    assert (row.has_text, row.violating_thread[-1].body) == (False, "[deleted]")
    assert not list(workspace.glob("_plurule/journal/archive/*/*"))


def test_the_release_takes_at_most_150_requests_and_a_dry_run_prints_a_few_lines(released, tmp_path, capsys):
    workspace = shutil.copytree(released.place, tmp_path / "w")
    with asking(archive := ScriptedArchive(), workspace) as project:
        capsys.readouterr()
        project.hydrate(dry_run=True)
        project.hydrate(tmp_path, dry_run=True)
        assert len((said := capsys.readouterr().out).splitlines()) <= 10 and archive.log == []
        project.hydrate(tmp_path, dry_run=True, full_list=True)
        assert len(capsys.readouterr().out.splitlines()) > 1700
        with pytest.raises(UserError, match="holds none of the release's records"):
            project.hydrate()
    assert f"{len(archive.log)} request(s)" in said and len(archive.log) <= 150
