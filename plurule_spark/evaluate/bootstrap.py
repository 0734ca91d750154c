"""95% percentile intervals from bootstrap resamples of whole instances."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# How often each instance counts: a row for each instance, and a column for each resample.
Weights = NDArray[np.int32]


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def mean_with_interval(points: NDArray[np.int64], resamples: int, seed: int) -> Estimate:
    """The mean of small whole numbers, with its interval.

    No instance is drawn. The sum of n numbers drawn with replacement has a distribution that n convolutions
    give exactly, and one multinomial draw from it is the histogram of all the resamples.
    """
    # The draw is made for one sign only, so that comparing A with B mirrors comparing B with A.
    if points.sum() < 0:
        value, low, high = mean_with_interval(-points, resamples, seed)
        return Estimate(0 - value, 0 - high, 0 - low)
    count, least = len(points), int(points.min())
    if points.max() == least:
        return Estimate(least, least, least)
    one_draw = np.bincount(points - least) / count
    sums = count * (len(one_draw) - 1) + 1
    size = 1 << sums.bit_length()
    chances = np.fft.irfft(np.fft.rfft(one_draw, size) ** count, size)[:sums]
    chances[chances < 1e-12] = 0  # rounding noise, which would make the draw differ between machines
    drawn = np.random.default_rng(seed).multinomial(resamples, chances / chances.sum()).cumsum()
    low, high = np.searchsorted(drawn, [0.025 * resamples, 0.975 * resamples]) / count + least
    return Estimate(float(points.mean()), float(low), float(high))


@lru_cache(maxsize=1)  # every level and metric of a run uses the same resamples
def resample_weights(count: int, resamples: int, seed: int) -> Weights:
    """How often each of `count` instances is drawn in each resample."""
    random = np.random.default_rng(seed)
    weights = np.empty((count, resamples), np.int32)
    for column in range(resamples):
        weights[:, column] = np.bincount(random.integers(0, count, count), minlength=count)
    return weights


def with_interval(value: float, resampled: NDArray[np.float64]) -> Estimate:
    """A statistic with the interval of its values on the resamples. One on which it is NaN is left out."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value, float(low), float(high))
