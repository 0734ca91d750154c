"""Paired permutation tests. If two runs do not differ, each instance's answers could as well have been swapped."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from plurule_spark.evaluate.bootstrap import Weights


def coin_chances(tosses: int) -> list[float]:
    """The chance of each number of heads, from 0 to `tosses`."""
    log_first = math.lgamma(tosses + 1) - tosses * math.log(2)
    return [
        math.exp(log_first - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1)) for heads in range(tosses + 1)
    ]


def exact_p_value(differences: NDArray[np.int64]) -> float:
    """The chance that these whole numbers, given random signs, have a sum as far from 0 as they do."""
    sizes = np.abs(differences)
    if not differences.sum():
        return 1.0
    chances = np.ones(1)  # of each sum of the sizes that get a plus
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        of_this_size = np.zeros(size * count + 1)
        of_this_size[::size] = coin_chances(int(count))
        chances = np.convolve(chances, of_this_size)
    sums = 2 * np.arange(len(chances)) - sizes.sum()
    return min(1.0, float(chances[np.abs(sums) >= abs(differences.sum())].sum()))


def sampled_p_value(statistic: Callable[[Weights], NDArray[np.float64]], count: int, swaps: int, seed: int) -> float:
    """The share of random swaps that part the runs as far as they are. One that gives NaN is left out.

    `statistic` takes weights for the first run's `count` instances, followed by those for the second's.
    """
    stays = np.random.default_rng(seed).integers(0, 2, (count, 1 + swaps), np.int32)
    stays[:, 0] = 1  # the runs as they are, which count as one of the swaps
    first = np.concatenate([stays, 1 - stays])
    distances = np.abs(statistic(first) - statistic(1 - first))
    return float(np.mean(distances[~np.isnan(distances)] >= distances[0] - 1e-9))
