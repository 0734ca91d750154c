"""UMAP's layout of a neighbour graph: the gradient descent of McInnes, Healy and Melville (2018, algorithm 5).

The start, the schedule and the constants are those of umap-learn 0.5, which the paper used. This is several times as
fast, because it looks the forces up in tables and moves a point in all dimensions at once. Its random numbers
are its own, so a layout differs from umap-learn's as two seeds differ there. A test compares their quality.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import curve_fit
from sklearn.decomposition import PCA

from plurule_spark.build.clustering.simd import move, squared_distance

Floats = NDArray[np.float32]

NEGATIVE_SAMPLES = 5
LARGEST_STEP = np.float32(4)
# A table has an entry for each float32 without its last bits, so a squared distance is off by 0.4% at most.
DROPPED_BITS = np.uint32(16)


def starting_points(vectors: Floats, n_components: int, random: np.random.RandomState) -> Floats:
    """The principal components with a little noise, each scaled to lie between 0 and 10."""
    points = np.nan_to_num(PCA(n_components, random_state=random).fit_transform(vectors))
    points = 10 * points / (np.abs(points).max() or 1) + random.normal(scale=1e-4, size=points.shape)
    return np.asarray(10 * (points - points.min(axis=0)) / np.ptp(points, axis=0), np.float32)


def likeness_curve(min_dist: float) -> tuple[float, float]:
    """The a and b with which 1 / (1 + a d^2b) stays near 1 up to the distance `min_dist`, and then decays."""
    distances = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(distances - min_dist, 0))
    (a, b), _ = curve_fit(lambda distance, a, b: 1 / (1 + a * distance ** (2 * b)), distances, wanted)
    return a, b


def force_tables(min_dist: float) -> tuple[Floats, Floats]:
    """The attraction and the repulsion per unit of distance, by the leading bits of the squared distance."""
    a, b = likeness_curve(min_dist)
    infinity = np.float32(np.inf).view(np.uint32)
    middles = np.arange((1 << DROPPED_BITS) // 2, infinity, 1 << DROPPED_BITS, dtype=np.uint32)
    squared = middles.view(np.float32).astype(np.float64)
    likeness = 1 / (1 + a * squared**b)
    attraction = -2 * a * b * squared ** (b - 1) * likeness
    repulsion = 2 * b / (0.001 + squared) * likeness
    return attraction.astype(np.float32), repulsion.astype(np.float32)


@cache
def compiled_descent(width: int) -> Callable[..., None]:
    """The gradient descent for points of `width` dimensions."""

    @numba.njit(error_model="numpy")
    def descend(
        points: Any, heads: Any, tails: Any, periods: Any, attraction: Any, repulsion: Any, epochs: int, state: Any
    ) -> None:
        next_pull, next_push = periods.copy(), periods / NEGATIVE_SAMPLES
        for epoch in range(epochs):
            rate = np.float32(1 - max(0, epoch - 1) / epochs)
            limit = rate * LARGEST_STEP
            for edge in range(len(periods)):
                if next_pull[edge] > epoch:
                    continue
                next_pull[edge] += periods[edge]
                head, tail = heads[edge], tails[edge]
                entry = np.float32(squared_distance(points, width, head, tail)).view(np.uint32) >> DROPPED_BITS
                move(points, width, head, tail, rate * attraction[entry], limit, True)

                pushes = int((epoch - next_push[edge]) * NEGATIVE_SAMPLES / periods[edge])
                next_push[edge] += pushes * periods[edge] / NEGATIVE_SAMPLES
                for _ in range(pushes):
                    # Knuth's linear congruential generator, of which only the upper bits are good.
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    other = (state >> np.uint64(32)) * np.uint64(len(points)) >> np.uint64(32)
                    entry = np.float32(squared_distance(points, width, head, other)).view(np.uint32) >> DROPPED_BITS
                    move(points, width, head, other, rate * repulsion[entry], limit, False)

    return descend


def layout(graph: Any, vectors: Floats, n_components: int, epochs: int, seed: int, min_dist: float) -> Floats:
    """A point in `n_components` dimensions for each vector. `graph` is the sparse matrix of their neighbours."""
    random = np.random.RandomState(seed)
    # Axes that start at zero stay there, and fill the processor's vectors.
    padding = max(8, 2 ** math.ceil(math.log2(n_components))) - n_components
    points = np.pad(starting_points(vectors, n_components, random), [(0, 0), (0, padding)]).copy(order="C")
    edges = graph.tocoo()
    is_sampled = edges.data >= edges.data.max() / epochs
    heads, tails = edges.row[is_sampled].astype(np.uint32), edges.col[is_sampled].astype(np.uint32)
    periods = edges.data.max() / edges.data[is_sampled].astype(np.float64)  # the epochs between an edge's turns
    state = np.uint64(random.randint(1 << 32))
    compiled_descent(points.shape[1])(points, heads, tails, periods, *force_tables(min_dist), epochs, state)
    return points[:, :n_components]
