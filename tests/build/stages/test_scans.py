"""`mod_replies`, `comments`, `submissions` and `subreddits`: the stages that read files."""

import json

import pytest

from plurule_spark import files
from plurule_spark.build.sources import Sources
from plurule_spark.build.stages import comments, mod_replies, submissions, subreddits
from plurule_spark.errors import UserError
from plurule_spark.sources.dumps import scan
from plurule_spark.sources.dumps.find import find_dumps
from tests import rows
from tests.helpers import comment, reply, write_dump


def sources_in(job, folder):
    return Sources(job.workspace, find_dumps([str(folder)])[0])


def test_mod_replies_reads_a_file_again_only_when_forced_and_guards_a_large_scan(run_stage, job, tmp_path, monkeypatch):
    lines = [comment("c1"), reply("m1", "c1"), reply("m2", None), reply("m3", "c1", author="AutoModerator")]
    write_dump(tmp_path / "old/RC_2020-01.zst", lines)
    write_dump(tmp_path / "new/RC_2020-02.zst", [reply("m4", "c1")])
    old, new = sources_in(job, tmp_path / "old"), sources_in(job, tmp_path / "new")
    assert run_stage(mod_replies.STAGE, sources=old).keys() == {"m1"}
    assert run_stage.counts == {None: 1, "not_a_moderator": 1, "not_a_reply": 1, "bot": 1}
    run_stage(mod_replies.STAGE, sources=old)
    assert run_stage.notes["files_read"] == 0

    monkeypatch.setattr(scan, "LINES_WORTH_GUARDING", 3)
    with pytest.raises(UserError, match="not among --dumps, such as .*RC_2020-01.zst.*--force mod_replies"):
        run_stage(mod_replies.STAGE, sources=new)
    assert job.workspace.count_by("mod_replies", "id") == {"m1": 1}
    assert run_stage(mod_replies.STAGE, sources=new, force=True).keys() == {"m4"}


def test_mod_replies_scans_again_when_team_notices_are_switched(run_stage, job, tmp_path):
    write_dump(tmp_path / "RC_2024-01.zst", [reply("m1", "c1"), reply("m2", "c1", author="robotics-ModTeam")])
    sources = sources_in(job, tmp_path / "RC_2024-01.zst")
    assert run_stage(mod_replies.STAGE, {"candidates.team_notices": False}, sources).keys() == {"m1"}
    assert run_stage(mod_replies.STAGE, sources=sources).keys() == {"m1", "m2"}


def test_comments_and_submissions_are_those_of_the_answered_discussions(run_stage, job, tmp_path):
    write_dump(tmp_path / "dumps/RC_2020-01.zst", [comment("c1"), comment("c2", post="p2"), reply("m1", "c1")])
    write_dump(
        tmp_path / "dumps/RS_2020-01.zst", [{"id": name, "title": "t", "created_utc": 1} for name in ("p1", "p2")]
    )
    given = {"sources": sources_in(job, tmp_path / "dumps"), "mod_replies": [rows.reply("m1", "c1")]}
    assert run_stage(comments.STAGE, **given).keys() == {"c1", "m1"}
    assert run_stage(submissions.STAGE, **given).keys() == {"p1"}
    assert run_stage.counts == {None: 1, "not_needed": 1}


def test_subreddits(run_stage, job, tmp_path):
    two = [{"short_name": "a"}, {"short_name": "b"}]
    stated = {
        "garden": {"over18": False, "rules": two},
        "adult": {"over18": True, "rules": two},
        "adult_unknown": {"rules": two},
        "too_few_rules": {"over18": False, "rules": two[:1]},
        "private": {"reason": "private"},
    }
    (path := tmp_path / "rules.json").write_text(
        json.dumps([{"subreddit": name} | own for name, own in stated.items()])
    )
    replies = [rows.reply(f"m{name}", "c1", subreddit=name) for name in [*stated, "no_rules"]]
    found = run_stage(
        subreddits.STAGE, sources=Sources(job.workspace, rules=files.list_files([str(path)])), mod_replies=replies
    )
    assert found.pop("garden").drop_reason is None
    assert [row.drop_reason for row in found.values()] == list(found) and len(found) == 5
