"""A file of answers that were made elsewhere."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from plurule_spark.dataset.questions import CONTEXTS, AnswerKey, Question, question_id
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Answer, Description, Method, StoppedEarlyError, Train
from plurule_spark.evaluate.methods.options import option_label
from plurule_spark.progress import say
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, Side
from plurule_spark.storage.flat_files import Row, read_rows
from plurule_spark.storage.workspace import Workspace

EVERY_LEVEL = ""  # the context of an answer in a file that gives none
# What a spreadsheet makes of an id such as 12e45.
SCIENTIFIC_NUMBER = re.compile(r"\d([.,]\d+)?e\+\d+|\d{15,}")

Asked = tuple[str, Side, str]  # an instance's id, a side and a context


def instance_of(row: Row, instances: Mapping[str, AnswerKey]) -> AnswerKey:
    given = row.text("mod_comment_id")
    if instance := instances.get(given.lower().removeprefix("t1_")):
        return instance
    cure = "Check --workspace."
    if SCIENTIFIC_NUMBER.fullmatch(given.lower()):
        cure = "It looks as if it was taken for a number. Write the ids with t1_ in front, which keeps them text."
    raise UserError(f"{row.place}: the mod_comment_id {given[:40]!r} is no instance of this workspace. {cure}")


def side_of(row: Row) -> Side:
    for side in SIDES:
        if row.text("side").lower() == side:
            return side
    raise UserError(f"{row.place}: the side {row.text('side')[:40]!r} must be {' or '.join(SIDES)}.")


def read_answers(uri: str, instances: Mapping[str, AnswerKey]) -> dict[Asked, str]:
    """The label that the file gives for each question. A row with an empty answer gives an empty one."""
    rows = read_rows(uri, ["mod_comment_id", "side", "answer"])
    gives_contexts = any(row.text("context") for row in rows)
    labels: dict[Asked, str] = {}
    places: dict[Asked, str] = {}
    for row in rows:
        instance, side, context = instance_of(row, instances), side_of(row), row.text("context").lower()
        if gives_contexts and context not in CONTEXTS:
            raise UserError(
                f"{row.place}: the context {context[:40]!r} must be one of {', '.join(CONTEXTS)}. "
                "Give it in every row, or in none."
            )
        asked = instance.mod_comment_id, side, context
        if asked in places:
            raise UserError(
                f"{row.place} answers the same question as {places[asked].removeprefix(f'{uri}, ')}. "
                "Keep one, or give each its context."
            )
        answer = row.text("answer")
        labels[asked] = option_label(answer, instance.options(side), row.place) if answer else ""
        places[asked] = row.place
    return labels


class AnswersFile(Method):
    """Gives the file's answers to the questions of one split. Any fault in the file is found when it is opened."""

    def __init__(self, workspace: Workspace, uri: str, split: str, name: str | None = None) -> None:
        workspace.require("instances")
        self.uri, self.name = uri, name or PurePosixPath(uri).stem
        everything = read_answers(uri, {row.mod_comment_id: row for row in workspace.rows("instances", AnswerKey)})
        instances = {row.mod_comment_id: row for row in workspace.rows("instances", AnswerKey, split=split)}
        self.labels = {asked: label for asked, label in everything.items() if asked[0] in instances}
        if not self.labels:
            raise UserError(f"{uri} has no row for the {split} split. Choose its split with --split.")
        if others := len(everything) - len(self.labels):
            say(f"{others:,} rows of {uri} are not of the {split} split, and are left out.")
        # Prompts are exported only for instances with text. Their answers are scored on those, as a model's are.
        self.needs_text = all(instances[name].has_text for name, _, _ in self.labels)
        self.instance_sides = {question_id(name, side): (name, side) for name in instances for side in SIDES}
        self.contexts = [context for context in CONTEXTS if any(asked[2] == context for asked in self.labels)]

    def describe(self) -> Description:
        # The answers and not the bytes, so that a file that is sorted or saved anew is the same run.
        given = sorted([*asked, label] for asked, label in self.labels.items() if label)
        return Description(f"answers/{self.name}", digest(given), protocol="answers")

    def label(self, question_id: str, context: str) -> str | None:
        name, side = self.instance_sides[question_id]
        return self.labels.get((name, side, context if self.contexts else EVERY_LEVEL))

    def adds_to(self, given: Mapping[tuple[str, str], str]) -> bool:
        return all(self.label(*question) == label for question, label in given.items())

    def answer(self, questions: Sequence[Question], train: Train) -> list[Answer]:
        if not self.contexts and len({question.context for question in questions}) > 1:
            say(f"{self.uri} gives no context, so its answers count at each level. Name their level with --context.")
        answers, missing = [], []
        for question in questions:
            label = self.label(question.id, question.context)
            answers.append(Answer(label, label_source="file") if label else Answer(None))
            if not label:
                name, side = self.instance_sides[question.id]
                missing.append(f"the {side} side of {name} at the {question.context} level")
        if missing:
            raise StoppedEarlyError(
                UserError(f"{self.uri} lacks them, such as {missing[0]}. Add them, and run this again."), answers
            )
        return answers
