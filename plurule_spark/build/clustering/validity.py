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


def spanning_tree(reachability: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The two ends and the length of each edge of a minimum spanning tree, with ties broken as hdbscan breaks them."""
    from hdbscan._hdbscan_linkage import mst_linkage_core

    # Prim's algorithm. It tells which point each step adds and at what distance, but not what it is joined to.
    steps = mst_linkage_core(reachability)
    added, lengths = steps[:, 1].astype(np.intp), steps[:, 2]
    added_at = np.full(len(reachability), -1)
    added_at[added] = np.arange(len(added))
    is_in_tree = added_at < np.arange(len(added))[:, None]
    joined_to = (is_in_tree & np.isclose(reachability[added], lengths[:, None])).argmax(axis=1)
    return np.column_stack([joined_to, added]), lengths


class Validity:
    def __init__(self, points: NDArray[np.float64]) -> None:
        self.points = points
        self.known: dict[bytes, Density] = {}

    def density(self, is_member: NDArray[np.bool_]) -> Density:
        """Measure the cluster of these members, unless it has been measured already."""
        from hdbscan.validity import all_points_core_distance
        from sklearn.metrics import pairwise_distances

        if (key := is_member.tobytes()) not in self.known:
            members = self.points[is_member]
            distances = pairwise_distances(members)
            cores = all_points_core_distance(distances.copy(), members.shape[1])
            ends, lengths = spanning_tree(np.maximum(distances, np.maximum.outer(cores, cores)))
            is_inner = np.bincount(ends.ravel()) > 1
            # As in hdbscan, a tree with no inner point takes its first, and one with no inner edge takes them all.
            inner = np.flatnonzero(is_inner) if is_inner.any() else [0]
            inner_lengths = lengths[is_inner[ends].all(axis=1)]
            sparseness = inner_lengths.max() if len(inner_lengths) else lengths.max()
            self.known[key] = Density(members[inner], cores[inner], sparseness)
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
