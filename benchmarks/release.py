"""The verbs on the authors' release, and its clusters. These suites need --release."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.bench import Bench, plurule, row, seconds
from plurule_spark.clustering import grid
from plurule_spark.clustering.membership import KINDS, Membership, distinct
from plurule_spark.config import Cluster
from plurule_spark.instance import Instance
from plurule_spark.reclustering import items_with_clusters
from plurule_spark.stages.clusters import Vectors, embed, search_grid
from plurule_spark.stages.embeddings import as_matrix
from plurule_spark.workspace import Workspace


def verbs(bench: Bench) -> None:
    place = bench.scratch()

    def timed(name: str, *arguments: object) -> None:
        row(
            f"`{name}` on the release",
            f"{seconds(partial(plurule, *name.split(), *arguments, '--workspace', place)):.1f} s",
        )

    timed("import", bench.release)
    timed("eval --model baseline", "--split", "val")
    timed("status")
    timed("show", Workspace(place).select("instances", ["mod_comment_id"])[0]["mod_comment_id"])
    timed("audit")
    timed("export", "--out", bench.scratch())
    timed("report")


def plain_loop(vectors: Vectors, settings: Cluster) -> float:
    from hdbscan import HDBSCAN

    best = -1.0
    for n_neighbors, n_components in product(settings.n_neighbors, settings.n_components):
        points = (
            grid.reducer(n_neighbors, settings.epochs, 0, n_components=n_components)
            .fit_transform(vectors)
            .astype(np.float64)
        )
        for size, samples in product(settings.min_cluster_size, settings.min_samples):
            labels = HDBSCAN(min_cluster_size=size, min_samples=samples).fit(points).labels_
            score = grid.dbcv(points, labels)
            if settings.min_clusters <= labels.max() + 1 <= settings.max_clusters and score > best:
                best = score
    return best


def clusters(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    (project := bench.project()).import_release(str(bench.release))
    theirs = distinct(
        item for own in project.workspace.rows("instances", Instance) for item in items_with_clusters(own, True)
    )
    row("`cluster` on the release, in a running session", f"{seconds(project.cluster):.0f} s")
    ours, notes = (
        distinct(project.workspace.rows("clusters", Membership)),
        project.workspace.manifest.stages["clusters"].notes,
    )
    for kind in KINDS:
        labels = [[item.cluster_id for item in items if item.kind == kind] for items in (ours, theirs)]
        found = f"{notes[kind]['clusters']} clusters, DBCV {notes[kind]['dbcv']:.3f}, noise {notes[kind]['noise']:.1%}"
        row(
            f"Its {len(labels[0]):,} {kind}s",
            found,
            "the authors' clusters",
            f"AMI {adjusted_mutual_info_score(*labels):.2f}",
        )
    with (job := project.job()).writing():
        items = [item for item in ours if item.kind == "subreddit"]
        known = embed(job, items)
        vectors, scores = as_matrix([known[item.text] for item in items]), []
        grid.reducer(5, 10, 0).fit(vectors)  # neither side is timed on compiling
        search = seconds(lambda: search_grid(job, vectors, with_map=False))
        plain = seconds(lambda: scores.append(plain_loop(vectors, job.settings.cluster)))
    found = f"{search:.0f} s, DBCV {notes['subreddit']['dbcv']:.3f}"
    row(
        "The grid search over its subreddits",
        found,
        f"a plain loop: {plain:.0f} s, DBCV {scores[0]:.3f}",
        f"{plain / search:.2f} times as fast",
    )
