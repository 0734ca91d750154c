"""Putting instances to a method, and marking its answers. This is where the right answers are kept from it."""

from collections.abc import Sequence

from plurule_spark.dataset.questions import AnswerKey, Question, question_of, questions_without_text
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Answer, Example, Method, StoppedEarlyError
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.runs import FAILURES, Prediction, Run
from plurule_spark.spark.tasks import paused_gc
from plurule_spark.storage.workspace import Workspace


@paused_gc()
def make_questions(
    workspace: Workspace, run: Run, keys: Sequence[AnswerKey], contexts: Sequence[str], with_text: bool
) -> tuple[list[Question], list[Prediction]]:
    """The questions, and for each a prediction that has no answer yet."""
    asked = ("mod_comment_id", [key.mod_comment_id for key in keys])
    rows = workspace.rows("instances", Instance, asked, split=run.split) if with_text else []
    instances = {row.mod_comment_id: row for row in rows}
    questions, predictions = [], []
    for key in keys:
        by_side = {}
        for side in SIDES:
            if with_text:
                by_side[side] = [question_of(instances[key.mod_comment_id], side, context) for context in contexts]
            else:
                by_side[side] = questions_without_text(key, side, contexts)
        # In the order of their opaque ids, so that a question's position does not tell its side.
        for side, levels in sorted(by_side.items(), key=lambda entry: entry[1][0].id):
            questions += levels
            right, no_rule = key.answer(side), levels[0].no_rule_label
            for context in contexts:
                images = key.num_images if context == "images" else 0
                row = Prediction(run.run_id, key.mod_comment_id, side, context, right, images_wanted=images)
                row.no_rule_label = no_rule
                predictions.append(row)
    return questions, predictions


def train_examples(workspace: Workspace, context: str, left_out: set[str]) -> list[Example]:
    """The solved questions of the train split, but for these instances and those that lack text."""
    instances = sorted(workspace.rows("instances", Instance, split="train"), key=lambda row: row.mod_comment_id)
    return [
        Example(question_of(instance, side, context), instance.answer(side))
        for instance in instances
        if instance.has_text and instance.mod_comment_id not in left_out
        for side in SIDES
    ]


def check_answers(name: str, questions: Sequence[Question], answers: Sequence[Answer]) -> None:
    """Refuse answers that do not fit their questions, which would otherwise be scored as wrong."""
    if len(answers) != len(questions):
        raise UserError(f"{name} gave {len(answers):,} answers to {len(questions):,} questions. Give one for each.")
    for question, answer in zip(questions, answers, strict=True):
        if answer.label is None:
            if answer.failure not in FAILURES:
                raise UserError(f"{name} gave the failure {answer.failure!r}. Give one of {', '.join(FAILURES)}.")
        elif answer.label not in question.options:
            raise UserError(f"{name} answered {answer.label!r}. Give one of {', '.join(question.options)}, or None.")
        if answer.probabilities is not None and len(answer.probabilities) != len(question.options):
            raise UserError(
                f"{name} gave {len(answer.probabilities)} probabilities for {len(question.options)} options. "
                "Give one for each."
            )


def ask_method(
    workspace: Workspace, method: Method, name: str, questions: Sequence[Question], keys: Sequence[AnswerKey]
) -> tuple[Sequence[Answer], UserError | None]:
    """The method's answers, and the error that stopped it early, if any."""
    asked, stop = {key.mod_comment_id for key in keys}, None
    try:
        # A copy, since a method that sorted its list would have its answers marked against other questions.
        answers = method.answer(tuple(questions), lambda context: train_examples(workspace, context, asked))
    except StoppedEarlyError as error:
        answers, stop = error.answers, error.cause
    check_answers(name, questions, answers)
    return answers, stop


def mark(predictions: Sequence[Prediction], answers: Sequence[Answer]) -> None:
    """Put each answer into its prediction, and say whether it is right."""
    for row, answer in zip(predictions, answers, strict=True):
        row.label, row.probabilities = answer.label, answer.probabilities
        row.is_correct = answer.label == row.answer
        row.outcome = "answered" if answer.label else answer.failure
        row.label_source, row.finish_reason = answer.label_source, answer.finish_reason
        row.prompt_tokens, row.completion_tokens = answer.prompt_tokens, answer.completion_tokens
        row.images_shown = answer.images_shown
        row.response_key, row.second_response_key = answer.response_key, answer.second_response_key
