"""The grid search, spread over Spark's tasks."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark import files
from plurule_spark.build.clustering import grid
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.schema.digest import digest
from plurule_spark.settings import Cluster
from plurule_spark.spark.compute import Compute

Vectors = NDArray[np.float32]


class Search(Struct):
    best: grid.Result | None
    points: list[list[float]]  # on the map


def run_in_tasks(compute: Compute, label: str, calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Make each call in a task of its own, and return the results in order."""
    meters = compute.scratch()

    def run(call: Callable[[], Any]) -> Any:
        result, meter = call(), Meter(meters)
        meter.add(1)
        meter.report()
        # Otherwise PySpark lists its own zip files again before the next task, which takes 0.1 s.
        sys.path_importer_cache.clear()
        return result

    with bar(label, len(calls), " fits") as progress, watching(meters, progress, len(calls)):
        return compute.spark.sparkContext.parallelize(calls, len(calls)).map(run).collect()


def search_grid(compute: Compute, vectors: Vectors, settings: Cluster, seed: int, with_clusters: bool = True) -> Search:
    """The points of the map and, if `with_clusters`, the best clustering on the grid."""
    scaled = grid.scaled(settings, len(vectors))
    shared = compute.spark.sparkContext.broadcast(vectors)

    def build_graph(n_neighbors: int) -> Callable[[], Any]:
        return lambda: grid.neighbour_graph(shared.value, n_neighbors)

    def fit(n_neighbors: int, graph: Any, n_components: int) -> Callable[[], Any]:
        return lambda: grid.best_clustering(
            grid.reduced(graph, shared.value, n_components, scaled.epochs, seed), n_neighbors, scaled
        )

    def draw_map() -> Any:
        return grid.map_points(shared.value, scaled.epochs, seed)

    fits = []
    if with_clusters:
        graphs = run_in_tasks(compute, "neighbours", list(map(build_graph, scaled.n_neighbors)))
        for n_neighbors, graph in zip(scaled.n_neighbors, graphs, strict=True):
            fits += [fit(n_neighbors, graph, n_components) for n_components in scaled.n_components]
    fits.reverse()  # the slowest first, so that no worker is left with one at the end
    points, *results = run_in_tasks(compute, "clustering", [draw_map, *fits])
    shared.unpersist()
    return Search(min(filter(None, results), key=lambda result: result.rank, default=None), points)


def cached_search(
    compute: Compute, folder: str, vectors: Vectors, settings: Cluster, seed: int, with_clusters: bool
) -> Search:
    """`search_grid`, with its result kept in `folder`, so that new names or overrides do not repeat it."""
    every = msgspec.structs.asdict(settings)
    shaping = {key: value for key, value in every.items() if not key.startswith(("naming", "overrides"))}
    path = f"{folder}/{digest([hashlib.sha256(vectors.tobytes()).hexdigest(), shaping, seed, with_clusters])}.json"
    if not files.exists(path):
        files.write_bytes(path, msgspec.json.encode(search_grid(compute, vectors, settings, seed, with_clusters)))
    return msgspec.json.decode(files.read_bytes(path), type=Search)
