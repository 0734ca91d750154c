import pytest

from plurule_spark.build.stages import verdicts
from plurule_spark.errors import UnansweredError
from plurule_spark.schema.build import PairImages
from tests.rows import pair, subreddit
from tests.servers import api_error, chat_reply, serving


def tables(texts):
    return {
        "pairs": [pair(name, text=text) for name, text in texts.items()],
        "images": [PairImages(name, "p1", []) for name in texts],
        "subreddits": [subreddit()],
    }


def test_a_paid_verifier_is_asked_each_distinct_question_once(run_stage, monkeypatch):
    texts = {"m1": "100% rude {rule}", "m2": "100% rude {rule}", "m3": "Good question", "m4": "Hmm"}
    replies = {"100% rude {rule}": chat_reply("(a)"), "Good question": chat_reply("(b)"), "Hmm": api_error(500, None)}

    def script(request):
        return replies[request.json["messages"][0]["content"].split("reply:\n")[1].splitlines()[0]]

    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        settings = {"verify.model": "openai/m", "openai.retries": 0}
        with pytest.raises(UnansweredError):
            run_stage(verdicts.STAGE, settings, **tables(texts))
        replies["Hmm"] = chat_reply("No idea")
        found = run_stage(verdicts.STAGE, settings, **tables(texts))
    assert len(server.seen) == 4
    reasons = {name: row.drop_reason for name, row in found.items()}
    assert reasons == {"m1": None, "m2": None, "m3": "not_a_violation", "m4": "no_verdict"}


def test_without_a_verifier_every_pair_that_has_its_images_is_kept(run_stage):
    given = tables({"m1": "", "m2": ""})
    given["images"][1].drop_reason = "image_gone"
    found = run_stage(verdicts.STAGE, {"verify.enabled": False}, **given)
    assert [(row.mod_comment_id, row.drop_reason) for row in found.values()] == [("m1", None)]


def test_no_verifier_can_discard_a_notice(run_stage, monkeypatch):
    given = tables({"notice": "Be kind.", "likely": "Stop it.", "unlikely": "Thanks."})
    for row, probability in zip(given["pairs"], (0.1, 0.7, 0.3), strict=True):
        row.is_notice, row.probability = row.mod_comment_id == "notice", probability

    def kept(settings):
        return {name for name, row in run_stage(verdicts.STAGE, settings, **given).items() if not row.drop_reason}

    assert kept({}) == {"notice", "likely"}
    with serving(lambda _: chat_reply("(b)")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert kept({"verify.model": "openai/m"}) == {"notice"}
    assert len(server.seen) == 2
