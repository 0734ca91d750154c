"""`inspect eval` sends what `plurule eval` sends, and gives its score on the same replies."""

import json
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log

from plurule_spark.api import PluRule
from plurule_spark.evaluate.results import read_predictions
from tests.helpers import ROOT
from tests.servers import chat_reply, serving

FIRST_REPLIES = [
    chat_reply("It is rude.\nFinal answer: (a)"),
    chat_reply("**(B)**"),
    chat_reply("(c)"),
    chat_reply("Either (a) or (b), I think."),
    chat_reply("Hard to say."),
    chat_reply("It breaks the first rule."),
    chat_reply("Nothing is wrong with it."),
    chat_reply("(a) does not fit, and nor does\n(b)"),
    chat_reply("Let me think about (a)", "length"),
    chat_reply("I cannot help with that."),
    chat_reply("(a)", "content_filter"),
    chat_reply(""),
]
LABEL_REPLIES = [chat_reply(text) for text in ("(a)", "b", "(c)", "(d)", "None of them")]


def conversation(request):
    """The messages of a call as one text, whichever way the client divides them into parts."""
    turns = []
    for message in request.json["messages"]:
        parts = [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
        texts = (part["text"] if "text" in part else part["image_url"]["url"] for part in parts)
        turns.append([message["role"], "".join(texts)])
    return json.dumps(turns)


def script(request):
    text = conversation(request)
    replies = LABEL_REPLIES if "Reply with only one of" in text else FIRST_REPLIES
    return replies[zlib.crc32(text.encode()) % len(replies)] | {"id": "1", "object": "chat.completion", "created": 1}


@pytest.mark.parametrize("settings", [{}, {"protocol": "direct", "system": "You moderate.", "shots": 2}])
def test_inspect_gives_our_score_on_the_same_replies(tmp_path, monkeypatch, settings):
    with tarfile.open(ROOT / "tests/storage/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(json.dumps({"eval": settings}) if settings else "seed: 1")
    project = PluRule("workspace", "mine.yaml")
    with serving(script) as server:
        for provider in ("OPENAI", "SCRIPTED"):
            monkeypatch.setenv(f"{provider}_BASE_URL", f"{server.url}/v1")
            monkeypatch.setenv(f"{provider}_API_KEY", "none")
        run = project.evaluate("openai/any")
        our_calls = set(map(conversation, server.seen))
        server.seen.clear()
        words = "eval plurule_spark/plurule -T workspace=workspace -T conf=mine.yaml --model openai-api/scripted/any"
        subprocess.run([Path(sys.executable).with_name("inspect"), *words.split(), "--display", "plain"], check=True)
    log = read_eval_log(next(Path("logs").glob("*.eval")))
    assert log.status == "success" and set(map(conversation, server.seen)) == our_calls

    predictions = read_predictions(project.workspace, run.run_id)
    ours = {f"{row.mod_comment_id}-{row.side}-{row.context}": (row.label, row.outcome) for row in predictions}
    scores = {sample.id: sample.scores["right_option"] for sample in log.samples}
    assert {name: (score.answer, score.explanation) for name, score in scores.items()} == ours
    if not settings:
        assert {row.label_source for row in predictions} == {"explicit", "second_call", None}
        assert {row.outcome for row in predictions} == {"answered", "unparsed", "cut_off", "refused"}
    overall = {(row.context, row.metric): row.value for row in run.metrics if row.breakdown == "all"}
    expected = {level: overall[level, "accuracy"] for level in run.row.contexts}
    expected |= {
        f"{level}_{name}": overall[level, name]
        for level in run.row.contexts
        for name in ("violating_recall", "compliant_recall")
    }
    theirs = {name: 100 * metric.value for name, metric in log.results.scores[0].metrics.items()}
    assert theirs == pytest.approx(expected) and any(expected.values())
