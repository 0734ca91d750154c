"""The metrics: named functions of predictions. To add one, add a line to `METRICS`."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.evaluate.bootstrap import Estimate, Weights, mean_with_interval, resample_weights, with_interval
from plurule_spark.evaluate.permutation import exact_p_value, sampled_p_value
from plurule_spark.schema.runs import Prediction

# The predictions for the violating and the compliant side of one instance, at one level of context.
Pair = tuple[Prediction, Prediction]
# What a metric takes from the predictions: one row for each instance.
Values = NDArray[Any]
STATISTIC_RESAMPLES = 2000


@dataclass(frozen=True)
class Mean:
    """A mean over instances, in percent. It gets the fast intervals and every breakdown.

    `points` takes an instance's violating and compliant prediction, and gives a whole number from 0 to `out_of`.
    """

    title: str
    points: Callable[[Prediction, Prediction], int]
    out_of: int = 1

    def values(self, pairs: Sequence[Pair]) -> Values:
        points = np.array([self.points(violating, compliant) for violating, compliant in pairs])
        return points.astype(np.int64, casting="safe")  # a fraction must fail, and not be rounded

    def estimate(self, values: Values, resamples: int, seed: int) -> Estimate:
        return Estimate(*(100 * value / self.out_of for value in mean_with_interval(values, resamples, seed)))

    def difference(self, first: Values, second: Values, resamples: int, seed: int) -> Estimate:
        return self.estimate(first - second, resamples, seed)

    def p_value(self, first: Values, second: Values, seed: int) -> float:
        return exact_p_value(first - second)


@dataclass(frozen=True)
class Resampled(ABC):
    """A metric that is not a mean. It is computed overall only, and always from 2,000 resamples."""

    title: str

    @abstractmethod
    def values(self, pairs: Sequence[Pair]) -> Values:
        """What the metric takes from each instance."""

    @abstractmethod
    def weighted(self, values: Values, weights: Weights) -> Values:
        """The metric in percent for each column of `weights`, or NaN where it is not defined."""

    def value(self, values: Values) -> float:
        return float(self.weighted(values, np.ones((len(values), 1), np.int32))[0])

    def resampled(self, values: Values, seed: int) -> Values:
        return self.weighted(values, resample_weights(len(values), STATISTIC_RESAMPLES, seed))

    def estimate(self, values: Values, resamples: int, seed: int) -> Estimate | None:
        if np.isnan(value := self.value(values)):
            return None
        return with_interval(value, self.resampled(values, seed))

    def difference(self, first: Values, second: Values, resamples: int, seed: int) -> Estimate | None:
        if np.isnan(value := self.value(first) - self.value(second)):
            return None
        return with_interval(value, self.resampled(first, seed) - self.resampled(second, seed))

    def p_value(self, first: Values, second: Values, seed: int) -> float:
        both = np.concatenate([first, second])
        return sampled_p_value(lambda weights: self.weighted(both, weights), len(first), STATISTIC_RESAMPLES, seed)


@dataclass(frozen=True)
class Statistic(Resampled):
    """Any function of the instances, which is computed for one resample at a time.

    `numbers` takes an instance's violating and compliant prediction. `compute` takes an array with those numbers
    in a row for each instance, and gives the metric in percent, or NaN where it is not defined.
    """

    numbers: Callable[[Prediction, Prediction], Sequence[float]]
    compute: Callable[[Values], float]

    def values(self, pairs: Sequence[Pair]) -> Values:
        return np.array([self.numbers(violating, compliant) for violating, compliant in pairs], np.float64)

    def weighted(self, values: Values, weights: Weights) -> Values:
        return np.array([self.compute(values.repeat(column, axis=0)) for column in weights.T])


class RightRule(Resampled):
    """Of the violations that were noticed, the share that got the right rule."""

    def values(self, pairs: Sequence[Pair]) -> Values:
        return np.array([(violating.is_correct, violating.finds_violation) for violating, _ in pairs], bool)

    def weighted(self, values: Values, weights: Weights) -> Values:
        right, noticed = (weights[column].sum(axis=0) for column in values.T)
        return 100 * right / np.where(noticed > 0, noticed, np.nan)


class AreaUnderCurve(Resampled):
    """How often a violating comment has a higher probability of a violation than a compliant one. A tie is half."""

    def values(self, pairs: Sequence[Pair]) -> Values:
        """The rank of each side's probability, so that two runs compare on one scale."""
        answered = [row for pair in pairs for row in pair if row.label]
        if not answered or any(row.probabilities is None for row in answered):
            return np.full((len(pairs), 2), np.nan)
        # A question with no label counts as wrong here too, or leaving out the hard ones would raise the score.
        worst = {"violating": -np.inf, "compliant": np.inf}
        scores = np.array(
            [[row.violation_probability if row.label else worst[row.side] for row in pair] for pair in pairs]
        )
        ordered = np.sort(scores, axis=None)
        return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2

    def weighted(self, values: Values, weights: Weights) -> Values:
        if np.isnan(values).any():
            return np.full(weights.shape[1], np.nan)
        violating, compliant = values.T
        return area_under_curve(violating, compliant, weights, weights)


def area_under_curve(
    violating: Values, compliant: Values, violating_weights: Weights, compliant_weights: Weights
) -> Values:
    """The AUC of these comments' scores in percent, for each column of their weights."""
    order = np.argsort(compliant)
    # Row k holds the weight of the k lowest compliant comments. A loop is several times as quick as cumsum here.
    lowest = np.zeros((len(order) + 1, compliant_weights.shape[1]), np.int32)
    for row, position in enumerate(order):
        np.add(lowest[row], compliant_weights[position], out=lowest[row + 1])
    below, not_above = (lowest[compliant[order].searchsorted(violating, side)] for side in ("left", "right"))
    wins = np.einsum("ij,ij->j", violating_weights, below + not_above, dtype=np.int64) / 2
    result: Values = 100 * wins / violating_weights.sum(axis=0) / lowest[-1]
    return result


# The paper's four metrics weigh the recall of the violating side and that of the compliant side.
RECALL_WEIGHTS = {
    "accuracy": (1, 1),
    "violating_recall": (1, 0),
    "compliant_recall": (0, 1),
    "weighted_accuracy": (2, 1),
}


def weigh(violating: float, compliant: float, name: str) -> float:
    """One of the paper's metrics, from the two recalls."""
    weights = RECALL_WEIGHTS[name]
    return (weights[0] * violating + weights[1] * compliant) / sum(weights)


def weighted_recall(title: str, violating_weight: int, compliant_weight: int) -> Mean:
    def points(violating: Prediction, compliant: Prediction) -> int:
        return (violating_weight if violating.is_correct else 0) + (compliant_weight if compliant.is_correct else 0)

    return Mean(title, points, out_of=violating_weight + compliant_weight)


METRICS: dict[str, Mean | Resampled] = {
    "accuracy": weighted_recall("Accuracy", *RECALL_WEIGHTS["accuracy"]),
    "violating_recall": weighted_recall("Violating recall", *RECALL_WEIGHTS["violating_recall"]),
    "compliant_recall": weighted_recall("Compliant recall", *RECALL_WEIGHTS["compliant_recall"]),
    "weighted_accuracy": weighted_recall("2:1 weighted accuracy", *RECALL_WEIGHTS["weighted_accuracy"]),
    "noticed": Mean("Noticed", lambda violating, compliant: violating.finds_violation),
    "right_rule": RightRule("Right rule if noticed"),
    "auc": AreaUnderCurve("AUC"),
}
NEED_NO_RULE_LABEL = ("noticed", "right_rule", "auc")


def metrics_for(predictions: Sequence[Prediction]) -> dict[str, Mean | Resampled]:
    """The metrics that these predictions hold enough for."""
    if all(row.no_rule_label for row in predictions):
        return METRICS
    return {name: metric for name, metric in METRICS.items() if name not in NEED_NO_RULE_LABEL}


def means() -> dict[str, Mean]:
    """The metrics that have breakdowns."""
    return {name: metric for name, metric in METRICS.items() if isinstance(metric, Mean)}


def pairs_by_context(predictions: Sequence[Prediction], ids: Sequence[str]) -> dict[str, list[Pair]]:
    """For each level that was asked, the pair of each of these instances, in their order."""
    found: dict[tuple[str, str], dict[str, Prediction]] = defaultdict(dict)
    for row in predictions:
        found[row.context, row.side][row.mod_comment_id] = row
    pairs = {}
    for context in CONTEXTS:
        if violating := found[context, "violating"]:
            compliant = found[context, "compliant"]
            pairs[context] = [(violating[name], compliant[name]) for name in ids]
    return pairs
