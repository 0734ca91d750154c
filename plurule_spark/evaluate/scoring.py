"""A run's rows of `metrics`: every metric, overall and by group, from its predictions alone."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from plurule_spark.dataset.groups import Grouping, cluster_sizes, counted_languages
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import Mean, Values, means, metrics_for, pairs_by_context
from plurule_spark.schema.runs import FAILURES, Metric, Prediction, Run
from plurule_spark.settings import Settings

Group = tuple[str, str]  # a breakdown, and one of its groups
OVERALL = ("all", "all")


def positions_by_group(
    instances: Sequence[Grouping], dataset: Sequence[Grouping], settings: Settings
) -> dict[Group, list[int]]:
    languages = counted_languages((row.language for row in dataset), settings)
    in_train = {row.subreddit.lower() for row in dataset if row.split == "train"}
    groups = defaultdict(list)
    for position, row in enumerate(instances):
        groups[OVERALL].append(position)
        groups["subreddit", row.subreddit].append(position)
        groups["subreddit_cluster", row.subreddit_cluster].append(position)
        groups["rule_cluster", row.rule_cluster].append(position)
        if row.language in languages:
            groups["language", row.language].append(position)
        if row.evidence:
            groups["evidence", row.evidence].append(position)
        if month := row.month:
            groups["month", month].append(position)
        if in_train:  # a workspace without its train split cannot tell
            groups["subreddit_in_train", "seen" if row.subreddit.lower() in in_train else "unseen"].append(position)
    return dict(sorted(groups.items()))


def points_by_group(values: Values, groups: dict[Group, list[int]]) -> Iterator[tuple[Group, tuple[int, ...]]]:
    """The points of each group's instances, sorted."""
    points = values.tolist()
    for group, positions in groups.items():
        yield group, tuple(sorted([points[position] for position in positions]))


def spearman(left: Sequence[float], right: Sequence[float]) -> tuple[float | None, float | None]:
    """Spearman's rho and its p-value, where they are defined."""
    if len(left) < 3 or len(set(left)) < 2 or len(set(right)) < 2:
        return None, None
    from scipy.stats import spearmanr

    rho, p_value = spearmanr(left, right)
    return float(rho), float(p_value)


def diagnostics(predictions: Sequence[Prediction]) -> dict[str, float]:
    """The percentage of each kind of failure, and the numbers of images."""
    outcomes = Counter(row.outcome for row in predictions)
    # The free text ran out of tokens, and the label was then chosen all the same, as in the paper.
    text_cut = [row for row in predictions if row.finish_reason == "length" and row.label]
    return {
        **{kind: 100 * outcomes[kind] / len(predictions) for kind in FAILURES},
        "text_cut": 100 * len(text_cut) / len(predictions),
        "images_wanted": sum(row.images_wanted for row in predictions),
        "images_shown": sum(row.images_shown for row in predictions),
    }


def score(run: Run, predictions: Sequence[Prediction], dataset: Sequence[Grouping], settings: Settings) -> list[Metric]:
    """The run's rows of `metrics`. `dataset` holds the instances of every split."""
    # The run's own seed and resamples, so that it has the same intervals wherever it is shown.
    used = json.loads(run.settings)
    resamples, seed = used["eval"]["resamples"], used["seed"]
    asked = {row.mod_comment_id for row in predictions}
    instances = [row for row in dataset if row.mod_comment_id in asked]
    groups, metrics = positions_by_group(instances, dataset, settings), metrics_for(predictions)
    sizes_by_measure, coverage = cluster_sizes(dataset), run.instances / run.split_instances
    rows: list[Metric] = []

    def add(
        context: str, group: Group, name: str, value: float | None, low: float | None = None, high: float | None = None
    ) -> None:
        count = len(groups.get(group, instances))
        row = Metric(run.run_id, context, *group, name, value, low, high, count, coverage, run.is_complete)
        row.trained_on = run.trained_on
        rows.append(row)

    @cache  # most subreddits and months have a few instances, so the same points recur
    def mean(name: str, points: tuple[int, ...]) -> Estimate:
        return means()[name].estimate(np.array(points), resamples, seed)

    values: dict[str, dict[str, Values]] = {}
    for context, pairs in pairs_by_context(predictions, [row.mod_comment_id for row in instances]).items():
        level = values[context] = {name: metric.values(pairs) for name, metric in metrics.items()}
        for name, metric in metrics.items():
            if isinstance(metric, Mean):
                for group, points in points_by_group(level[name], groups):
                    add(context, group, name, *mean(name, points))
            elif estimate := metric.estimate(level[name], resamples, seed):
                add(context, OVERALL, name, *estimate)
        for name, value in diagnostics([row for pair in pairs for row in pair]).items():
            add(context, OVERALL, name, value)
        for measure, sizes in sizes_by_measure.items():
            clusters = [name for name in sorted(sizes) if ("rule_cluster", name) in groups]
            accuracies = [float(level["accuracy"][groups["rule_cluster", name]].mean()) for name in clusters]
            rho, p_value = spearman(accuracies, [sizes[name] for name in clusters])
            add(context, ("universality", measure), "spearman_rho", rho)
            add(context, ("universality", measure), "spearman_p", p_value)
    for earlier, later in pairwise(CONTEXTS):
        if earlier in values and later in values:
            for name, metric in metrics.items():
                if change := metric.difference(values[later][name], values[earlier][name], resamples, seed):
                    add(later, OVERALL, f"{name}_change", *change)
    return rows
