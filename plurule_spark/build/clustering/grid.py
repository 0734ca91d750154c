"""The search over UMAP's and HDBSCAN's parameters, in pieces that can run anywhere.

It covers the whole grid, but builds each neighbour graph once, builds each HDBSCAN tree once for all
cluster sizes, and scores only the labellings that could win.

That makes it 2.4 to 3 times as fast as a plain loop (docs/performance.md), and takes private parts of umap-learn
and hdbscan. pyproject.toml therefore pins both, and a test compares the result with that of the plain loop.
"""

import copy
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


def reducer(n_neighbors: int, epochs: int, seed: int, **options: Any) -> Any:
    """An unfitted UMAP with the paper's fixed parameters."""
    from umap import UMAP

    # The compatible layout is umap-learn 0.5's, which the paper used.
    fixed = {"metric": "cosine", "min_dist": 0.0, "init": "pca", "n_jobs": 1, "compatibility_layout": True}
    return UMAP(n_neighbors=n_neighbors, n_epochs=epochs, random_state=seed, **fixed | options)


def one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. The last bits of a matrix product depend on the number, and UMAP magnifies them."""
    from threadpoolctl import threadpool_limits

    import_module("sklearn.decomposition")  # only libraries that are loaded can be limited
    return threadpool_limits(1)


def neighbour_graph(vectors: NDArray[np.float32], n_neighbors: int, epochs: int, seed: int) -> Any:
    """Run the first half of UMAP's `fit`, which all numbers of components share."""
    with one_thread():
        fitted = reducer(n_neighbors, epochs, seed, transform_mode="graph").fit(vectors)
    fitted._raw_data = None  # private: spares sending the vectors to each task, which has them already
    return fitted


def layout(graph: Any, vectors: NDArray[np.float32], n_components: int) -> NDArray[np.float32]:
    """Run the second half of UMAP's `fit` on a `neighbour_graph`, and return the points."""
    umap = copy.copy(graph)
    umap.n_components, umap.graph_ = n_components, graph.graph_.copy()
    with one_thread():
        # Private: the public `fit` would build the graph again for each number of components.
        points, _ = umap._fit_embed_data(vectors, umap.n_epochs, "pca", np.random.RandomState(umap.random_state))
    return np.asarray(points)


def map_points(vectors: NDArray[np.float32], epochs: int, seed: int) -> list[list[float]]:
    """Each item's x and y on the report's map."""
    with one_thread():
        points = reducer(MAP_NEIGHBOURS, epochs, seed, min_dist=0.3).fit_transform(vectors)
    return list(np.nan_to_num(points).tolist())


def best_clustering(graph: Any, vectors: NDArray[np.float32], n_components: int, grid: Cluster) -> Result | None:
    """The best clustering of one layout, or None if none has an allowed number of clusters."""
    from hdbscan import HDBSCAN
    from hdbscan.hdbscan_ import _tree_to_labels

    points = layout(graph, vectors, n_components).astype(np.float64)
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
        parameters = {"n_neighbors": graph.n_neighbors, "n_components": n_components}
        parameters |= {"min_cluster_size": size, "min_samples": samples}
        if np.isfinite(score := validity.dbcv(labels)):
            results.append(
                Result(score, float(np.mean(labels < 0)), parameters, labels.tolist(), probabilities.tolist())
            )
    return min(results, key=lambda result: result.rank, default=None)
