"""Bootstrap intervals of a mean, without drawing a single instance.

Each score is the mean of one small whole number per instance. The sum of n instances drawn with
replacement therefore has a distribution that n convolutions give exactly, and one multinomial draw
from it is the histogram of all the resamples.
"""

import numpy as np
from numpy.typing import NDArray


def mean_with_interval(points: NDArray[np.int64], resamples: int, seed: int) -> tuple[float, float, float]:
    """The mean and its 95% percentile interval."""
    count, least = len(points), int(points.min())
    one_draw = np.bincount(points - least) / count
    sums = count * (len(one_draw) - 1) + 1
    size = 1 << sums.bit_length()
    chances = np.fft.irfft(np.fft.rfft(one_draw, size) ** count, size)[:sums]
    chances[chances < 1e-12] = 0  # rounding noise, which would make the draw differ between machines
    drawn = np.random.default_rng(seed).multinomial(resamples, chances / chances.sum()).cumsum()
    low, high = np.searchsorted(drawn, [0.025 * resamples, 0.975 * resamples]) / count + least
    return float(points.mean()), float(low), float(high)
