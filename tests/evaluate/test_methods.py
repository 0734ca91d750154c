"""The method interface: what a method is shown, and what it may give back."""

import msgspec
import pytest

from plurule_spark.api import PluRule
from plurule_spark.dataset.questions import CONTEXTS, MENTION, question_id, question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods import METHODS
from plurule_spark.evaluate.methods.base import Answer, Description, Method
from plurule_spark.evaluate.results import read_predictions, read_runs
from plurule_spark.evaluate.run import evaluate
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance


class MostBrokenRule(Method):
    """The example of the docs: the rule that a community's train instances break most often."""

    def describe(self):
        return Description("most-broken")

    def answer(self, questions, train):
        solved = [(question.subreddit, question.options[label]) for question, label in train("comment")]
        answers = []
        for question in questions:
            rules = {label: name for label, name in question.options.items() if label != question.no_rule_label}
            counts = {label: solved.count((question.subreddit, name)) for label, name in rules.items()}
            answers.append(Answer(max(counts, key=counts.get)))
        return answers


class Function(Method):
    def __init__(self, function, identity=None):
        self.function, self.identity = function, identity

    def describe(self):
        return Description("function", self.identity)

    def answer(self, questions, train):
        return self.function(questions, train)


def first_option(questions, _):
    return [Answer("(a)", [1.0] + [0.0] * (len(question.options) - 1)) for question in questions]


def test_a_method_of_one_line_in_the_table_is_run_rescored_and_compared(folder, monkeypatch):
    monkeypatch.setitem(METHODS, "most-broken", lambda job, name: MostBrokenRule())
    project = PluRule(folder)
    assert "questions" in str(project.evaluate("most-broken", dry_run=True))
    project.evaluate("most-broken", "user")
    run = project.evaluate("most-broken", "comment")
    assert (run.contexts, run.is_complete, run.caveats) == (["comment", "user"], True, [])
    scores = run.to_pandas().query("breakdown == 'all' and context == 'comment'").set_index("metric").value
    assert (scores["compliant_recall"], scores["unanswered"]) == (0, 0)
    assert str(project.rescore("most-broken")) == str(run) == repr(run) and run.run_id in run._repr_html_()
    differences = project.compare("most-broken", "baseline").to_pandas().set_index(["context", "metric"]).difference
    assert differences["user", "compliant_recall"] == -100
    assert differences["comment", "violating_recall"] == scores["violating_recall"]


def test_the_baseline_keeps_the_id_and_the_scores_that_format_1_gave_it(folder):
    project = PluRule(folder, "demo", {"seed": 3})
    (old,) = (run for run in read_runs(project.workspace) if run.model == "baseline")
    predictions = read_predictions(project.workspace, old.run_id)
    old_scores = {*map(msgspec.structs.astuple, old.metrics)}
    new = project.evaluate("baseline")
    assert new.run_id == old.run_id and old_scores < {*map(msgspec.structs.astuple, new.metrics)}
    assert sorted(map(repr, read_predictions(project.workspace, new.run_id))) == sorted(map(repr, predictions))


def test_the_description_is_the_identity_and_probabilities_are_stored(folder):
    job = PluRule(folder).job()
    ids = [evaluate(job, Function(first_option, identity), "comment").run_id for identity in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]
    assert {row.probabilities[0] for row in read_predictions(job.workspace, ids[0])} == {1.0}


def test_a_question_does_not_change_with_anything_that_tells_its_answer(folder):
    replace = msgspec.structs.replace
    for instance in PluRule(folder).workspace.rows("instances", Instance, split="test"):
        marked = [
            replace(comment, id="x", score=-99, takedown="removed", distinguished="moderator", is_edited=True)
            for comment in instance.violating_thread
        ]
        relabelled = replace(
            instance, rule="Other", rule_index=99, rule_score=0.1, rule_cluster="Other", rule_cluster_id=99,
            mod_comment=None, violating_answer="(z)", compliant_answer="(z)", violating_thread=marked,
        )  # fmt: skip
        swapped = replace(instance, compliant_thread=marked, compliant_options=instance.violating_options)
        for context in CONTEXTS:
            question = question_of(instance, "violating", context)
            assert question_of(relabelled, "violating", context) == question
            assert replace(question_of(swapped, "compliant", context), id=question.id) == question
            assert instance.mod_comment_id not in repr(question)


def test_a_question_holds_only_what_its_level_shows(folder):
    instances = PluRule(folder).workspace.rows("instances", Instance)
    instance = max((row for row in instances if row.images), key=lambda row: len(row.violating_thread))
    comment, discussion, submission, user, images = (question_of(instance, "violating", level) for level in CONTEXTS)
    assert comment.thread == discussion.thread[-1:] and len(discussion.thread) == len(instance.violating_thread)
    assert discussion.post is None and (submission.post.author, user.post.author) == (None, "USER1")
    assert (user.post.images, images.post.images) == ((), tuple(instance.images))
    assert MENTION.sub("", "ask u/fern_1 about the menu/items") == "ask  about the menu/items"


def test_neither_position_nor_train_tells_the_answer(folder):
    seen = {}

    def spy(questions, train):
        seen.update(asked=[question.id for question in questions], examples=train("comment"))
        return first_option(questions, train)

    job = PluRule(folder).job()
    evaluate(job, Function(spy), "comment", "train", limit=4)
    instances = job.workspace.rows("instances", Instance, split="train")
    sides = {question_id(row.mod_comment_id, side): side for row in instances for side in SIDES}
    assert {sides[name] for name in seen["asked"][::2]} == set(SIDES)
    assert {question.id for question, _ in seen["examples"]} == sides.keys() - set(seen["asked"]) != set()
    for question, label in seen["examples"]:
        assert (question.options[label] == NO_RULE) == (sides[question.id] == "compliant")


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([Answer("(a)")], "1 answers to 2 questions"),
        ([Answer("a")] * 2, "answered 'a'"),
        ([Answer(None, failure="answered")] * 2, "the failure 'answered'"),
        ([Answer("(a)", [1.0])] * 2, "1 probabilities"),
    ],
)
def test_answers_that_do_not_fit_are_refused_and_not_saved(folder, answers, message):
    job = PluRule(folder).job()
    with pytest.raises(UserError, match=message):
        evaluate(job, Function(lambda *_: answers), "comment", limit=1)
    assert "function" not in {run.model for run in read_runs(job.workspace)}
