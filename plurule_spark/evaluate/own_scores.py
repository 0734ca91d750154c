"""The scores of the user's own labelled comments. These come in no pairs, so the intervals resample comments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plurule_spark.evaluate.bootstrap import Estimate, mean_with_interval, with_interval
from plurule_spark.evaluate.methods.base import Answer
from plurule_spark.evaluate.metrics import METRICS, STATISTIC_RESAMPLES, area_under_curve
from plurule_spark.evaluate.own_comments import OwnComment
from plurule_spark.settings import Settings

RESAMPLES_AT_ONCE = 100  # so that a large file fits in memory


class Score(NamedTuple):
    title: str
    estimate: Estimate  # in percent
    comments: int


class Judged(NamedTuple):
    """A comment with a method's answer."""

    comment: OwnComment
    answer: Answer

    @property
    def finds_violation(self) -> bool:
        return self.answer.label not in (None, self.comment.question.no_rule_label)

    @property
    def is_correct(self) -> bool:
        """Whether the answer is the labelled one. Any rule is right for a label that names none."""
        options, right = self.comment.question.options, self.comment.right_option
        if right is None:
            return self.finds_violation
        return self.answer.label is not None and options[self.answer.label] == options[right]

    @property
    def probability(self) -> float | None:
        """The probability that any rule is broken, where the method gave probabilities."""
        if self.answer.label is None or self.answer.probabilities is None:
            return None
        question = self.comment.question
        return 1 - self.answer.probabilities[list(question.options).index(question.no_rule_label)]


def auc(violating: Sequence[Judged], compliant: Sequence[Judged], seed: int) -> Estimate | None:
    """The AUC, where there are both kinds of comment and every answer has a probability."""
    answered = [row for row in (*violating, *compliant) if row.answer.label]
    if not (violating and compliant and answered) or any(row.probability is None for row in answered):
        return None
    # As in eval, a comment with no answer counts as wrong.
    positive = np.array([row.probability if row.answer.label else -np.inf for row in violating])
    negative = np.array([row.probability if row.answer.label else np.inf for row in compliant])
    random, counts = np.random.default_rng(seed), (len(positive), len(negative))
    value = area_under_curve(positive, negative, *(np.ones((count, 1), np.int32) for count in counts))[0]
    resampled = []
    for _ in range(STATISTIC_RESAMPLES // RESAMPLES_AT_ONCE):
        draws = (random.multinomial(count, np.full(count, 1 / count), RESAMPLES_AT_ONCE) for count in counts)
        resampled.append(area_under_curve(positive, negative, *(drawn.T.astype(np.int32) for drawn in draws)))
    return with_interval(float(value), np.concatenate(resampled))


def score_comments(judged: Sequence[Judged], settings: Settings) -> dict[str, Score]:
    """Each metric that the labels allow, by its name."""
    violating = [row for row in judged if row.comment.is_violation]
    compliant = [row for row in judged if row.comment.is_violation is False]
    outcomes = {
        "accuracy": [row.is_correct for row in violating + compliant],
        "violating_recall": [row.is_correct for row in violating],
        "compliant_recall": [row.is_correct for row in compliant],
        "noticed": [row.finds_violation for row in violating],
        "right_rule": [row.is_correct for row in violating if row.finds_violation and row.comment.right_option],
    }
    scores = {}
    for name, right in outcomes.items():
        if right:
            shares = mean_with_interval(np.array(right, np.int64), settings.eval.resamples, settings.seed)
            scores[name] = Score(METRICS[name].title, Estimate(*(100 * share for share in shares)), len(right))
    if estimate := auc(violating, compliant, settings.seed):
        scores["auc"] = Score(METRICS["auc"].title, estimate, len(violating) + len(compliant))
    return scores
