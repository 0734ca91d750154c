"""DBCV as `hdbscan.validity_index` gives it, for many labellings of the same points.

Most clusters recur from one labelling to the next, so each is measured once, which `validity_index` cannot do.
That takes two functions outside hdbscan's documented interface, so pyproject.toml pins its version.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Density(NamedTuple):
    """What DBCV needs to know about one cluster."""

    inner_points: NDArray[np.float64]
    core_distances: NDArray[np.float64]
    sparseness: float


class Validity:
    def __init__(self, points: NDArray[np.float64]) -> None:
        self.points = points
        self.known: dict[bytes, Density] = {}

    def density(self, is_member: NDArray[np.bool_]) -> Density:
        """Measure the cluster of these members, unless it has been measured already."""
        from hdbscan.validity import distances_between_points, internal_minimum_spanning_tree

        if (key := is_member.tobytes()) not in self.known:
            reachability, cores = distances_between_points(self.points, is_member, True)
            inner, edges = internal_minimum_spanning_tree(reachability)
            self.known[key] = Density(self.points[is_member][inner], cores[inner], edges[:, 2].max())
        return self.known[key]

    def dbcv(self, labels: NDArray[np.int64]) -> float:
        """The score of two or more clusters. It is NaN if a cluster's points are identical, and so have no density."""
        from scipy.spatial.distance import cdist

        with np.errstate(all="ignore"):
            try:
                clusters = [self.density(labels == label) for label in range(labels.max() + 1)]
            except ValueError:
                return float("nan")
            points, cores, sparseness = zip(*clusters, strict=True)
            separation = np.full((len(clusters),) * 2, np.inf)
            for one in range(len(clusters)):
                for other in range(one):
                    reach = np.maximum(cdist(points[one], points[other]), np.maximum.outer(cores[one], cores[other]))
                    separation[one, other] = separation[other, one] = reach.min()
            nearest = separation.min(axis=1)
            scores = (nearest - sparseness) / np.maximum(nearest, sparseness)
        return float(scores @ np.bincount(labels[labels >= 0]) / len(labels))
