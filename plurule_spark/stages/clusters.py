"""`clusters`: a row for each subreddit of the dataset and each violated rule, with its cluster and map point."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import islice, product
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark import files
from plurule_spark.asking import ask_all
from plurule_spark.clustering import grid, names
from plurule_spark.clustering.membership import KINDS, Membership, distinct, items_of
from plurule_spark.job import Job
from plurule_spark.models.catalog import resolve
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.stages.embeddings import as_matrix, with_vectors
from plurule_spark.workspace import digest

Vectors = NDArray[np.float32]


class Search(Struct):
    best: grid.Result | None
    points: list[list[float]]


def on_executors(job: Job, label: str, work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    meters = job.scratch()

    def run(numbered: tuple[int, Any]) -> Any:
        result, meter = work(numbered[1]), Meter(meters, numbered[0])
        meter.done = 1
        meter.report()
        # Otherwise PySpark lists its own zip files again before the next task, which takes 0.1 s.
        sys.path_importer_cache.clear()
        return result

    with bar(label, len(pieces), " fits") as progress, watching(meters, progress, len(pieces)):
        return job.spark.sparkContext.parallelize(list(enumerate(pieces)), len(pieces)).map(run).collect()


def search_grid(job: Job, vectors: Vectors, with_map: bool = True, with_clusters: bool = True) -> Search:
    own, seed = grid.scaled(job.settings.cluster, len(vectors)), job.settings.seed
    shared = job.spark.sparkContext.broadcast(vectors)

    def build_graph(n_neighbors: int) -> Any:
        return grid.neighbour_graph(shared.value, n_neighbors, own.epochs, seed)

    def fit(piece: tuple[Any, int] | None) -> Any:
        if piece is None:
            return grid.map_points(shared.value, own.epochs, seed)
        return grid.best_clustering(piece[0], shared.value, piece[1], own)

    graphs = on_executors(job, "neighbours", build_graph, own.n_neighbors) if with_clusters else []
    # The slowest first, so that no worker is left with one at the end.
    pieces = [*[None] * with_map, *product(graphs[::-1], own.n_components[::-1])]
    results = on_executors(job, "clustering", fit, pieces)
    shared.unpersist()
    best = min(filter(None, results[with_map:]), key=lambda result: result.rank, default=None)
    return Search(best, results[0] if with_map else [])


def remembered_search(job: Job, vectors: Vectors, with_clusters: bool) -> Search:
    """New names or overrides do not repeat the search."""
    how = {
        key: value
        for key, value in msgspec.structs.asdict(job.settings.cluster).items()
        if not key.startswith(("naming", "overrides"))
    }
    key = digest([hashlib.sha256(vectors.tobytes()).hexdigest(), how, job.settings.seed, with_clusters])
    if not files.exists(place := job.workspace.own(f"journal/clusters/{key}.json")):
        files.write_bytes(place, msgspec.json.encode(search_grid(job, vectors, with_clusters=with_clusters)))
    return msgspec.json.decode(files.read_bytes(place), type=Search)


def embed(job: Job, items: Sequence[Membership]) -> dict[str, bytes]:
    texts = job.spark.createDataFrame(
        [(text, False) for text in {item.text for item in items}], "text string, is_query boolean"
    )
    return {row.text: row.vector for row in with_vectors(job, texts, one_by_one=True).collect()}


def place_items(job: Job, own: Sequence[Membership], vectors: Vectors, keep: bool) -> list[list[Membership]]:
    """Sets the map points and the cluster ids. Returns each new cluster's members, the most typical first."""
    kind, settings = own[0].kind, job.settings.cluster
    search = remembered_search(job, vectors, not keep)
    for item, point in zip(own, search.points, strict=True):
        item.x, item.y = point
    if not (best := search.best):
        job.notes["remarks"] += [
            f"no setting gives {settings.min_clusters} to {settings.max_clusters} clusters of {kind}s, so all are Other"
        ] * (not keep)
        return []
    for item, label, probability in zip(own, best.labels, best.probabilities, strict=True):
        item.cluster_id, item.probability = label, probability
    count, is_scaled = max(best.labels) + 1, grid.scaled(settings, len(own)) != grid.scaled(settings, 10**9)
    job.notes[kind] = {"clusters": count, "dbcv": best.dbcv, "noise": best.noise, **best.parameters}
    job.notes["remarks"].append(
        f"{len(own):,} {kind}s: {count} clusters, DBCV {best.dbcv:.3f}, noise {best.noise:.1%}"
        + ", on a grid scaled down for so few" * is_scaled
    )
    groups = [np.flatnonzero(np.array(best.labels) == label) for label in range(count)]
    return [
        [own[row] for row in rows[np.argsort(-vectors[rows] @ vectors[rows].mean(0), kind="stable")]] for rows in groups
    ]


def name_clusters(job: Job, groups: Sequence[Sequence[Membership]]) -> None:
    settings = job.settings.cluster
    model = resolve(settings.naming_model, job.settings)
    requests = [ask for members in groups for ask in names.naming_requests(members, settings, model.can_continue)]
    proposals = map(names.name_in, requests, ask_all(job, model, requests, "naming"))
    taken: Mapping[str, set[str]] = {kind: set() for kind in KINDS}
    for members in groups:
        first, own = members[0], list(islice(proposals, settings.naming_samples))
        name = names.vote(own, taken[first.kind], f"Cluster {first.cluster_id}")
        taken[first.kind].add(name)
        for member in members:
            member.cluster = name


def cluster_items(job: Job, items: Sequence[Membership], keep: bool = False) -> None:
    """Fills the items in. With `keep`, their clusters stay and they only get their points on the maps."""
    settings = job.settings.cluster
    overrides = names.read_overrides(settings.overrides)
    by_kind = {kind: [item for item in items if item.kind == kind] for kind in KINDS}
    enough = [own for own in by_kind.values() if len(own) >= grid.FEWEST_ITEMS]
    job.notes["remarks"] = [
        f"{len(own)} {kind}s are too few to cluster ({grid.FEWEST_ITEMS} are needed)"
        + ", so all are Other" * (not keep)
        for kind, own in by_kind.items()
        if len(own) < grid.FEWEST_ITEMS
    ]
    vectors = embed(job, [item for own in enough for item in own]) if enough else {}
    groups = [
        group
        for own in enough
        for group in place_items(job, own, as_matrix([vectors[item.text] for item in own]), keep)
    ]
    if groups:
        name_clusters(job, groups)
    for kind, renames in overrides.items():
        names.apply_overrides(by_kind[kind], renames, settings.overrides)


def clusters(job: Job, pairs: DataFrame, verdicts: DataFrame, subreddits: DataFrame) -> DataFrame:
    rule = F.get("rules", F.col("rule_index").cast("int") - 1)
    violated = (
        pairs.join(verdicts.where("drop_reason IS NULL"), "mod_comment_id", "left_semi")
        .join(subreddits, "subreddit")
        .select("subreddit", "title", "description", rule.short_name_clean, rule.rule_comprehensive)
    )
    items = distinct(item for row in violated.collect() for item in items_of(*row))
    if job.settings.cluster.enabled and items:
        cluster_items(job, items)
    return job.frame(items, Membership)
