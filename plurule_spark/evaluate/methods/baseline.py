"""The baseline, which finds no violation anywhere."""

from collections.abc import Sequence

from plurule_spark.dataset.questions import Question
from plurule_spark.evaluate.methods.base import Answer, Description, Method, Train


class Baseline(Method):
    """Always answers `No rules broken`."""

    needs_text = False

    def describe(self) -> Description:
        return Description("baseline", protocol="baseline")

    def answer(self, questions: Sequence[Question], train: Train) -> list[Answer]:
        return [Answer(question.no_rule_label, label_source="baseline") for question in questions]

    def estimate(self, questions: Sequence[Question]) -> list[str]:
        return ["The baseline asks nothing."]
