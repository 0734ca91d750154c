"""`candidates`, `scores` and `matches`."""

import pytest

from plurule_spark.build.stages import candidates, matches, scores
from plurule_spark.schema.build import Candidate, Scores
from plurule_spark.schema.digest import template_id
from tests.rows import comment, reply, submission, subreddit


def candidate(name, text="", answers=None, created_utc=0):
    return Candidate(name, "garden", "p1", answers or f"c{name}", created_utc, text, True, [], False)


def test_candidates(run_stage):
    targets = {
        "kept": {"takedown": "removed"},
        "comment_gone": {"is_gone": True},
        "comment_edited": {"is_edited": True},
        "comment_has_media": {"has_media": True},
        "comment_by_moderator": {"distinguished": "moderator"},
    }
    replies = [reply(name, f"c_{name}", body="Be **kind**") for name in [*targets, "comment_missing"]]
    replies += [
        reply("reply_withdrawn", "c_kept", takedown="withdrawn"),
        reply("after_cut_off", "c_kept", created_utc=86_400),
        reply("subreddit_adult", "c_kept", subreddit="late"),
        reply("submission_video", "c2", "p2"),
    ]
    found = run_stage(
        candidates.STAGE,
        {"candidates.before": "1970-01-02", "match.method": "paper"},
        mod_replies=replies,
        comments=[*(comment(f"c_{name}", **fields) for name, fields in targets.items()), comment("c2", post="p2")],
        submissions=[submission(), submission("p2", is_video=True)],
        subreddits=[subreddit(), subreddit("late", drop_reason="adult")],
    )
    assert [row.drop_reason or "kept" for row in found.values()] == list(found) and len(found) == len(replies)
    assert found["kept"].text == "Be kind"
    assert {name for name, row in found.items() if not row.in_sample} == {"reply_withdrawn", "subreddit_adult"}


def test_scores_come_from_a_real_model_that_embeds_each_text_once(run_stage):
    replies = [candidate("m1", "Be nice to others"), candidate("m2", "No ads here"), candidate("m3", "No ads here")]
    found = run_stage(scores.STAGE, {"match.method": "paper"}, candidates=replies, subreddits=[subreddit()])
    assert found["m1"].scores[0] > found["m1"].scores[1] and found["m2"].scores[0] < found["m2"].scores[1]
    assert (found["m2"].scores, run_stage.notes["texts_embedded"]) == (found["m3"].scores, 4)


def test_matches(run_stage):
    given = {"kept": [0.2, 0.8], "later_reply": [0.9, 0.1], "ambiguous": [0.71, 0.9], "below_threshold": [0.79, 0.1]}
    replies = [candidate(name, answers="c1", created_utc=second) for second, name in enumerate(given)]
    found = run_stage(
        matches.STAGE,
        {"match.min_score": 0.8, "match.ambiguous_score": 0.7},
        candidates=replies,
        subreddits=[subreddit()],
        scores=[Scores(name, "garden", own, True, True) for name, own in given.items()],
    )
    assert {name: row.drop_reason or "kept" for name, row in found.items()} == {name: name for name in given}
    assert (found["kept"].rule_index, found["kept"].score) == (2, 0.8)
    assert (found["kept"].runner_up_index, found["kept"].runner_up_score, found["kept"].evidence) == (1, 0.2, None)


@pytest.mark.parametrize("method", ["cited", "paper"])
def test_corrections_win_over_the_scores(run_stage, tmp_path, method):
    sheet, given = tmp_path / "review.csv", {"moved": [0.9, 0.1], "refused": [0.9, 0.1], "found": [0.0, 0.1]}
    rules = {"moved": "no advertising", "refused": "none", "found": "Be kind"}
    lines = [f"garden,{rule},yes,,{template_id(name)}" for name, rule in rules.items()]
    sheet.write_text("\n".join(["subreddit,rule,confirmed,found_rule,template_id", *lines]))
    found = run_stage(
        matches.STAGE,
        {"match.method": method, "match.corrections": str(sheet)},
        candidates=[candidate(name, name) for name in given],
        subreddits=[subreddit()],
        scores=[Scores(name, "garden", own, True, True, [], None, -9.0) for name, own in given.items()],
    )
    outcomes = {name: row.drop_reason or row.rule_index for name, row in found.items()}
    assert outcomes == {"moved": 2, "refused": "rejected", "found": 1}
    assert all(row.evidence == "correction" and row.is_notice for row in found.values())


def test_a_notice_is_one_template_whatever_the_posts_title(run_stage):
    titles = {"p1": "No advertising is allowed in my town", "p2": "Roses"}
    found = run_stage(
        candidates.STAGE,
        mod_replies=[
            reply(f"m{post}", f"c{post}", post, body=f'Removed from "{titles[post]}". Be kind') for post in titles
        ],
        comments=[comment(f"c{post}", post=post) for post in titles],
        submissions=[submission(post, title=title) for post, title in titles.items()],
        subreddits=[subreddit()],
    )
    assert {row.text for row in found.values()} == {"Removed from. Be kind"}
