"""The charts of one split's runs, in the order of the page."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from plurule_spark.dataset.groups import Grouping, cluster_sizes
from plurule_spark.report.cells import Table
from plurule_spark.report.figures.chart import Chart
from plurule_spark.report.figures.clusters import cluster_charts, universality_charts
from plurule_spark.report.figures.groups import community_charts, evidence_charts, language_charts
from plurule_spark.report.figures.mistakes import confusion_charts, kind_charts
from plurule_spark.report.figures.months import month_charts
from plurule_spark.report.figures.tradeoff import tradeoff_charts
from plurule_spark.report.findings import ScoredRun

MAX_RUNS = 8


def most_accurate(runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    return sorted(runs, key=lambda scored: -(scored.by_group("all", "accuracy")["all"].value or 0))[:MAX_RUNS]


def with_remark(charts: Iterable[Chart], runs: Sequence[ScoredRun]) -> list[Chart]:
    """These charts, with captions that say so if some of the runs are left out."""
    if len(runs) <= MAX_RUNS:
        return list(charts)
    remark = f"Of the {len(runs)} runs, only the {MAX_RUNS} most accurate have charts."
    return [replace(chart, caption=f"{chart.caption} {remark}") for chart in charts]


def mistake_charts(runs: Sequence[ScoredRun], confusions: Table) -> list[Chart]:
    """What one split's runs get wrong, and what they could trade."""
    best = most_accurate(runs)
    return with_remark([*kind_charts(best), *confusion_charts(best, confusions), *tradeoff_charts(best)], runs)


def breakdown_charts(runs: Sequence[ScoredRun], dataset: Sequence[Grouping]) -> list[Chart]:
    """The scores of one split's runs by group. `dataset` holds every split."""
    best, sizes = most_accurate(runs), cluster_sizes(dataset)
    charts = [
        *community_charts(best),
        *month_charts(best, dataset),
        *evidence_charts(best),
        *language_charts(best, dataset),
    ]
    for scored in best:
        folded = scored is not best[0]
        charts += [*cluster_charts(scored, folded), *universality_charts(scored, sizes, folded)]
    return with_remark(charts, runs)
