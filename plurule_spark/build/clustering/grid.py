"""The search over UMAP's and HDBSCAN's parameters, in pieces that can run anywhere.

It covers the whole grid, but builds each neighbour graph once, builds each HDBSCAN tree once for all
cluster sizes, and scores only the labellings that could win.

That takes a private part of hdbscan. pyproject.toml therefore pins it, and a test compares the result with that of
a plain loop.
"""

from contextlib import AbstractContextManager
from importlib import import_module
from itertools import product
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark.build.clustering.validity import Validity
from plurule_spark.settings import Cluster

FEWEST_ITEMS = 40
MAP_NEIGHBOURS = 15


class Result(Struct):
    """The clustering at one point of the grid."""

    dbcv: float
    noise: float
    parameters: dict[str, int]
    labels: list[int]
    probabilities: list[float]

    @property
    def rank(self) -> tuple[float, float, list[int]]:
        """A sort key that puts the best first. The parameters break ties, so the order of the tasks decides nothing."""
        return -self.dbcv, self.noise, list(self.parameters.values())


def scaled(settings: Cluster, count: int) -> Cluster:
    """The settings with a grid that suits `count` items. The paper's grid needs a few hundred."""
    scale = min(1.0, count / (2 * settings.min_clusters * max(settings.min_cluster_size)))

    def shrunk(values: list[int], least: int) -> list[int]:
        return sorted({min(max(min(least, value), round(value * scale)), count // 3) for value in values})

    return msgspec.structs.replace(
        settings,
        n_neighbors=shrunk(settings.n_neighbors, 4),
        n_components=shrunk(settings.n_components, 3),
        min_cluster_size=shrunk(settings.min_cluster_size, 4),
        min_samples=shrunk(settings.min_samples, 2),
    )


def one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. The last bits of a matrix product depend on the number, and UMAP magnifies them."""
    from threadpoolctl import threadpool_limits

    import_module("sklearn.decomposition")  # only libraries that are loaded can be limited
    return threadpool_limits(1)


def neighbour_graph(vectors: NDArray[np.float32], n_neighbors: int) -> Any:
    """UMAP's graph of the vectors as a sparse matrix, which all numbers of components share."""
    from plurule_spark.build.clustering.neighbours import fuzzy_graph

    with one_thread():
        return fuzzy_graph(vectors, n_neighbors)


def reduced(
    graph: Any, vectors: NDArray[np.float32], n_components: int, epochs: int, seed: int, min_dist: float = 0.0
) -> NDArray[np.float64]:
    """UMAP's points for the vectors, given their `neighbour_graph`."""
    from plurule_spark.build.clustering.layout import layout

    with one_thread():
        return layout(graph, vectors, n_components, epochs, seed, min_dist).astype(np.float64)


def map_points(vectors: NDArray[np.float32], epochs: int, seed: int) -> list[list[float]]:
    """Each item's x and y on the report's map."""
    graph = neighbour_graph(vectors, MAP_NEIGHBOURS)
    return list(reduced(graph, vectors, 2, epochs, seed, min_dist=0.3).tolist())


def best_clustering(points: NDArray[np.float64], n_neighbors: int, grid: Cluster) -> Result | None:
    """The best clustering of one layout, or None if none has an allowed number of clusters."""
    from hdbscan import HDBSCAN
    from hdbscan.hdbscan_ import _tree_to_labels

    trees = {
        n: HDBSCAN(min_samples=n, core_dist_n_jobs=1).fit(points).single_linkage_tree_.to_numpy()
        for n in grid.min_samples
    }
    results, seen, validity = [], set(), Validity(points)
    for size, samples in product(grid.min_cluster_size, grid.min_samples):
        # Private: the public `fit` would build the tree again for each cluster size.
        labels, probabilities, *_ = _tree_to_labels(points, trees[samples], size)
        if labels.tobytes() in seen or not grid.min_clusters <= labels.max() + 1 <= grid.max_clusters:
            continue
        seen.add(labels.tobytes())
        parameters = {"n_neighbors": n_neighbors, "n_components": points.shape[1]}
        parameters |= {"min_cluster_size": size, "min_samples": samples}
        if np.isfinite(score := validity.dbcv(labels)):
            results.append(
                Result(score, float(np.mean(labels < 0)), parameters, labels.tolist(), probabilities.tolist())
            )
    return min(results, key=lambda result: result.rank, default=None)
