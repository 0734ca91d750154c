"""The metrics: named functions of predictions. To add one, add a line to `METRICS`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.evaluate.bootstrap import Estimate, mean_with_interval, resampled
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


@dataclass(frozen=True)
class Statistic:
    """Any other metric. It is computed overall only, and always from 2,000 resamples.

    `numbers` takes an instance's violating and compliant prediction. `compute` takes an array with those numbers
    in a row for each instance, and gives the metric in percent, or NaN where it is not defined.
    """

    title: str
    numbers: Callable[[Prediction, Prediction], Sequence[float]]
    compute: Callable[[Values], float]

    def values(self, pairs: Sequence[Pair]) -> Values:
        return np.array([self.numbers(violating, compliant) for violating, compliant in pairs], np.float64)

    def estimate(self, values: Values, resamples: int, seed: int) -> Estimate | None:
        return resampled(lambda drawn: self.compute(values[drawn]), len(values), STATISTIC_RESAMPLES, seed)

    def difference(self, first: Values, second: Values, resamples: int, seed: int) -> Estimate | None:
        def paired(drawn: NDArray[np.int64]) -> float:
            return self.compute(first[drawn]) - self.compute(second[drawn])

        return resampled(paired, len(first), STATISTIC_RESAMPLES, seed)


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


METRICS: dict[str, Mean | Statistic] = {
    "accuracy": weighted_recall("Accuracy", *RECALL_WEIGHTS["accuracy"]),
    "violating_recall": weighted_recall("Violating recall", *RECALL_WEIGHTS["violating_recall"]),
    "compliant_recall": weighted_recall("Compliant recall", *RECALL_WEIGHTS["compliant_recall"]),
    "weighted_accuracy": weighted_recall("2:1 weighted accuracy", *RECALL_WEIGHTS["weighted_accuracy"]),
}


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
