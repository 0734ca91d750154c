"""`eval.system`, `eval.template` and `eval.shots` as users run them, and `show --run`."""

import json
import shutil

import pytest
from msgspec.structs import replace

from plurule_spark.api import PluRule
from plurule_spark.dataset.prompts import PAPER_TEMPLATE, Template, prompt
from plurule_spark.dataset.questions import question_of
from plurule_spark.dataset.versions import split_notes
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.wording import probe_instances
from plurule_spark.evaluate.results import find_run, read_predictions
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance
from tests.helpers import ROOT
from tests.servers import chat_reply, serving

TEMPLATE = "Judge: {{ comment.body }}\n{% for label, name in options | items %}{{ label }} {{ name }}\n{% endfor %}"


def rewrite(folder, change):
    """Replace the workspace's instances with `change(instances)`."""
    job = PluRule(folder).job()
    with job.writing():
        instances = change([row for row in job.workspace.rows("instances", Instance) if row.split])
        job.write_arrow("instances", to_table(instances, Instance))
        job.workspace.manifest.stages["instances"].notes |= split_notes(instances)
        job.workspace.save_manifest()


def with_train(instances):
    return [replace(row, split="train" if number % 2 else "test") for number, row in enumerate(instances)]


@pytest.fixture
def server(monkeypatch):
    def script(request):
        is_second = request.json["messages"][-1]["content"].startswith("Reply with")
        return chat_reply("(a)" if is_second else "Hard \x1b[2Jto say.")

    with serving(script) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        yield running


def test_show_gives_what_the_server_got_after_the_template_is_gone(folder, tmp_path, server):
    rewrite(folder, with_train)
    (template := tmp_path / "mine.jinja").write_text(TEMPLATE)
    settings = {"eval.system": "Be {{ fair }}.", "eval.template": str(template), "eval.shots": 2}
    run = PluRule(folder, settings=settings).evaluate("openai/m", "comment,user", limit=1, no_cache=True)
    sent = {tuple((turn["role"], turn["content"]) for turn in request.json["messages"]) for request in server.seen}
    first = min(sent, key=len)
    assert [role for role, _ in first] == ["system", *["user", "assistant"] * 2, "user"]
    assert first[0][1] == "Be {{ fair }}." and first[1][1].startswith("Judge: ") and first[-1][1].startswith("Judge: ")
    template.unlink()
    project = PluRule(folder)
    name = read_predictions(project.workspace, run.run_id)[0].mod_comment_id
    shown = project.show(name, run.run_id)
    assert len(shown.calls) == 8 and {tuple(call.messages) for call in shown.calls} == sent
    assert all(text.replace("\x1b", r"\x1b") in str(shown) for turns in sent for _, text in turns)
    assert "\x1b" not in str(shown) and "Answer: (a) " in str(shown)

    rewrite(folder, lambda rows: [row for row in rows if row.split == "test"])
    shown = project.show(name, run.run_id)
    assert {call.messages for call in shown.calls} == {None}
    assert "cannot be shown" in str(shown) and "Judge: " not in str(shown) and "to say." in str(shown)


def test_show_covers_runs_of_format_1_and_methods_without_prompts(folder):
    project = PluRule(folder)
    predictions = read_predictions(project.workspace, find_run(project.workspace, "openai/scripted").run_id)
    asked = {row.mod_comment_id for row in predictions}
    for name in asked:
        calls = project.show(name, "openai/scripted").calls
        assert calls and all(call.messages[0][1].startswith("Subreddit: r/") for call in calls)
    assert "Right answer: " in str(project.show(name, "baseline"))
    other = next(row for row in project.workspace.rows("instances", Instance) if row.mod_comment_id not in asked)
    with pytest.raises(UserError, match="did not ask about"):
        project.show(other.mod_comment_id, "openai/scripted")


def test_the_id_follows_the_templates_content_the_system_prompt_and_the_examples(folder, tmp_path, server):
    def dry_run(**settings):
        project = PluRule(folder, settings={f"eval.{key}": value for key, value in settings.items()})
        return project.evaluate("openai/m", "comment", limit=1, dry_run=True)

    rewrite(folder, lambda rows: [replace(row, split="test") for row in rows])
    with pytest.raises(UserError, match="Import the train split"):
        dry_run(shots=2)
    rewrite(folder, with_train)
    paths = [str(tmp_path / name) for name in ("paper", "one", "two")]
    shutil.copy(PAPER_TEMPLATE, paths[0])
    for name in ("one", "two"):
        (tmp_path / name).write_text(TEMPLATE)
    paper, one, two = (dry_run(template=path) for path in paths)
    assert paper.run_id == dry_run().run_id and one.run_id == two.run_id
    runs = [paper, one, dry_run(system="A"), dry_run(system="B"), dry_run(shots=1), dry_run(shots=2)]
    assert "Examples: 2 in each prompt" in str(runs[-1]) and runs[-1].estimate[2] != paper.estimate[1]
    rewrite(folder, lambda rows: [replace(row, subreddit_title="New") if row.split == "train" else row for row in rows])
    assert dry_run().run_id == paper.run_id
    assert len({run.run_id for run in [*runs, dry_run(shots=2)]}) == 7 and server.seen == []


def test_the_export_of_prompts_follows_the_template(folder, tmp_path):
    (template := tmp_path / "mine.jinja").write_text(TEMPLATE)
    PluRule(folder, settings={"eval.template": str(template)}).export(tmp_path / "out", "prompts")
    rows = [json.loads(line) for line in (tmp_path / "out/prompts.jsonl").read_bytes().splitlines()]
    assert {row["content"][0]["text"][:7] for row in rows} == {"Judge: "}


def test_the_template_in_the_docs_works():
    source = (ROOT / "docs/prompts.md").read_text().split("```jinja\n")[1].split("```")[0]
    (text,) = prompt(question_of(probe_instances()[0], "violating", "images"), template=Template(source, "docs"))
    assert text.startswith("Rules of r/garden:\n- Name\n- Name\n\nComment: ") and text.endswith("(a) Name\n(b) None\n")


def test_predict_takes_examples_from_train_for_a_community_that_it_lacks(folder, tmp_path, server):
    rewrite(folder, with_train)
    (tmp_path / "rules.jsonl").write_text(json.dumps({"subreddit": "kites", "rules": [{"short_name": "No ads"}]}))
    (tmp_path / "in.csv").write_text("subreddit,body\nkites,Buy my kite\n")
    project = PluRule(folder, settings={"eval.shots": 2})
    project.predict(tmp_path / "in.csv", tmp_path / "rules.jsonl", "openai/m", tmp_path / "out.csv")
    turns = [turn["content"] for turn in server.seen[0].json["messages"]]
    train = {f"Subreddit: r/{row.subreddit}" for row in project.workspace.rows("instances", Instance, split="train")}
    assert len(turns) == 5 and {turns[0].splitlines()[0], turns[2].splitlines()[0]} <= train
    assert "Buy my kite" in turns[4]
