"""Scores, intervals and breakdowns, from predictions alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from plurule_spark.config import Settings
from plurule_spark.dataset.groups import Grouping, cluster_reach, counted_languages
from plurule_spark.dataset.prompts import CONTEXTS
from plurule_spark.evaluate.bootstrap import mean_with_interval
from plurule_spark.evaluate.results import Run
from plurule_spark.schema.instance import SIDES
from plurule_spark.schema.runs import FAILURES, Metric, Prediction

# The weights of the violating and the compliant side.
SCORES = {"accuracy": (1, 1), "violating_recall": (1, 0), "compliant_recall": (0, 1), "weighted_accuracy": (2, 1)}
Marks = NDArray[np.int64]  # a row per instance and a column per side: 1 for right


def weigh(violating: float, compliant: float, score: str) -> float:
    weights = SCORES[score]
    return (weights[0] * violating + weights[1] * compliant) / sum(weights)


def scores_of(marks: Marks, settings: Settings) -> Iterator[tuple[str, list[float]]]:
    """Each score and its interval, in percent. Marks can also be differences of marks."""
    for name, weights in SCORES.items():
        values = mean_with_interval(marks @ weights, settings.eval.resamples, settings.seed)
        yield name, [100 * value / sum(weights) for value in values]


def marks_by_context(predictions: Sequence[Prediction], ids: Sequence[str]) -> dict[str, Marks]:
    right = {(row.context, row.mod_comment_id, row.side): row.is_correct for row in predictions}
    asked = {row.context for row in predictions}
    return {
        context: np.array([[right[context, name, side] for side in SIDES] for name in ids], np.int64)
        for context in CONTEXTS
        if context in asked
    }


def members(scored: Sequence[Grouping], languages: set[str]) -> dict[tuple[str, str], list[int]]:
    groups = defaultdict(list)
    for position, row in enumerate(scored):
        groups["all", "all"].append(position)
        groups["subreddit_cluster", row.subreddit_cluster].append(position)
        groups["rule_cluster", row.rule_cluster].append(position)
        if row.language in languages:
            groups["language", row.language].append(position)
    return dict(sorted(groups.items()))


def spearman(left: Sequence[float], right: Sequence[float]) -> tuple[float | None, float | None]:
    if len(left) < 3 or len(set(left)) < 2 or len(set(right)) < 2:
        return None, None
    from scipy.stats import spearmanr

    rho, p_value = spearmanr(left, right)
    return float(rho), float(p_value)


def tallies(predictions: Sequence[Prediction]) -> dict[str, float]:
    outcomes = Counter(row.outcome for row in predictions)
    return {
        **{kind: 100 * outcomes[kind] / len(predictions) for kind in FAILURES},
        # The free text ran out of tokens, and the label was then chosen all the same, as in the paper.
        "text_cut": 100
        * sum(row.finish_reason == "length" and bool(row.label) for row in predictions)
        / len(predictions),
        "images_wanted": sum(row.images_wanted for row in predictions),
        "images_shown": sum(row.images_shown for row in predictions),
    }


def compute(
    run: Run, predictions: Sequence[Prediction], dataset: Sequence[Grouping], settings: Settings
) -> list[Metric]:
    # The run's own seed and resamples, so that every showing of it has the same intervals.
    used = msgspec.json.decode(run.settings)
    resampling = msgspec.structs.replace(settings.eval, resamples=used["eval"]["resamples"])
    settings = msgspec.structs.replace(settings, seed=used["seed"], eval=resampling)
    asked = {row.mod_comment_id for row in predictions}
    scored = [row for row in dataset if row.mod_comment_id in asked]
    marks = marks_by_context(predictions, [row.mod_comment_id for row in scored])
    groups, reach = members(scored, counted_languages(dataset, settings)), cluster_reach(dataset)
    rows: list[Metric] = []

    def add(context: str, group: tuple[str, str], name: str, values: Sequence[float | None], count: int) -> None:
        value, low, high = [*values, None, None][:3]
        coverage = run.instances / run.split_instances
        rows.append(Metric(run.run_id, context, *group, name, value, low, high, count, coverage, run.is_complete))

    for context, level in marks.items():
        for group, positions in groups.items():
            for name, values in scores_of(level[positions], settings):
                add(context, group, name, values, len(positions))
        for name, value in tallies([row for row in predictions if row.context == context]).items():
            add(context, ("all", "all"), name, [value], len(scored))
        for measure, sizes in reach.items():
            clusters = [name for name in sorted(sizes) if ("rule_cluster", name) in groups]
            accuracies = [float(level[groups["rule_cluster", name]].mean()) for name in clusters]
            rho, p_value = spearman(accuracies, [sizes[name] for name in clusters])
            add(context, ("universality", measure), "spearman_rho", [rho], len(scored))
            add(context, ("universality", measure), "spearman_p", [p_value], len(scored))
    for earlier, later in pairwise(CONTEXTS):
        if earlier in marks and later in marks:
            for name, values in scores_of(marks[later] - marks[earlier], settings):
                add(later, ("all", "all"), f"{name}_change", values, len(scored))
    return rows
