import itertools

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from plurule_spark import config
from plurule_spark.clustering import grid, names
from plurule_spark.clustering.membership import Membership
from plurule_spark.errors import UserError
from plurule_spark.models.request import Response
from plurule_spark.stages.clusters import cluster_items, search_grid

SMALL_GRID = {
    "n_neighbors": [5, 12],
    "n_components": [5, 8],
    "min_cluster_size": [5, 8],
    "min_samples": [2, 5],
    "epochs": 60,
}
TOPICS = ["baking bread", "football matches", "pet cats", "guitar playing", "space rockets", "stock investing"]


def test_the_search_in_spark_tasks_finds_what_a_plain_loop_finds(job):
    from hdbscan import HDBSCAN, validity_index

    rng = np.random.default_rng(0)
    vectors = (np.repeat(rng.normal(size=(7, 24)), 20, axis=0) + rng.normal(size=(140, 24)) * 0.7).astype(np.float32)
    job.settings = config.load(None, {f"cluster.{key}": value for key, value in SMALL_GRID.items()})
    plain = []
    for n_neighbors, n_components in itertools.product(SMALL_GRID["n_neighbors"], SMALL_GRID["n_components"]):
        points = grid.reducer(n_neighbors, 60, 0, n_components=n_components).fit_transform(vectors).astype(np.float64)
        for size, samples in itertools.product(SMALL_GRID["min_cluster_size"], SMALL_GRID["min_samples"]):
            labels = HDBSCAN(min_cluster_size=size, min_samples=samples).fit(points).labels_
            plain += [(validity_index(points, labels), labels)] if 5 <= labels.max() + 1 <= 30 else []
    found = search_grid(job, vectors)
    score, labels = max(plain, key=lambda result: result[0])
    assert (found.best.dbcv, adjusted_rand_score(found.best.labels, labels)) == (pytest.approx(score), 1)
    assert np.shape(found.points) == (140, 2)


def test_a_small_dataset_gets_a_scaled_grid_and_names_from_a_real_model(job):
    job.settings = config.load(None, {"cluster.epochs": 60, "cluster.naming_samples": 2, "cluster.n_components": [5]})
    angles = ["news about", "help with", "photos of", "fans of", "questions on", "jokes about", "all about", "tips for"]
    items = [
        Membership("subreddit", f"s{n}", None, f"{angle} {topic}")
        for n, (topic, angle) in enumerate(itertools.product(TOPICS, angles))
    ]
    cluster_items(job, [*items, rule := Membership("rule", "s0", "Be kind", "Be kind")])
    assert adjusted_rand_score([item.cluster for item in items], np.repeat(range(6), 8)) > 0.9
    assert any(word in items[0].cluster.lower() for word in ("bak", "bread", "food", "cook"))
    assert rule.cluster == "Other"
    assert "too few" in job.notes["remarks"][0] and "scaled down" in job.notes["remarks"][1]


def test_the_most_frequent_name_wins_and_is_not_given_twice():
    texts = ["Long reasoning</think>**video games**", 'The topic is "Video Games".', "Sport", "A name that rambles on"]
    responses = [Response("k", "stop", text) for text in texts] + [Response("k", "length", "Sport")] * 3
    assert names.vote(responses, set(), "Cluster 0") == "Video Games"
    assert names.vote(responses, {"video games"}, "Cluster 0") == "Video Games 2"
    assert names.vote(responses[3:], set(), "Cluster 0") == "Cluster 0"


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
