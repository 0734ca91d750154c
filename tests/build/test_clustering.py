import itertools

import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.build.clustering import grid, names
from plurule_spark.build.clustering.clusterer import Clusterer
from plurule_spark.build.clustering.search import search_grid
from plurule_spark.build.clustering.validity import Validity
from plurule_spark.build.resources import Resources
from plurule_spark.build.sources import Sources
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import read_runs
from plurule_spark.models.request import Request
from plurule_spark.schema.build import Membership
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.responses import Response
from tests.clusters import instances_in

SMALL_GRID = {
    "n_neighbors": [5, 12],
    "n_components": [5, 8],
    "min_cluster_size": [5, 8],
    "min_samples": [2, 5],
    "epochs": 60,
}
TOPICS = ["baking bread", "football matches", "pet cats", "guitar playing", "space rockets", "stock investing"]


def blobs(seed, groups, each, spread):
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.normal(size=(groups, 24)), each, axis=0)
    return (centres + rng.normal(size=centres.shape) * spread).astype(np.float32)


def umap_learn(**options):
    from umap import UMAP

    return UMAP(metric="cosine", init="pca", n_jobs=1, compatibility_layout=True, **options)


@pytest.mark.parametrize("n_neighbors", [2, 5, 15, 30])
def test_the_graph_equals_umap_learns(n_neighbors):
    vectors = blobs(n_neighbors, 7, 20, 1.0)
    theirs = umap_learn(n_neighbors=n_neighbors, transform_mode="graph").fit(vectors).graph_
    assert grid.neighbour_graph(vectors, n_neighbors).toarray() == pytest.approx(theirs.toarray(), abs=1e-3)


@pytest.mark.parametrize(("n_components", "min_dist"), [(2, 0.3), (10, 0.0), (20, 0.0)])
def test_layouts_are_as_faithful_and_as_tight_as_umap_learns(n_components, min_dist):
    vectors = blobs(n_components, 8, 40, 1.5)
    graph = grid.neighbour_graph(vectors, 10)
    heads, tails = graph.nonzero()

    def measures(points):
        edge_length = np.linalg.norm(points[heads] - points[tails], axis=1).mean()
        return trustworthiness(vectors, points, metric="cosine"), edge_length

    options = {"n_neighbors": 10, "n_components": n_components, "n_epochs": 200, "min_dist": min_dist}
    ours = [measures(grid.reduced(graph, vectors, n_components, 200, seed, min_dist)) for seed in range(4)]
    theirs = [measures(umap_learn(random_state=seed, **options).fit_transform(vectors)) for seed in range(4)]
    assert np.mean(ours, axis=0)[0] == pytest.approx(np.mean(theirs, axis=0)[0], abs=0.01)
    assert np.mean(ours, axis=0)[1] == pytest.approx(np.mean(theirs, axis=0)[1], rel=0.05)


@pytest.mark.parametrize("copies", [2, 20, 60])
def test_equal_texts_get_points_on_the_map(copies):
    vectors = blobs(0, 3, 20, 1.0)
    vectors[:copies] = vectors[0]
    assert np.isfinite(grid.map_points(vectors, 50, 0)).all()


def test_the_search_in_spark_tasks_finds_what_a_plain_loop_finds(job):
    from hdbscan import HDBSCAN, validity_index

    vectors, plain = blobs(0, 7, 20, 0.7), []
    settings = config.load(None, {f"cluster.{key}": value for key, value in SMALL_GRID.items()}).cluster
    for n_neighbors, n_components in itertools.product(settings.n_neighbors, settings.n_components):
        points = grid.reduced(grid.neighbour_graph(vectors, n_neighbors), vectors, n_components, settings.epochs, 0)
        for size, samples in itertools.product(settings.min_cluster_size, settings.min_samples):
            labels = HDBSCAN(min_cluster_size=size, min_samples=samples).fit(points).labels_
            if 5 <= labels.max() + 1 <= 30:
                plain.append((validity_index(points, labels), labels))

    found = search_grid(job.compute, vectors, settings, seed=0)
    score, labels = max(plain, key=lambda result: result[0])
    assert (found.best.dbcv, adjusted_rand_score(found.best.labels, labels)) == (pytest.approx(score), 1)
    assert found.points == grid.map_points(vectors, settings.epochs, 0)


@pytest.mark.parametrize("seed", range(8))
def test_dbcv_equals_hdbscans_over_labellings_that_share_clusters(seed):
    from hdbscan import validity_index

    rng = np.random.default_rng(seed)
    labels, dimensions = rng.integers(-1, 6, 120), rng.integers(2, 30)
    points = rng.normal(size=(7, dimensions))[labels] * 3 + rng.normal(size=(120, dimensions))
    points[:10] = points[10:20]  # equal rules give equal points
    validity = Validity(points)
    for own in (labels, np.minimum(labels, 3), np.where(labels == 5, -1, labels), np.r_[[6] * 3, labels[3:]]):
        assert validity.dbcv(own) == pytest.approx(validity_index(points, own), abs=1e-12)


def test_the_layout_does_not_depend_on_the_threads_that_a_task_is_given():
    vectors, found = np.random.default_rng(0).normal(size=(860, 384)).astype(np.float32), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(grid.reduced(grid.neighbour_graph(vectors, 10), vectors, 15, 20, 0))
    assert np.array_equal(*found)


def test_a_small_dataset_gets_a_scaled_grid_and_names_from_a_real_model(job):
    job.settings = config.load(None, {"cluster.epochs": 60, "cluster.naming_samples": 2, "cluster.n_components": [5]})
    angles = ["news about", "help with", "photos of", "fans of", "questions on", "jokes about", "all about", "tips for"]
    items = [
        Membership("subreddit", f"s{n}", None, f"{angle} {topic}")
        for n, (topic, angle) in enumerate(itertools.product(TOPICS, angles))
    ]
    given = Resources(job, "clusters", Sources(job.workspace))
    clusterer = Clusterer(job.settings, job.compute, given.embeddings, given.models, given.cache_folder, given.notes)
    clusterer.cluster([*items, rule := Membership("rule", "s0", "Be kind", "Be kind")])
    assert adjusted_rand_score([item.cluster for item in items], np.repeat(range(6), 8)) > 0.9
    assert any(word in items[0].cluster.lower() for word in ("bak", "bread", "food", "cook"))
    assert rule.cluster == "Other"
    assert "too few" in given.notes["remarks"][0] and "scaled down" in given.notes["remarks"][1]


def test_keep_leaves_the_releases_clusters_and_places_every_item(mapped, released):
    theirs = {row.mod_comment_id: row for row in released.workspace.rows("instances", Instance, split="val")}
    assert all(row == theirs[row.mod_comment_id] for row in mapped.workspace.rows("instances", Instance))
    points = [(row.x, row.y) for row in mapped.workspace.rows("clusters", Membership)]
    assert len(points) == 120 and np.isfinite(points).all()


def test_clustering_a_build_anew_leaves_it_and_its_runs_current(finished_demo, demo_copy, spark):
    project = PluRule(demo_copy, "demo", {"images.folder": f"{finished_demo.place}/sample/images"}, spark)
    project.cluster()
    after = project.workspace.manifest.stages
    assert after["clusters"].token != finished_demo.workspace.manifest.stages["clusters"].token
    project.build()
    assert project.workspace.manifest.stages == after
    assert instances_in(demo_copy) == instances_in(finished_demo.place)
    assert all(run.is_current for run in read_runs(project.workspace))


def test_the_most_frequent_name_wins_and_is_not_given_twice():
    texts = ["Long reasoning</think>**video games**", 'The topic is "Video Games".', "Sport", "A name that rambles on"]
    responses = [Response("k", "stop", text) for text in texts] + [Response("k", "length", "Sport")] * 3
    proposals = [names.name_in(Request.of(), response) for response in responses]
    assert names.vote(proposals, set(), "Cluster 0") == "Video Games"
    assert names.vote(proposals, {"video games"}, "Cluster 0") == "Video Games 2"
    assert names.vote(proposals[3:], set(), "Cluster 0") == "Cluster 0"


@pytest.mark.parametrize(
    ("finish", "text", "name"),
    [
        ("length", 'post flair," and "flair', "Post Flair"),
        ("stop", "anime.", "Anime"),
        ("stop", 'no self promotion"', "Self Promotion"),
        ("stop", 'Do not"', None),
        ("length", "video ga", None),
    ],
)
def test_a_started_answer_is_read_up_to_its_closing_quote(finish, text, name):
    member = Membership("subreddit", "cats", None, "Subreddit: r/cats\nTitle: r/Cats\nDescription: Meow")
    request = names.naming_requests([member], config.load().cluster, can_continue=True)[0]
    assert request.parts[0].startswith("- Cats Meow\n")
    assert names.name_in(request, Response("k", finish, text)) == name


def test_overrides_rename_and_merge(tmp_path):
    path = tmp_path / "overrides.yaml"
    path.write_bytes("\ufeffrules:\r\n  2: Café\r\n  No: Café\r\n  Junk: Other\r\nsubreddits:\r\n".encode())
    members = [
        Membership("rule", "s", "r", "", number - 1, name)
        for number, name in enumerate(["Other", "Spam", "No", "Tea", "Junk"])
    ]
    names.apply_overrides(members, names.read_overrides(str(path))["rule"], str(path))
    assert [(row.cluster_id, row.cluster) for row in members] == [
        (-1, "Other"),
        (0, "Spam"),
        (1, "Café"),
        (1, "Café"),
        (-1, "Other"),
    ]
    with pytest.raises(UserError, match="'Spma', which is no cluster.*0 Spam"):
        names.apply_overrides(members, {"Spma": "Ads"}, str(path))
    path.write_text("Spam,Ads\n")
    with pytest.raises(UserError, match="overrides.yaml must be YAML"):
        names.read_overrides(str(path))
