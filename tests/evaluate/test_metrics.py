import random

import numpy as np
import pytest
from scipy.stats import spearmanr

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.dataset.groups import Grouping
from plurule_spark.evaluate.bootstrap import mean_with_interval
from plurule_spark.evaluate.metrics import METRICS, RECALL_WEIGHTS, Mean, Statistic
from plurule_spark.evaluate.results import find_run, read_predictions
from plurule_spark.evaluate.scoring import score
from plurule_spark.report.findings import scored_runs
from plurule_spark.report.tables import detail_tables, score_tables
from plurule_spark.schema.instance import SIDES
from plurule_spark.schema.runs import Prediction, Run

SETTINGS = config.load()
PAPERS_METRICS = {name: METRICS[name] for name in RECALL_WEIGHTS}


def pairs_of(marks):
    return [
        tuple(
            Prediction("", "", side, "comment", "(a)", is_correct=bool(mark))
            for side, mark in zip(SIDES, row, strict=True)
        )
        for row in marks
    ]


def test_the_papers_recalls_weigh_as_it_says():
    marks = np.array([[number < 426, number < 727] for number in range(1000)], np.int64)
    scores = {
        name: round(metric.estimate(metric.values(pairs_of(marks)), 100, 0).value, 1)
        for name, metric in PAPERS_METRICS.items()
    }
    assert (scores["violating_recall"], scores["compliant_recall"], scores["weighted_accuracy"]) == (42.6, 72.7, 52.6)


@pytest.mark.parametrize("seed", range(6))
def test_intervals_agree_with_a_plain_resampling_loop(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 120))
    marks = (rng.random((count, 1)) < [0.4, 0.7]).astype(np.int64)
    other = rng.integers(0, 2, marks.shape) if seed % 2 else np.zeros_like(marks)  # for a paired difference
    resampled = np.array([(marks - other)[rng.integers(0, count, count)].mean(0) for _ in range(20_000)])
    for name, metric in PAPERS_METRICS.items():
        _, low, high = metric.difference(metric.values(pairs_of(marks)), metric.values(pairs_of(other)), 100_000, 0)
        plain = np.percentile(100 * resampled @ RECALL_WEIGHTS[name] / sum(RECALL_WEIGHTS[name]), [2.5, 97.5])
        assert [low, high] == pytest.approx(plain, abs=100 / count / sum(RECALL_WEIGHTS[name]) + 1e-9)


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
    rows = {(m.context, m.breakdown, m.group, m.metric): m for m in score(run, predictions, dataset, SETTINGS)}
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


# The two examples of the docs.
BOTH_RIGHT = Mean("Both right", lambda violating, compliant: violating.is_correct and compliant.is_correct)
WORSE_RECALL = Statistic(
    "Worse recall",
    numbers=lambda violating, compliant: [violating.is_correct, compliant.is_correct],
    compute=lambda rows: 100 * rows.mean(axis=0).min(),
)


def test_a_new_metric_is_stored_compared_and_reported(folder, monkeypatch):
    monkeypatch.setitem(METRICS, "both_right", BOTH_RIGHT)
    monkeypatch.setitem(METRICS, "worse_recall", WORSE_RECALL)
    monkeypatch.setitem(METRICS, "undefined", Statistic("Undefined", lambda *_: [np.nan], np.mean))
    project = PluRule(folder)
    run = project.rescore("openai/scripted")
    assert "worse recall" in str(run) and "undefined" not in str(run)
    rows = find_run(project.workspace, run.run_id).to_pandas().query("context == 'comment'")
    breakdowns = rows.groupby("metric").breakdown.agg(set)
    assert breakdowns["both_right"] == breakdowns["accuracy"] > breakdowns["worse_recall"] == {"all"}
    overall = rows.query("breakdown == 'all'").set_index("metric").value
    assert overall["worse_recall"] == pytest.approx(min(overall["violating_recall"], overall["compliant_recall"]))
    wrong = {
        row.mod_comment_id
        for row in read_predictions(project.workspace, run.run_id)
        if row.context == "comment" and not row.is_correct
    }
    assert overall["both_right"] == pytest.approx(100 - 100 * len(wrong) / run.instances)
    comparison = project.compare(run.run_id, "baseline")
    assert "worse recall" in str(comparison) and "undefined" not in comparison.differences["comment"]
    for name in ("both_right", "worse_recall"):  # the baseline scores 0 on each
        assert comparison.differences["comment"][name].value == pytest.approx(overall[name])
    runs, _ = scored_runs(project.workspace, project.settings)
    tables = {table.title: table for table in score_tables(runs) + detail_tables(runs)}
    assert len(tables["Worse recall"].rows) == len(tables["Both right"].rows) == 2
    assert tables["Scores by subreddit"].header[-1] == "Both right"


def test_a_statistic_has_the_intervals_of_the_same_mean_from_2000_paired_resamples():
    sizes, rng = [], np.random.default_rng(0)

    def mean(rows):
        sizes.append(len(rows))
        return 100 * rows.mean()

    slow, fast = Statistic("", WORSE_RECALL.numbers, mean), METRICS["accuracy"]
    first, second = (pairs_of(rng.integers(0, 2, (400, 2))) for _ in range(2))
    expected = fast.estimate(fast.values(first), 100_000, 0)
    assert slow.estimate(slow.values(first), 100_000, 0) == pytest.approx(expected, abs=0.4)
    assert sizes == [400] * 2001
    expected = fast.difference(fast.values(first), fast.values(second), 100_000, 0)
    assert slow.difference(slow.values(first), slow.values(second), 100_000, 0) == pytest.approx(expected, abs=0.6)
    assert slow.difference(slow.values(first), slow.values(first), 100_000, 0) == (0, 0, 0)


def test_a_mean_refuses_fractions():
    with pytest.raises(TypeError):
        Mean("", lambda *_: 0.5).values(pairs_of([(0, 1)]))


def test_swapping_two_runs_mirrors_the_interval_of_their_difference():
    for seed in range(30):
        differences = np.random.default_rng(seed).choice([-2, -1, 0, 1, 2, 2], 500)
        value, low, high = mean_with_interval(differences, 1000, 0)
        assert mean_with_interval(-differences, 1000, 0) == (-value, -high, -low)
