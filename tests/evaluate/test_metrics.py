import random

import numpy as np
import pytest
from scipy.stats import spearmanr

from plurule_spark import config
from plurule_spark.dataset.groups import Grouping
from plurule_spark.evaluate.metrics import SCORES, compute, scores_of
from plurule_spark.evaluate.results import Run
from plurule_spark.schema.instance import SIDES
from plurule_spark.schema.runs import Prediction

SETTINGS = config.load()


def test_the_papers_recalls_weigh_as_it_says():
    marks = np.array([[number < 426, number < 727] for number in range(1000)], np.int64)
    scores = {name: round(values[0], 1) for name, values in scores_of(marks, SETTINGS)}
    assert (scores["violating_recall"], scores["compliant_recall"], scores["weighted_accuracy"]) == (42.6, 72.7, 52.6)


@pytest.mark.parametrize("seed", range(6))
def test_intervals_agree_with_a_plain_resampling_loop(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 120))
    marks = (rng.random((count, 1)) < [0.4, 0.7]).astype(np.int64)
    if seed % 2:
        marks -= rng.integers(0, 2, marks.shape)  # a paired difference
    resampled = np.array([marks[rng.integers(0, count, count)].mean(0) for _ in range(20_000)])
    for name, (_, low, high) in scores_of(marks, SETTINGS):
        plain = np.percentile(100 * resampled @ SCORES[name] / sum(SCORES[name]), [2.5, 97.5])
        assert [low, high] == pytest.approx(plain, abs=100 / count / sum(SCORES[name]) + 1e-9)


def test_breakdowns_changes_and_correlations():
    rng = random.Random(1)
    dataset = [
        Grouping(
            f"m{n}",
            "test" if n % 2 else "train",
            f"s{n % 17}",
            f"r{n % 5}",
            "fr" if n < 10 else "de" if n < 19 else "en",
            "Games",
            f"k{int(n**0.4)}",
        )
        for n in range(200)
    ]
    scored = [row for row in dataset if row.split == "test"]
    predictions = [
        Prediction(
            "run",
            row.mod_comment_id,
            side,
            context,
            "(a)",
            is_correct=context == "discussion" or rng.random() < 0.5,
            outcome="answered",
        )
        for context in ("comment", "discussion", "images")
        for row in scored
        for side in SIDES
    ]
    run = Run(
        *["run"] * 2,
        None,
        [],
        "test",
        [],
        "two_step",
        None,
        100,
        125,
        25,
        0,
        [],
        None,
        0,
        True,
        '{"seed": 0, "eval": {"resamples": 1000}}',
        "v",
        "0",
        0,
    )
    rows = {(m.context, m.breakdown, m.group, m.metric): m for m in compute(run, predictions, dataset, SETTINGS)}
    assert {group for _, breakdown, group, _ in rows if breakdown == "language"} == {"en", "fr"}
    assert rows["comment", "language", "fr", "accuracy"].instances == 5
    accuracy = 100 * np.mean([row.is_correct for row in predictions if row.context == "comment"])
    assert rows["discussion", "all", "all", "accuracy_change"].value == pytest.approx(100 - accuracy)
    assert ("images", "all", "all", "accuracy_change") not in rows
    clusters = sorted({row.rule_cluster for row in scored})
    expected = spearmanr(
        [rows["comment", "rule_cluster", name, "accuracy"].value for name in clusters],
        [len({row.subreddit for row in dataset if row.rule_cluster == name}) for name in clusters],
    )
    found = [rows["comment", "universality", "subreddits", name].value for name in ("spearman_rho", "spearman_p")]
    assert found == pytest.approx(list(expected))
    assert {row.coverage for row in rows.values()} == {0.8}
