"""95% percentile intervals from bootstrap resamples of whole instances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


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


def resampled(
    statistic: Callable[[NDArray[np.int64]], float], count: int, resamples: int, seed: int
) -> Estimate | None:
    """Any statistic of `count` instances, which it gets as their positions, with its interval.

    The result is None where the statistic is NaN. A resample on which it is NaN is left out.
    """
    value = statistic(np.arange(count))
    if np.isnan(value):
        return None
    random = np.random.default_rng(seed)
    values = [statistic(random.integers(0, count, count)) for _ in range(resamples)]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))
