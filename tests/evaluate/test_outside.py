"""Methods from outside the package: a file of answers, and a Python function."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest

from plurule_spark.api import Answer, PluRule, prompt_text
from plurule_spark.cli import main
from plurule_spark.dataset.questions import CONTEXTS, AnswerKey
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods import function
from plurule_spark.evaluate.methods.answers import instance_of
from plurule_spark.evaluate.methods.options import option_label
from plurule_spark.evaluate.results import read_predictions, read_runs
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance
from plurule_spark.storage.flat_files import csv_rows, encode_rows
from tests.helpers import ROOT


@pytest.fixture
def project(folder):
    return PluRule(folder)


def accuracies(run):
    return {row.context: row.value for row in run.metrics if (row.breakdown, row.metric) == ("all", "accuracy")}


def right_answers(project, split="test"):
    keys = sorted(project.workspace.rows("instances", AnswerKey, split=split), key=lambda key: key.mod_comment_id)
    return [
        {"mod_comment_id": key.mod_comment_id, "side": side, "answer": key.answer(side)}
        for key in keys
        for side in SIDES
    ]


def saved(path, rows):
    path.write_bytes(encode_rows(str(path), rows))
    return path


def exported_prompts(project, out):
    project.export(out, "prompts")
    return [json.loads(line) for line in (out / "prompts.jsonl").read_bytes().splitlines()]


def test_exported_prompts_hold_the_answers_and_every_spelling_of_them_is_one_run(project, tmp_path, capsys):
    lines = exported_prompts(project, tmp_path / "out")
    assert {line["split"] for line in lines} == {"train", "val", "test"}
    assert all((line["options"][line["answer"]] == NO_RULE) == (line["side"] == "compliant") for line in lines)
    run = project.evaluate(answers=tmp_path / "out/prompts.jsonl", name="key")
    assert accuracies(run) == dict.fromkeys(CONTEXTS, 100)
    assert "80 rows of" in "".join(capsys.readouterr())
    spellings = [
        lambda line: line["answer"].upper(),
        lambda line: line["answer"][1],
        lambda line: f" {line['options'][line['answer']].upper()} ",
        lambda line: f"{line['answer']} {line['options'][line['answer']]}",
    ]
    rows = [
        {
            "Context": line["context"].title(),
            "Mod Comment ID": f"T1_{line['mod_comment_id'].upper()}",
            "SIDE": line["side"].upper(),
            "Answer": spellings[number % 4](line),
        }
        for number, line in enumerate(reversed(lines))
    ]
    assert project.evaluate(answers=saved(tmp_path / "mine.csv", rows), name="key").run_id == run.run_id


def test_a_file_is_scored_at_its_own_levels_or_at_those_asked(project, tmp_path):
    rows = right_answers(project)
    plain = saved(tmp_path / "plain.parquet", rows)
    assert accuracies(project.evaluate(answers=plain, context="user")) == {"user": 100}
    assert accuracies(project.evaluate(answers=plain)) == dict.fromkeys(CONTEXTS, 100)
    two = saved(tmp_path / "two.csv", [row | {"context": level} for row in rows for level in ("user", "comment")])
    assert accuracies(project.evaluate(answers=two)) == {"comment": 100, "user": 100}
    with pytest.raises(UserError, match="8 unanswered.*at the images level"):
        project.evaluate(answers=two, context="images")
    with pytest.raises(UserError, match="no row for the val split"):
        project.evaluate(answers=two, split="val")


def test_a_missing_answer_is_unanswered_and_a_changed_file_shows_none_of_the_old_answers(project, tmp_path):
    rows = right_answers(project)
    whole = project.evaluate(answers=saved(tmp_path / "a.csv", rows))
    with pytest.raises(UserError, match="2 unanswered.*a.csv lacks them"):
        project.evaluate(answers=saved(tmp_path / "a.csv", [rows[1] | {"answer": ""}, *rows[2:]]), context="comment")
    (run,) = [run for run in read_runs(project.workspace) if not run.row.is_complete]
    outcomes = sorted((row.outcome, row.is_correct) for row in read_predictions(project.workspace, run.run_id))
    assert run.run_id != whole.run_id and outcomes == [("answered", True)] * 6 + [("unanswered", False)] * 2
    assert run.row.name != whole.row.name


@pytest.mark.parametrize("name", ["mine", None])
def test_a_file_that_is_filled_in_replaces_its_incomplete_run(project, tmp_path, name):
    def score(rows):
        return project.evaluate(answers=saved(tmp_path / "a.csv", rows), context="comment", name=name)

    rows, before = right_answers(project), {run.run_id for run in read_runs(project.workspace)}
    for count in (2, 5):
        with pytest.raises(UserError, match=f"{8 - count} unanswered"):
            score(rows[:count])
    run = score(rows)
    assert (run.name, accuracies(run)) == (name or "answers/a", {"comment": 100})
    for table in ("runs", "metrics", "predictions"):
        assert set(project.workspace.count_by(table, "run_id")) == before | {run.run_id}


def test_a_file_that_changes_an_answer_leaves_the_incomplete_run(project, tmp_path):
    rows = right_answers(project)
    with pytest.raises(UserError, match="7 unanswered"):
        project.evaluate(answers=saved(tmp_path / "a.csv", [rows[0] | {"answer": NO_RULE}]), context="user", name="a")
    with pytest.raises(UserError, match="is taken by run"):
        project.evaluate(answers=saved(tmp_path / "a.csv", rows), context="user", name="a")


def test_the_example_of_predict_in_the_docs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs/own-method.md").read_text().partition("## Judge your own comments")[2]
    comments, rules, command, output = re.findall(r"```\w*\n(.*?)```", section, re.S)
    (tmp_path / "comments.csv").write_text(comments)
    (tmp_path / "rules.jsonl").write_text(rules)
    assert main(command.split()[1:]) == 0 and capsys.readouterr().out == output


def test_answers_need_no_text_and_cover_what_could_be_exported(project, tmp_path):
    rows, instances = right_answers(project), project.workspace.rows("instances", Instance)
    for instance in instances:
        instance.has_text = instance.mod_comment_id != rows[0]["mod_comment_id"]
    with (job := project.job()).writing():
        job.write_arrow("instances", to_table(instances, Instance))
    whole = project.evaluate(answers=saved(tmp_path / "whole.csv", rows), context="comment")
    exported = project.evaluate(answers=saved(tmp_path / "exported.csv", rows[2:]), context="comment")
    assert (whole.instances, exported.instances, exported.row.lacking_text) == (4, 3, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mod_comment_id": "nope"}, "row 4: the mod_comment_id 'nope' is no instance"),
        ({"mod_comment_id": "1.20E+46"}, "row 4: .*taken for a number.*t1_"),
        ({"side": "left"}, "row 4: the side 'left'"),
        ({"side": "compliant"}, "row 5 answers the same question as row 4"),
        ({"answer": "(z)"}, r"row 4: '\(z\)' is no option"),
        ({"answer": "Be rude"}, "row 4: 'Be rude' is no option"),
        ({"context": "comment"}, "row 2: .*in every row, or in none"),
    ],
)
def test_a_bad_row_is_refused_with_its_number(project, tmp_path, capsys, change, message):
    rows, before = right_answers(project), len(read_runs(project.workspace))
    rows[2] |= change
    assert main(["eval", "--answers", str(saved(tmp_path / "a.csv", rows)), "--workspace", str(project.place)]) == 1
    assert re.search(f"a.csv, {message}", capsys.readouterr().err) and len(read_runs(project.workspace)) == before


def test_an_id_that_looks_like_a_number_is_an_id():
    rows = csv_rows("a.csv", "mod_comment_id\n12e45\nt1_12E45\n", ["mod_comment_id"])
    assert [instance_of(row, {"12e45": "found"}) for row in rows] == ["found", "found"]


def test_an_options_text_comes_before_a_bare_letter_and_is_refused_where_two_have_it():
    options = {"(a)": "B", "(b)": "Spam", "(c)": "spam"}
    assert [option_label(given, options, "") for given in ("b", "(B)", "c)", "a")] == ["(a)", "(b)", "(c)", "(a)"]
    with pytest.raises(UserError, match=r"fits both \(b\) and \(c\)"):
        option_label("Spam", options, "")


def test_one_method_must_be_given_and_a_function_needs_a_name(project):
    for arguments in ({}, {"model": "baseline", "answers": "a.csv"}):
        with pytest.raises(UserError, match="either --model or --answers"):
            project.evaluate(**arguments)
    with pytest.raises(UserError, match="a name"):
        project.evaluate(lambda questions: [])


def test_a_function_gets_batches_and_the_prompt_and_may_answer_in_any_form(project, tmp_path, monkeypatch):
    monkeypatch.setattr(function, "BATCH_SIZE", 3)
    lines = [line for line in exported_prompts(project, tmp_path / "out") if line["context"] == "user"]
    right, sizes = {line["content"][0]["text"]: line["answer"] for line in lines}, []

    def knows(questions):
        sizes.append(len(questions))
        for position, question in enumerate(questions):
            label = right[prompt_text(question)]
            certain = np.array([name == label for name in question.options], np.float32)
            yield [np.str_(label), question.options[label], Answer(question.options[label], certain)][position]

    assert accuracies(project.evaluate(knows, "user", name="knows")) == {"user": 100} and sizes == [3, 3, 2]


def test_a_changed_function_replaces_every_level_of_its_run(project):
    project.evaluate(lambda questions: [NO_RULE] * len(questions), name="mine")
    run = project.evaluate(lambda questions: ["(a)"] * len(questions), "user", name="mine")
    assert {(row.context, row.label) for row in read_predictions(project.workspace, run.run_id)} == {("user", "(a)")}
    assert list(accuracies(project.rescore("mine"))) == ["user"]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned a NoneType"),
        ("abcdabcd", "returned a str"),
        (["(a)"], "gave 1 answers to 8 questions"),
        ([0] * 8, "0 is no answer"),
        (["Be rude"] * 8, "'Be rude' is no option"),
        ([Answer("(a)", [3.0, -2.0])] * 8, "from 0 to 1"),
        ([Answer("(a)", 0.3)] * 8, "as a list of numbers"),
        ([Answer("(a)", {"(a)": 1.0})] * 8, "as a list of numbers"),
        ([Answer("(a)", [1.0])] * 8, "1 probabilities for"),
        ([None] + ["(a)"] * 7, "incomplete: 1 unanswered.*gave None"),
    ],
)
def test_what_a_function_may_not_return(project, returned, message):
    with pytest.raises(UserError, match=message):
        project.evaluate(lambda _: returned, "comment", name="mine")


def test_the_method_of_the_docs_and_of_the_notebook(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    lines = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-method.md").read_text(), re.S)[1]
    assert len([line for line in lines.splitlines() if line]) <= 10
    exec(lines, docs := {})
    widgets, shown = SimpleNamespace(text=lambda *_: None, get=lambda _: str(folder)), []
    notebook = {"spark": None, "dbutils": SimpleNamespace(widgets=widgets), "display": shown.append}
    exec((ROOT / "notebooks/own_method.py").read_text(), notebook)
    assert docs["run"].metrics == notebook["run"].metrics and len(shown[0]) > 0
    assert list(accuracies(docs["run"])) == ["comment"] and docs["run"].row.is_complete
    options = {"(a)": NO_RULE, "(b)": "Be civil"}
    questions = [SimpleNamespace(thread=[SimpleNamespace(body=body)], options=options) for body in ("Idiot!", "Hi")]
    for scope in (docs, notebook):
        assert list(scope["rude_words"](questions)) == ["Be civil", NO_RULE]
