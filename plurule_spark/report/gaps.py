"""Paired differences between runs, computed as `plurule compare` computes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import means
from plurule_spark.report.findings import ScoredRun
from plurule_spark.settings import Settings

SIGNIFICANCE = 0.05
COMPARED = ("accuracy", "violating_recall", "compliant_recall")
# The pairs grow as the square of the runs. More runs than this are compared by accuracy, at one level.
RUNS_COMPARED_IN_FULL = 20


@dataclass
class Gap:
    """One run's score minus another's, in points, on the instances that both scored."""

    first: str  # a run's id
    second: str
    level: str  # of the first run
    second_level: str  # differs only in a ranking, where each run is at its own highest level
    metric: str
    instances: int
    difference: Estimate
    p_value: float
    is_real: bool

    def mirrored(self) -> "Gap":
        """The second run minus the first."""
        value, low, high = (0 - number for number in self.difference)  # a plain minus would give -0.0
        swapped = replace(self, first=self.second, second=self.first, level=self.second_level, second_level=self.level)
        return replace(swapped, difference=Estimate(value, high, low))


def gap(
    first: ScoredRun, second: ScoredRun, levels: tuple[str, str], settings: Settings, name: str = "accuracy"
) -> Gap | None:
    """The gap between two runs, each at its level. There is none if they share no instance."""
    shared, left, right = np.intersect1d(first.ids, second.ids, assume_unique=True, return_indices=True)
    if not len(shared):
        return None
    metric, values = means()[name], (first.points[levels[0], name][left], second.points[levels[1], name][right])
    difference = metric.difference(*values, settings.eval.resamples, settings.seed)
    p_value = metric.p_value(*values, settings.seed)
    is_real = p_value < SIGNIFICANCE and not difference.low <= 0 <= difference.high
    return Gap(first.run.run_id, second.run.run_id, *levels, name, len(shared), difference, p_value, is_real)


def all_gaps(runs: Sequence[ScoredRun], settings: Settings) -> list[Gap]:
    """Each run minus each later one, at the levels that the two share."""
    gaps = []
    for first, second in combinations(runs, 2):
        levels = [level for level in first.run.contexts if level in second.run.contexts]
        wanted = [(level, name) for level in levels for name in COMPARED]
        if len(runs) > RUNS_COMPARED_IN_FULL:
            wanted = [(level, "accuracy") for level in levels[-1:]]
        gaps += [gap(first, second, (level, level), settings, name) for level, name in wanted]
    return [found for found in gaps if found]
