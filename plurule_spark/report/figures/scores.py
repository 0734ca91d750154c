"""The charts of one split's runs, in the order of the page."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from plurule_spark.dataset.groups import Grouping, cluster_sizes
from plurule_spark.report.cells import Table
from plurule_spark.report.figures.chart import Chart
from plurule_spark.report.figures.clusters import cluster_charts, universality_charts
from plurule_spark.report.figures.groups import community_charts, evidence_charts, language_charts
from plurule_spark.report.figures.mistakes import confusion_charts, kind_charts
from plurule_spark.report.figures.months import month_charts
from plurule_spark.report.figures.tradeoff import tradeoff_charts
from plurule_spark.report.findings import ScoredRun
from plurule_spark.report.ranking import best_first

MAX_RUNS = 8


def with_remark(charts: Iterable[Chart], runs: Sequence[ScoredRun]) -> list[Chart]:
    """These charts, with captions that say so if some of the runs are left out."""
    if len(runs) <= MAX_RUNS:
        return list(charts)
    remark = f"Of the {len(runs)} runs, only the first {MAX_RUNS} of the ranking have charts."
    return [replace(chart, caption=f"{chart.caption} {remark}") for chart in charts]


def mistake_charts(runs: Sequence[ScoredRun], confusions: Table) -> list[Chart]:
    """What one split's runs get wrong, and what they could trade."""
    best = best_first(runs)[:MAX_RUNS]
    return with_remark([*kind_charts(best), *confusion_charts(best, confusions), *tradeoff_charts(best)], runs)


def breakdown_charts(runs: Sequence[ScoredRun], dataset: Sequence[Grouping]) -> list[Chart]:
    """The scores of one split's runs by group. `dataset` holds every split."""
    best, sizes = best_first(runs)[:MAX_RUNS], cluster_sizes(dataset)
    charts = [
        *community_charts(best),
        *month_charts(best, dataset),
        *evidence_charts(best),
        *language_charts(best, dataset),
    ]
    # The baseline's charts say nothing, since it scores alike on every instance.
    opened = next((scored for scored in best if np.ptp(scored.points[scored.level, "accuracy"])), None)
    for scored in best:
        folded = scored is not opened
        charts += [*cluster_charts(scored, folded), *universality_charts(scored, sizes, folded)]
    return with_remark(charts, runs)
