"""`predict`, and the file of comments that it shares with `train --data`."""

import csv
import json

import pandas as pd
import pytest

from plurule_spark.api import Answer, PluRule, prompt_text
from plurule_spark.cli import main
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods import METHODS
from plurule_spark.evaluate.methods.base import Description, training_key
from plurule_spark.evaluate.methods.baseline import Baseline
from plurule_spark.evaluate.own_comments import labelled_examples
from plurule_spark.schema.instance import NO_RULE
from tests.servers import api_error, chat_reply, serving

RULES = {"subreddit": "garden", "rules": [{"short_name": "Rule 1: Be kind"}, {"short_name": "No selling"}]}
COMMENTS = """My comments
Note;Subreddit;Body;Title;Parent;Label
a;r/Garden;You fool, u/fern;Roses;I like weeds;rule 1: be kind
b;GARDEN;=SUM(A1) buy seeds;;Any seeds?;NO SELLING
c;/r/garden/;Buy mine;;;TRUE
;;;;;
d;garden;Lovely;Roses;;0
e;garden;Thanks;;;no rules broken
f;garden;Unsure;;;
"""
# By the comment's first word: the answer, and the probability of a violation.
ANSWERS = {
    "You": ("Be kind", 0.9),
    "=SUM(A1)": ("Be kind", 0.8),
    "Buy": ("No selling", 0.6),
    "Lovely": ("No selling", 0.7),
    "Thanks": (NO_RULE, 0.1),
    "Unsure": (NO_RULE, 0.2),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.json").write_text(json.dumps(RULES))
    (tmp_path / "in.csv").write_text(COMMENTS, "utf-8-sig", newline="\r\n")


def scripted(questions):
    for question in questions:
        name, chance = ANSWERS[question.thread[-1].body.split()[0]]
        yield Answer(name, [1 - chance if option == NO_RULE else chance / 2 for option in question.options.values()])


def predict(model, out="out.csv", workspace="new", **settings):
    return PluRule(workspace, settings=settings).predict("in.csv", "rules.json", model, out)


def written():
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_rows_come_back_with_answers_and_are_scored():
    result, rows = predict(scripted), written()
    assert list(rows[0]) == ["Note", "Subreddit", "Body", "Title", "Parent", "Label", "answer", "probability"]
    assert [(row["answer"], round(float(row["probability"]), 9)) for row in rows] == list(ANSWERS.values())
    assert [row["Body"] for row in rows[:2]] == ["You fool, u/fern", "'=SUM(A1) buy seeds"]
    assert {name: (round(score.estimate.value, 1), score.comments) for name, score in result.scores.items()} == {
        "accuracy": (60, 5),
        "violating_recall": (66.7, 3),
        "compliant_recall": (50, 2),
        "noticed": (100, 3),
        "right_rule": (50, 2),
        "auc": (83.3, 5),
    }
    predict(scripted, "out.parquet")
    assert pd.read_parquet("out.parquet").equals(result.to_pandas())


def test_the_command_leaves_the_probability_empty_where_there_is_none(capsys):
    assert main("predict in.csv --rules rules.json --model baseline --out out.csv".split()) == 0
    assert {(row["answer"], row["probability"]) for row in written()} == {(NO_RULE, "")}
    printed = " ".join("".join(capsys.readouterr()).split())
    assert printed.count("Accuracy 40.0") == 1 and "AUC" not in printed


def test_a_question_holds_what_its_row_gives_and_nothing_made_up():
    examples = labelled_examples("in.csv", ["rules.json"])
    assert [(question.context, question.options.get(label)) for question, label in examples] == [
        ("submission", "Be kind"),
        ("discussion", "No selling"),
        ("comment", None),
        ("submission", NO_RULE),
        ("comment", NO_RULE),
    ]
    assert (
        "\n\nSubmission Title: Roses\nBody: \n\nComment 1:\nBody: I like weeds\n\n"
        "Comment 2 [TARGET COMMENT]:\nBody: You fool, \n\nQuestion:"
    ) in prompt_text(examples[0][0])
    assert "Submission" not in prompt_text(examples[1][0])


def test_a_language_model_is_asked_once_and_goes_on_after_a_stop(monkeypatch, folder):
    is_broke = True

    def script(request):
        if is_broke and "Body: Unsure" in request.json["messages"][-1]["content"]:
            return api_error(429, "insufficient_quota")
        return chat_reply("(a)")

    with serving(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        with pytest.raises(UserError, match="out.csv is incomplete"):
            predict("openai/any", **{"openai.concurrency": 1})
        answered = sum(bool(row["answer"]) for row in written())
        assert 0 < answered < 6
        is_broke = False
        server.seen.clear()
        for _ in range(2):
            predict("openai/any")
        assert len(server.seen) == 6 - answered and all(row["answer"] for row in written())
        predict("openai/any", workspace=folder, **{"eval.shots": 2})
        assert len(server.seen[-1].json["messages"]) == 5


def test_scores_on_comments_that_a_model_learned_from_say_so(monkeypatch):
    class Trained(Baseline):
        def describe(self):
            examples = labelled_examples("in.csv", ["rules.json"])
            return Description("trained", trained_on=[training_key(question) for question, _ in examples])

    monkeypatch.setitem(METHODS, "trained", lambda job, name: Trained())
    assert "was trained on 5 of these comments" in str(predict("trained"))


def never(_):
    raise AssertionError("A fault in the files must be found before the model is asked.")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("GARDEN", "orchard", "in.csv, row 4: r/orchard has no rules in rules.json"),
        ("GARDEN", "", "in.csv, row 4 has no subreddit"),
        ("TRUE", "2", "in.csv, row 5: the label '2' is no rule of r/garden.*Be kind; No selling"),
        ("Lovely", " ", "in.csv, row 7 has no body"),
        ("Note", "Answer", "has a column answer already"),
    ],
)
def test_a_bad_row_is_refused_with_its_number(tmp_path, old, new, message):
    (tmp_path / "in.csv").write_text(COMMENTS.replace(old, new))
    with pytest.raises(UserError, match=message):
        predict(never)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "rules.json"]


@pytest.mark.parametrize(
    ("out", "message"),
    [("./in.csv", "the file that is read"), ("mine.csv", "was not written by"), ("out", "must be named .csv")],
)
def test_no_file_of_the_users_is_replaced(tmp_path, out, message):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(UserError, match=message):
        predict(never, out)
    assert (tmp_path / "mine.csv").read_text() == "mine" and (tmp_path / "in.csv").read_text("utf-8-sig") == COMMENTS
