"""Naming, deleting and repeating runs, the mark of a run on its training data, and the export of predictions."""

import csv
import re

import pytest

from plurule_spark.api import PluRule
from plurule_spark.cli import main
from plurule_spark.dataset.questions import question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Answer, Description, Method, training_key
from plurule_spark.evaluate.results import find_run, read_predictions, read_runs
from plurule_spark.evaluate.run import evaluate
from plurule_spark.report.findings import scored_runs
from plurule_spark.report.tables import detail_tables, score_tables
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance
from tests.helpers import ROOT
from tests.servers import api_error, chat_reply, serving


class Learner(Method):
    """Answers with the first rule, and is three quarters sure that some rule is broken."""

    def __init__(self, learned=()):
        self.learned = [training_key(question) for question in learned]

    def describe(self):
        return Description("learner", self.learned, trained_on=self.learned)

    def answer(self, questions, train):
        answers = []
        for question in questions:
            label = next(label for label in question.options if label != question.no_rule_label)
            chances = {label: 0.75, question.no_rule_label: 0.25}
            answers.append(Answer(label, [chances.get(option, 0.0) for option in question.options]))
        return answers


def names(project):
    return {run.run_id: run.name for run in read_runs(project.workspace)}


def labels(project, run):
    return {(row.context, row.label) for row in read_predictions(project.workspace, run.run_id)}


def exported(project, out, split=None):
    project.export(out, "predictions", split)
    with (out / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def server(monkeypatch):
    """Gives each of `server.replies`, and then the last one again and again."""

    def script(_):
        return server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]

    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        server.replies = [chat_reply("Answer: (a)")]
        yield server


def test_a_name_finds_its_run_and_does_not_change_its_id(folder, capsys):
    project = PluRule(folder)
    run = project.evaluate("baseline", "comment", "val")
    assert run.name == "baseline-val"
    assert project.evaluate("baseline", "comment", "val", name="My  floor").run_id == run.run_id
    assert "same run as baseline-val, which is renamed to My floor" in capsys.readouterr().out
    assert project.evaluate("baseline", "user", "val").title == "My floor (baseline)"
    assert project.rescore("my floor").contexts == ["comment", "user"]
    assert find_run(project.workspace, run.run_id[:5]).name == "My floor"
    assert find_run(project.workspace, "baseline").split == "test"


def test_a_name_that_is_taken_or_unreadable_is_refused_before_any_request(folder, server):
    project = PluRule(folder)
    before = names(project)
    for name in ("baseline", "BASELINE", *before):
        with pytest.raises(UserError, match="is taken by run"):
            project.evaluate("openai/m", name=name)
    for name in ("", " ", "a\x1b[2J", "-x", "x" * 81):
        with pytest.raises(UserError, match="--name must"):
            project.evaluate("openai/m", name=name)
    assert server.seen == [] and names(project) == before


def test_runs_that_differ_in_anything_get_different_names(folder, server, monkeypatch):
    def name(**settings):
        changes = {f"eval.{key}": value for key, value in settings.items()}
        return PluRule(folder, settings=changes).evaluate("openai/m", "comment", limit=1).name

    assert name() == "openai/m-sample1"
    assert name(max_tokens=64) == "openai/m-sample1-64tokens"
    assert name(phrase="Let's think.", phrase_position="question") == "openai/m-lets-think-sample1"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v2")
    other_server = name()
    assert other_server == f"openai/m-sample1-{find_run(PluRule(folder).workspace, other_server).run_id[:6]}"
    with pytest.raises(UserError, match=r"names 4 runs.*64tokens"):
        PluRule(folder).rescore("openai/m")


def test_runs_without_stored_names_differ_and_keep_their_names(folder):
    project = PluRule(folder)
    job, runs = project.job(), project.workspace.arrow("runs").to_pylist()
    (baseline,) = (run for run in runs if run["model"] == "baseline")
    twin = baseline | {"run_id": "abcdef012345", "finished_utc": baseline["finished_utc"] + 1, "contexts": ["user"]}
    stored = project.workspace.arrow("runs")
    with job.writing():
        job.write_arrow("runs", stored.from_pylist([twin], stored.schema), append=True)
    before = names(project)
    assert (before[baseline["run_id"]], before[twin["run_id"]]) == ("baseline", "baseline-abcdef")
    project.rescore("baseline")  # which makes it the later of the two
    assert names(project) == before


def test_deleting_removes_a_run_from_three_tables_and_keeps_its_responses(folder, server):
    project = PluRule(folder)
    others = names(project)
    run = project.evaluate("openai/m", "comment", limit=1, name="mine")
    for wrong in ("", "nothing"):
        with pytest.raises(UserError, match="names 0 runs"):
            project.delete_run(wrong)
    project.delete_run("mine")
    for table in ("runs", "metrics", "predictions"):
        assert set(project.workspace.count_by(table, "run_id")) == set(others)
    assert project.evaluate("openai/m", "comment", limit=1).run_id == run.run_id and len(server.seen) == 2
    for name in names(project).values():
        project.delete_run(name)
    assert project.status().runs == [] and project.evaluate("baseline", "comment", name="mine").is_complete


def test_deleting_takes_only_a_whole_name_or_id(folder):
    project = PluRule(folder)
    run = project.evaluate("baseline", "comment", "val")
    project.delete_run("baseline")
    for loose in ("baseline", run.run_id[0]):
        with pytest.raises(UserError, match="names 0 runs.*baseline-val"):
            project.delete_run(loose)
    project.delete_run(run.run_id)
    assert run.run_id not in names(project)


def test_a_name_that_a_changed_method_found_taken_points_to_the_other_version(folder):
    project = PluRule(folder)
    first = evaluate(project.job(), Learner(), "comment")
    assert project.compare("learner", "baseline").caveats == []
    question = question_of(project.workspace.rows("instances", Instance, split="train")[0], "violating", "comment")
    second = evaluate(project.job(), Learner([question]), "comment")
    assert project.compare("Learner", second.name).caveats == [
        f"learner: ANOTHER VERSION of this method was run as {second.name}"
    ]
    assert project.compare(first.run_id, second.name).caveats == []


def test_the_readme_compares_the_runs_that_it_makes(folder, server, monkeypatch):
    monkeypatch.chdir(folder.parent)
    # The demo has fewer instances than the README's sample.
    readme = (ROOT / "README.md").read_text().replace("gpt-5.2-low", "openai/m")
    readme = readme.replace("--limit 50", "--limit 2").replace("sample50", "sample2")
    commands = re.findall(r"^plurule ((?:eval|compare) [^#\n]*)", readme, re.M)
    assert [main(command.split()) for command in commands] == [0, 0, 0, 0]


def test_no_cache_asks_again_and_leaves_other_runs_as_they_are(folder, server):
    project = PluRule(folder)
    sharing = project.evaluate("openai/m", "comment", limit=2)
    run = project.evaluate("openai/m", "comment,submission", limit=1)
    server.replies, paid = [chat_reply("Answer: (b)")], len(server.seen)
    assert "0 uncached" in str(project.evaluate("openai/m", "comment", limit=1, dry_run=True))
    assert "2 uncached" in str(project.evaluate("openai/m", "comment", limit=1, dry_run=True, no_cache=True))
    assert project.evaluate("openai/m", "comment", limit=1, no_cache=True).run_id == run.run_id
    assert server.seen[-1].json in [request.json for request in server.seen[:paid]]
    project.evaluate("openai/m", "comment,submission", limit=1)
    project.rescore(run.name)
    assert labels(project, run) == {("comment", "(b)"), ("submission", "(a)")}
    assert str(project.rescore(sharing.name)) == str(project.evaluate("openai/m", "comment", limit=2)) == str(sharing)
    assert labels(project, sharing) == {("comment", "(a)")} and len(server.seen) == paid + 2
    shown = project.show(read_predictions(project.workspace, run.run_id)[0].mod_comment_id, run.name)
    assert "Answer: (b)" in str(shown) and "cannot be shown" not in str(shown)
    project.evaluate("openai/m", "comment", limit=1, no_cache=True)
    project.delete_run(run.name)
    project.evaluate("openai/m", "comment", limit=1, no_cache=True)
    assert len(server.seen) == paid + 6


@pytest.mark.parametrize("no_cache", [True, False])
def test_an_incomplete_no_cache_run_resumes_with_or_without_the_option(folder, server, no_cache):
    project = PluRule(folder, settings={"openai.retries": 0, "openai.concurrency": 1})
    run = project.evaluate("openai/m", "comment,submission", limit=1)
    server.replies = [api_error(500, None), chat_reply("Answer: (b)")]
    with pytest.raises(UserError, match="1 unanswered"):
        project.evaluate("openai/m", "comment,submission", limit=1, no_cache=True)
    project.evaluate("openai/m", "comment,submission", limit=1, no_cache=no_cache)
    assert len(server.seen) == 4 + 4 + 1 and labels(project, run) == {("comment", "(b)"), ("submission", "(b)")}


def test_a_no_cache_run_that_is_stopped_before_it_is_saved_pays_once(folder, server, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    project = PluRule(folder)
    run = project.evaluate("openai/m", "comment", limit=1)
    server.replies = [chat_reply("Answer: (b)")]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("plurule_spark.evaluate.run.mark", interrupt)
        project.evaluate("openai/m", "comment", limit=1, no_cache=True)
    assert labels(project, project.rescore(run.name)) == {("comment", "(a)")}
    assert "0 uncached" in str(project.evaluate("openai/m", "comment", limit=1, dry_run=True, no_cache=True))
    project.evaluate("openai/m", "comment", limit=1, no_cache=True)
    assert len(server.seen) == 4 and labels(project, run) == {("comment", "(b)")}


def test_a_run_on_its_training_data_is_marked_wherever_it_is_shown(folder, tmp_path):
    project = PluRule(folder)
    first, second, *_ = instances = project.workspace.rows("instances", Instance, split="test")
    stock = question_of(second, "compliant", "comment")
    run = evaluate(project.job(), Learner([stock, *(question_of(first, side, "user") for side in SIDES)]), "comment")
    mark = f"TRAINED ON 1 of these {len(instances)} instances"
    assert (run.trained_on, run.trained_on_one_side) == (1, 1)
    comparison = project.compare("baseline", "learner")
    for shown in (run, project.status(), project.rescore("learner"), comparison, comparison.to_pandas().caveats[0]):
        assert mark in str(shown)
    assert set(find_run(project.workspace, "learner").to_pandas().trained_on) == {1}
    runs, _ = scored_runs(project.workspace, project.settings)
    cells = [row[0] for table in score_tables(runs) + detail_tables(runs) for row in table.rows if "learner" in row[0]]
    assert cells and all(mark in cell for cell in cells)
    assert all((mark in row["caveats"]) == (row["run"] == "learner") for row in exported(project, tmp_path / "out"))
    assert evaluate(project.job(), Learner([stock]), "comment").caveats == [
        "in 1 instance(s), one of the two comments has the same text as one that it learned from"
    ]


def test_predictions_are_exported_as_rule_names_with_no_text_or_account(folder, tmp_path):
    project = PluRule(folder)
    job, instances = project.job(), project.workspace.rows("instances", Instance)
    profile = next(row for row in instances if row.split == "test")
    profile.subreddit = "u_Quilt_Maker"
    profile.violating_options = [
        name if name == NO_RULE else "=Respect Quilt_Maker" for name in profile.violating_options
    ]
    with job.writing():
        job.write_arrow("instances", to_table(instances, Instance))
    evaluate(job, Learner(), "comment")
    rows, by_id = exported(project, out := tmp_path / "out"), {row.mod_comment_id: row for row in instances}
    assert len(rows) == project.workspace.count("predictions") and "quilt" not in str(rows).lower()
    for row in rows:
        instance = by_id[row["mod_comment_id"]]
        if instance is not profile:
            assert row["right_answer"] == instance.options(row["side"])[instance.answer(row["side"])]
            assert (row["subreddit"], row["split"]) == (instance.subreddit, "test")
        assert instance.thread(row["side"])[-1].body not in row.values()
    assert {(row["answer"], row["probability"]) for row in rows if row["run"] == "baseline"} == {(NO_RULE, "")}
    assert {row["probability"] for row in rows if row["run"] == "learner"} == {"0.75"}
    assert "'=Respect [user]" in {row["answer"] for row in rows}
    with pytest.raises(UserError, match="no current run on the val split"):
        exported(project, out, "val")
    (out / "predictions.csv").write_text("mine")
    with pytest.raises(UserError, match="has been changed since"):
        exported(project, out)


def test_a_report_lists_scores_by_subreddit_without_a_profiles_name(folder):
    project = PluRule(folder)
    job, instances = project.job(), project.workspace.rows("instances", Instance)
    profile = next(row for row in instances if row.split == "test")
    profile.subreddit = "u_Quilt_Maker"
    with job.writing():
        job.write_arrow("instances", to_table(instances, Instance))
    project.delete_run("openai/scripted")  # its charts would only take time
    assert "on 1 from others" in str(project.rescore("baseline"))
    project.report()
    for name in ("index.html", "tables/by_subreddit.csv", "tables/metrics.csv"):
        text = (folder / "report" / name).read_text()
        assert f"u_profile_{profile.mod_comment_id}" in text and "quilt_maker" not in text.lower()
