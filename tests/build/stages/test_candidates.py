"""The team notices and the dates of `candidates`."""

import pytest

from plurule_spark.build.stages import candidates
from tests.rows import comment, reply, submission, subreddit


def reasons(run_stage, settings, replies, comments):
    tables = {"mod_replies": replies, "comments": comments, "submissions": [submission()], "subreddits": [subreddit()]}
    return {name: row.drop_reason for name, row in run_stage(candidates.STAGE, settings, **tables).items()}


@pytest.mark.parametrize(("team_notices", "reason"), [(True, "comment_not_removed"), (False, None)])
def test_a_team_notice_needs_a_removal_where_the_dump_would_show_one(run_stage, team_notices, reason):
    comments = [comment("old"), comment("up", has_meta=True), comment("removed", has_meta=True, takedown="removed")]
    replies = [reply(f"team_{row.id}", row.id, author="Garden-MODTeam") for row in comments]
    replies.append(reply("person_up", "up", author="modteam-fan"))
    assert reasons(run_stage, {"candidates.team_notices": team_notices}, replies, comments) == {
        "team_old": None,
        "team_up": reason,
        "team_removed": None,
        "person_up": None,
    }


def test_the_first_day_is_kept_and_the_cut_off_day_is_not(run_stage):
    times = {"early": 86_399, "first": 86_400, "last": 172_799, "late": 172_800}
    replies = [reply(name, "c1", created_utc=time) for name, time in times.items()]
    settings = {"candidates.after": "1970-01-02", "candidates.before": "1970-01-03"}
    found = reasons(run_stage, settings, replies, [comment("c1")])
    assert found == {"early": "before_start", "first": None, "last": None, "late": "after_cut_off"}


@pytest.mark.parametrize(("days", "reason"), [(2, "discussion_too_old"), (None, None)])
def test_a_reply_may_come_up_to_the_limit_after_its_post(run_stage, days, reason):
    limit = submission().created_utc + 2 * 86_400
    replies = [reply("last", "c1", created_utc=limit), reply("late", "c1", created_utc=limit + 1)]
    found = reasons(run_stage, {"candidates.max_discussion_days": days}, replies, [comment("c1")])
    assert found == {"last": None, "late": reason}
