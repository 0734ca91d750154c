"""Clusters of the authors' release, and the grid search beside a plain loop. It needs --release."""

import warnings
from itertools import product

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.bench import Bench, plurule, row, seconds
from plurule_spark.api import PluRule
from plurule_spark.build.clustering import grid
from plurule_spark.build.clustering.clusterer import Clusterer
from plurule_spark.build.clustering.search import Vectors, search_grid
from plurule_spark.build.recluster import items_in
from plurule_spark.build.resources import Resources
from plurule_spark.build.sources import Sources
from plurule_spark.build.tasks.embedding import as_matrix
from plurule_spark.dataset.clusters import KINDS, distinct
from plurule_spark.schema.build import Membership
from plurule_spark.settings import Cluster


def plain_loop(vectors: Vectors, settings: Cluster) -> float:
    from hdbscan import HDBSCAN, validity_index

    grid.map_points(vectors, settings.epochs, 0)  # the search draws the map too
    best = -1.0
    for n_neighbors, n_components in product(settings.n_neighbors, settings.n_components):
        with grid.one_thread():  # costs no time at this size, and gives both sides the same layouts
            reducer = grid.reducer(n_neighbors, settings.epochs, 0, n_components=n_components)
            points = reducer.fit_transform(vectors).astype(np.float64)
        for size, samples in product(settings.min_cluster_size, settings.min_samples):
            labels = HDBSCAN(min_cluster_size=size, min_samples=samples).fit(points).labels_
            score = validity_index(points, labels)
            if settings.min_clusters <= labels.max() + 1 <= settings.max_clusters and score > best:
                best = score
    return best


def race(project: PluRule, vectors: Vectors, kind: str) -> None:
    found, scores, settings = [], [], project.settings.cluster
    with (job := project.job()).writing():
        # Neither side is timed on importing and compiling UMAP.
        search_grid(job.compute, vectors[: grid.FEWEST_ITEMS], settings, 0)
        search = seconds(lambda: found.append(search_grid(job.compute, vectors, settings, 0).best))
    grid.reducer(5, 10, 0).fit(vectors)
    plain = seconds(lambda: scores.append(plain_loop(vectors, settings)))
    assert found[0]
    row(
        f"The grid search over its {kind}s",
        f"{search:.0f} s, DBCV {found[0].dbcv:.3f}",
        f"a plain loop: {plain:.0f} s, DBCV {scores[0]:.3f}",
        f"{plain / search:.2f} times as fast",
    )


def clusters(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    (project := bench.project()).import_release(str(bench.release))
    job = PluRule(project.place, spark=bench.spark).job()
    theirs = distinct(items_in(job.read("instances"), with_present_clusters=True))
    row(
        "`plurule cluster` on the release", f"{seconds(lambda: plurule('cluster', '--workspace', project.place)):.0f} s"
    )
    project = PluRule(project.place, spark=bench.spark)
    ours = distinct(project.workspace.rows("clusters", Membership))
    with (job := project.job()).writing():
        given = Resources(job, "clusters", Sources(job.workspace))
        known = Clusterer(job.settings, job.compute, given.embeddings, given.models, given.cache_folder, {}).embed(ours)
    for kind in KINDS:
        notes = project.workspace.manifest.stages["clusters"].notes[kind]
        labels = [[item.cluster_id for item in items if item.kind == kind] for items in (ours, theirs)]
        row(
            f"Its {len(labels[0]):,} {kind}s",
            f"{notes['clusters']} clusters, DBCV {notes['dbcv']:.3f}, noise {notes['noise']:.1%}",
            "the authors' clusters",
            f"AMI {adjusted_mutual_info_score(*labels):.2f}",
        )
        race(project, as_matrix([known[item.text] for item in ours if item.kind == kind]), kind)
