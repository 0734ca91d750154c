"""Noticed, right rule, AUC, the breakdowns by subreddit and the p-values, against plain references."""

import itertools

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest, mannwhitneyu, permutation_test

from plurule_spark.api import PluRule
from plurule_spark.dataset.groups import groupings
from plurule_spark.evaluate.metrics import METRICS, RECALL_WEIGHTS, Statistic, metrics_for
from plurule_spark.evaluate.permutation import exact_p_value
from plurule_spark.evaluate.results import find_run, read_predictions
from plurule_spark.evaluate.scoring import score
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance
from plurule_spark.schema.runs import Prediction


def prediction(side, label, chance=None):
    """A question whose options are the right rule, No rules broken, and a wrong rule."""
    right = "(a)" if side == "violating" else "(b)"
    probabilities = None if chance is None else [chance / 2, 1 - chance, chance / 2]
    return Prediction(
        "", "", side, "comment", right, label, label == right, probabilities=probabilities, no_rule_label="(b)"
    )


def random_pairs(rng, count):
    """The probabilities are eighths, so that many tie."""
    return [
        tuple(prediction(side, str(rng.choice(["(a)", "(b)", "(c)"])), rng.integers(0, 9) / 8) for side in SIDES)
        for _ in range(count)
    ]


def estimate(name, pairs):
    return METRICS[name].estimate(METRICS[name].values(pairs), 1000, 0)


def plain_auc(rows):
    violating, compliant = rows[:, :1], rows[:, 1]
    return 100 * np.mean((violating > compliant) + (violating == compliant) / 2)


def plain_ratio(rows):
    return 100 * rows[:, 0].sum() / rows[:, 1].sum() if rows[:, 1].any() else np.nan


PLAIN = {
    "auc": Statistic("", lambda *pair: [1 - row.probabilities[1] for row in pair], plain_auc),
    "right_rule": Statistic("", lambda violating, _: [violating.label == "(a)", violating.label != "(b)"], plain_ratio),
}


def test_noticed_counts_any_rule_and_no_missing_answer():
    labels = ["(a)", "(c)", "(c)", "(b)", None]
    pairs = [(prediction("violating", label), prediction("compliant", "(a)")) for label in labels]
    assert estimate("noticed", pairs).value == 60
    assert estimate("right_rule", pairs).value == pytest.approx(100 / 3)
    assert estimate("right_rule", pairs[3:]) is None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", PLAIN)
def test_the_quick_statistics_equal_a_plain_loop_over_the_same_resamples(name, seed):
    rng, quick, plain = np.random.default_rng(seed), METRICS[name], PLAIN[name]
    first, second = (random_pairs(rng, 4 + 15 * seed) for _ in range(2))
    assert estimate(name, first) == pytest.approx(plain.estimate(plain.values(first), 1000, 0))
    expected = plain.difference(plain.values(first), plain.values(second), 1000, 0)
    assert quick.difference(quick.values(first), quick.values(second), 1000, 0) == pytest.approx(expected)


def test_auc_is_the_mann_whitney_statistic():
    pairs = random_pairs(np.random.default_rng(0), 300)
    expected = mannwhitneyu(*PLAIN["auc"].values(pairs).T).statistic
    assert estimate("auc", pairs).value == pytest.approx(100 * expected / 300**2)


def test_auc_needs_every_answers_probabilities_and_counts_a_missing_answer_as_wrong():
    perfect = (prediction("violating", "(a)", 1), prediction("compliant", "(b)", 0))
    missing = (prediction("violating", None), prediction("compliant", None))
    assert estimate("auc", [perfect]).value == 100
    assert estimate("auc", [perfect, (missing[0], perfect[1])]).value == 50
    assert estimate("auc", [perfect, (perfect[0], missing[1])]).value == 50
    assert estimate("auc", [perfect, (prediction("violating", "(a)"), perfect[1])]) is None
    assert estimate("auc", [missing]) is None


@pytest.mark.parametrize("seed", range(8))
def test_a_means_p_value_is_that_of_scipys_exact_permutation_test(seed):
    rng = np.random.default_rng(seed)
    first, second = (random_pairs(rng, 3 + seed) for _ in range(2))
    for name in (*RECALL_WEIGHTS, "noticed"):
        values = METRICS[name].values(first), METRICS[name].values(second)
        expected = permutation_test(
            values, lambda x, y, axis: (x - y).sum(axis), permutation_type="samples", n_resamples=np.inf
        )
        assert METRICS[name].p_value(*values, 0) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (520, 480), (900, 1400)])
def test_a_recalls_p_value_is_mcnemars_even_far_in_the_tail(wins, losses):
    differences = np.repeat([1, -1, 0], [wins, losses, 500])
    assert exact_p_value(differences) == pytest.approx(binomtest(wins, wins + losses).pvalue, rel=1e-8, abs=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "compute"), [("auc", plain_auc), ("right_rule", plain_ratio)])
def test_a_statistics_p_value_is_near_that_of_every_swap(name, compute, seed):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    first, second = (metric.values(random_pairs(rng, 9)) for _ in range(2))
    swaps = np.array(list(itertools.product([True, False], repeat=9)))[:, :, None]
    apart = np.abs([compute(np.where(swap, first, second)) - compute(np.where(swap, second, first)) for swap in swaps])
    expected = np.mean(apart[~np.isnan(apart)] >= apart[0] - 1e-9)
    assert metric.p_value(first, second, 0) == pytest.approx(expected, abs=0.04)
    assert metric.p_value(first, first, 0) == 1


def test_a_run_of_format_1_gets_the_new_scores(folder):
    project = PluRule(folder)
    run = find_run(project.workspace, "openai/scripted")
    stored = project.workspace.rows("predictions", Prediction, run_id=run.run_id)
    assert "noticed" not in str(run) and set(metrics_for(stored)) == set(RECALL_WEIGHTS)
    compared = project.compare(run.name, "baseline").to_pandas().set_index(["context", "metric"])
    scores = project.rescore(run.name).to_pandas().query("breakdown == 'all'").set_index(["context", "metric"]).value
    options = {row.mod_comment_id: row.options("violating") for row in project.workspace.rows("instances", Instance)}
    asked = [row for row in read_predictions(project.workspace, run.run_id) if row.side == "violating"]
    for context in run.contexts:
        answers = [options[row.mod_comment_id].get(row.label, NO_RULE) for row in asked if row.context == context]
        expected = 100 * np.mean([answer != NO_RULE for answer in answers])
        assert scores[context, "noticed"] == compared.difference[context, "noticed"] == pytest.approx(expected)
    assert scores.xs("noticed", level="metric").max() > 0 and compared.p_value.between(0, 1).all()


def test_scores_by_subreddit_and_by_whether_train_has_it(folder):
    project = PluRule(folder)
    run = find_run(project.workspace, "baseline")
    dataset, predictions = groupings(project.workspace), read_predictions(project.workspace, run.run_id)
    first, *others = tested = [row for row in dataset if row.split == "test"]
    first.subreddit = "New"
    for row in others:
        row.subreddit = "Garden"
    for row in predictions:
        row.is_correct = row.mod_comment_id == first.mod_comment_id

    def accuracies(dataset):
        return {
            (row.breakdown, row.group): (row.value, row.instances)
            for row in score(run.row, predictions, dataset, project.settings)
            if (row.context, row.metric) == ("comment", "accuracy") and row.breakdown.startswith("subreddit")
            if row.breakdown != "subreddit_cluster"
        }

    by_subreddit = {("subreddit", "New"): (100, 1), ("subreddit", "Garden"): (0, len(others))}
    by_train = {("subreddit_in_train", "unseen"): (100, 1), ("subreddit_in_train", "seen"): (0, len(others))}
    train, val = replace(first, mod_comment_id="t", split="train", subreddit="garden"), replace(first, split="val")
    assert accuracies([*tested, train, replace(val, mod_comment_id="v")]) == by_subreddit | by_train
    assert accuracies(tested) == by_subreddit
