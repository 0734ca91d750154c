"""`eval` as users run it, on the demo's instances."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import pytest

from plurule_spark.api import PluRule
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.wording import wording
from plurule_spark.evaluate.plan import parse_contexts
from plurule_spark.evaluate.results import find_run, read_predictions
from plurule_spark.models.cache import journal_folder
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import label
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import FIRST_WORDING, Metric, Prediction, Run
from plurule_spark.storage.journal import read_journal
from plurule_spark.storage.workspace import Workspace
from tests.clusters import wait_until
from tests.helpers import PLURULE
from tests.servers import api_error, chat_reply, free_port, serving


def overall(project, run, context):
    rows = project.workspace.rows("metrics", Metric, run_id=run.run_id, context=context, breakdown="all")
    return {row.metric: row.value for row in rows}


def test_smolvlm_answers_all_five_levels_of_the_demo_and_sees_the_images(finished_demo):
    (run,) = finished_demo.workspace.rows("runs", Run, model="smolvlm")
    predictions = finished_demo.workspace.rows("predictions", Prediction, run_id=run.run_id)
    assert (run.contexts, run.is_complete, len(predictions)) == (list(CONTEXTS), True, run.instances * 10)
    assert {(row.outcome, row.label_source) for row in predictions} == {("answered", "constrained")}
    scores = overall(finished_demo, run, "images")
    assert scores["images_shown"] == scores["images_wanted"] > 0
    keys = {row.response_key for row in predictions}
    assert len(keys) < len(predictions)
    assert keys <= {row["key"] for row in finished_demo.workspace.select("responses", ["key"])}


def test_a_run_with_every_kind_of_answer_resumes_and_is_scored_again(folder, monkeypatch, capsys):
    project = PluRule(folder, settings={"openai.retries": 0, "openai.concurrency": 1})
    firsts = [
        chat_reply("Answer: (a)"),
        chat_reply("Hard to say."),
        chat_reply("No idea."),
        chat_reply("Maybe (a) because", "length"),
        chat_reply("I'm sorry, but I can't help with that."),
        api_error(500, None),
    ]

    def script(request):
        turns = request.json["messages"]
        if len(turns) > 1:
            return chat_reply("(b)" if turns[1]["content"] == "Hard to say." else "Still no idea.")
        return firsts.pop(0) if firsts else chat_reply("**(c)**")

    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-123")
        project.evaluate("gpt-5.2-low", "comment", limit=3, dry_run=True)
        assert "6 uncached requests" in (said := capsys.readouterr().out) and "Cost: at most $" in said
        assert server.seen == []
        with pytest.raises(UserError, match="incomplete: 1 unanswered"):
            project.evaluate("openai/m", "comment", limit=3)
        assert "INCOMPLETE" in str(project.status())
        before = len(server.seen)
        run = project.evaluate("openai/m", "comment", limit=3)
        assert len(server.seen) == before + 1
    predictions = project.workspace.rows("predictions", Prediction, run_id=run.run_id)
    assert sorted((row.outcome, row.label or "", row.label_source or "") for row in predictions) == [
        ("answered", "(a)", "explicit"),
        ("answered", "(b)", "second_call"),
        ("answered", "(c)", "explicit"),
        ("cut_off", "", ""),
        ("refused", "", ""),
        ("unparsed", "", ""),
    ]
    assert overall(project, run, "comment")["refused"] == pytest.approx(100 / 6)
    assert run.revisions == ["scripted-2027"]
    assert "INCOMPLETE" not in (status := str(project.status())) and "SAMPLE of 3" in status
    project.rescore("openai/m")
    assert read_predictions(project.workspace, run.run_id) == predictions
    assert "on 3 of" in str(project.compare("baseline", run.run_id[:6]))
    assert "sk-secret" not in json.dumps([project.workspace.select(table) for table in ("runs", "responses")])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_finished_responses(folder, stop):
    stalled, release, workspace = threading.Event(), threading.Event(), Workspace(folder)

    def script(_):
        if len(server.seen) > 3:
            stalled.set()
            release.wait(60)
        return chat_reply("Answer: (a)")

    with serving(script) as server:
        command = [PLURULE, "eval", "--workspace", folder, "--model", "openai/m", "--set", "openai.concurrency=1"]
        process = subprocess.Popen(command, env=os.environ | {"OPENAI_BASE_URL": server.url}, stderr=subprocess.PIPE)
        assert stalled.wait(60)
        with pytest.raises(UserError, match="Another command"):
            PluRule(folder).evaluate("baseline")
        if stop == signal.SIGKILL:  # all three, as a flush may fall between them
            wait_until(lambda: len(read_journal(journal_folder(workspace), Response)) == 3, seconds=30)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=30)[1] and process.returncode != 0
        release.set()
    assert len(read_journal(journal_folder(workspace), Response)) == 3
    with PluRule(folder).job().writing():
        pass  # the dead command's lease is taken over


def test_the_openai_back_end_against_transformers_serve(folder, monkeypatch, tmp_path):
    port, name = free_port(), "HuggingFaceTB/SmolLM2-135M-Instruct"
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        name,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (tmp_path / "serve.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while server.poll() is None:
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5)
                    break
                except OSError:
                    time.sleep(0.5)
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
            project = PluRule(folder, settings={"eval.max_tokens": 24})
            run = project.evaluate(f"openai/{name}", "comment", limit=1)
        finally:
            server.kill()
    responses = project.workspace.rows("responses", Response, model=f"openai/{name}")
    assert run.is_complete and name in run.revisions[0]
    assert len(responses) >= 2 and all(row.text and row.prompt_tokens > 100 for row in responses)


def test_context_is_a_text_or_a_list():
    assert parse_contexts("user, comment") == parse_contexts(["user", "comment,user"]) == ["comment", "user"]
    assert parse_contexts(["comment", "all"]) == list(CONTEXTS)
    for wrong in ([], "", ["all", "coment"]):
        with pytest.raises(UserError, match="no context level"):
            parse_contexts(wrong)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("evaluate.methods.prompted.protocol.CUE", "Choice:"),
        ("dataset.prompts.DAYS", ["Day"] * 7),
        ("dataset.questions.MENTION", re.compile(r"u/\w+")),
        ("dataset.prompts.MONTHS", ["Month"] * 12),
        ("models.backends.openai.calls.wants_label", lambda _: False),
    ],
)
def test_the_wording_has_a_digest_that_follows_the_code(monkeypatch, name, value):
    assert wording() == FIRST_WORDING  # if not, every user's runs become outdated
    monkeypatch.setattr(f"plurule_spark.{name}", value)
    assert wording() != FIRST_WORDING


def test_other_wording_is_another_run(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:47811/v1")  # part of the run's id; nothing is sent
    project = PluRule(folder, "demo")
    run = find_run(project.workspace, "openai/scripted")
    assert project.evaluate(run.model, limit=run.limit, dry_run=True).run_id == run.run_id
    assert run.is_current
    monkeypatch.setattr("plurule_spark.evaluate.methods.prompted.protocol.CUE", "Choice:")
    assert project.evaluate(run.model, limit=run.limit, dry_run=True).run_id != run.run_id
    assert "OUTDATED: the prompt's wording has changed since" in find_run(project.workspace, run.run_id).caveats
    with pytest.raises(UserError, match="wording"):
        project.rescore(run.run_id)


def test_a_run_of_a_looser_reader_needs_only_its_second_calls(folder, monkeypatch):
    project = PluRule(folder)

    def script(request):
        return chat_reply("(b)" if len(request.json["messages"]) > 1 else "Answer: (a)\nRevised answer: (b)")

    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", address := f"{server.url}/hunter2-secret/v1")
        with monkeypatch.context() as earlier:
            for module in ("protocol", "reading"):
                earlier.setattr(
                    f"plurule_spark.evaluate.methods.prompted.{module}.read_label",
                    lambda text, _: "(a)" if "(a)" in text else None,
                )
            earlier.setattr("plurule_spark.evaluate.plan.READER_VERSION", 1)
            run = project.evaluate("openai/m", "comment", limit=1)
        run.row.settings = run.settings.replace(server.url, address)
        with (job := project.job()).writing():
            job.write_arrow("runs", to_table([run.row], Run), replace_where=f"run_id = '{run.run_id}'")
        assert "hunter2" in str(project.workspace.select("runs"))
        assert "hunter2" not in str(project.status(as_json=True))
        assert f"MISREAD until plurule rescore {run.run_id}" in str(project.status())
        with pytest.raises(UserError, match="incomplete: 2 unanswered"):
            project.rescore("openai/m")
        assert f"MISREAD until plurule rescore {run.run_id}" not in str(project.status())
        assert "hunter2" not in str([project.workspace.select(table) for table in ("runs", "responses")])
        assert project.evaluate("openai/m", "comment", limit=1).run_id == run.run_id
    assert [len(request.json["messages"]) for request in server.seen] == [1, 1, 3, 3]
    assert {row.label for row in project.workspace.rows("predictions", Prediction, run_id=run.run_id)} == {"(b)"}


def test_a_second_model_makes_the_second_calls(folder, monkeypatch):
    def script(request):
        return chat_reply("(b)" if request.json["model"] == "small" else "Hard to say.")

    project = PluRule(folder, settings={"eval.second_model": "openai/small"})
    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = project.evaluate("openai/large", "comment", limit=1)
        assert PluRule(folder).evaluate("openai/large", "comment", limit=1, dry_run=True).run_id != run.run_id
    assert [request.json["model"] for request in server.seen] == ["large", "large", "small", "small"]
    assert server.seen[-1].json["messages"][1]["content"] == "Hard to say."
    predictions = read_predictions(project.workspace, run.run_id)
    assert {(row.label, row.label_source, row.prompt_tokens) for row in predictions} == {("(b)", "second_call", 200)}
    PluRule(folder).rescore(run.run_id)
    assert read_predictions(project.workspace, run.run_id) == predictions


def test_the_direct_protocol_reads_one_short_reply(folder, monkeypatch):
    replies = [chat_reply("b"), chat_reply("Hard to say.")]
    project = PluRule(folder, settings={"eval.protocol": "direct", "openai.concurrency": 1})
    with serving(lambda _: replies.pop(0)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = project.evaluate("openai/m", "comment", limit=1)
    assert run.title == "openai/m-direct-sample1" and len(server.seen) == 2
    assert all(request.json["max_tokens"] <= 64 for request in server.seen)
    outcomes = {(row.outcome, row.label) for row in read_predictions(project.workspace, run.run_id)}
    assert outcomes == {("answered", "(b)"), ("unparsed", None)}
    assert str(project.rescore(run.run_id)) == str(run)


def test_the_direct_protocol_stores_a_real_models_probabilities(folder):
    project = PluRule(folder, settings={"eval.protocol": "direct"})
    run = project.evaluate("transformers/HuggingFaceTB/SmolLM2-135M-Instruct", "comment", limit=1)
    predictions = read_predictions(project.workspace, run.run_id)
    assert [row.label_source for row in predictions] == ["constrained"] * 2
    for row in predictions:
        assert sum(row.probabilities) == pytest.approx(1) and row.second_response_key is None
        assert row.label == label(row.probabilities.index(max(row.probabilities)))


def test_a_run_whose_retries_run_out_resumes_with_only_the_missing_request(folder, monkeypatch):
    failures = [(*api_error(503, None), {"retry-after": "0"})] * 3

    def script(request):
        if failures and request.json == server.seen[0].json:
            return failures.pop()
        return chat_reply("Answer: (a)")

    project = PluRule(folder, settings={"openai.retries": 2, "openai.concurrency": 1})
    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with pytest.raises(UserError, match="incomplete: 1 unanswered"):
            project.evaluate("openai/m", "comment", limit=2)
        partial = find_run(project.workspace, "openai/m")
        assert len(server.seen) == 6 and "unanswered 25%" in str(partial)
        assert not any(row.is_complete for row in partial.metrics)
        run = project.evaluate("openai/m", "comment", limit=2)
    assert [request.json for request in server.seen[6:]] == [server.seen[0].json]
    assert (run.run_id, run.is_complete, run.unanswered) == (partial.run_id, True, 0)
