"""The paper's charts of one run by cluster: accuracy, the two recalls and universality."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.ticker import MaxNLocator

from plurule_spark.dataset.clusters import KINDS
from plurule_spark.report.figures.chart import Chart, Panel, draw_chart
from plurule_spark.report.figures.markup import Tip
from plurule_spark.report.figures.panels import (
    INTERVALS,
    MAX_ROWS,
    accuracy_axis,
    counted,
    described,
    plot_scores,
    run_name,
    score_panel,
    score_ticks,
)
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import OTHER

SCORES = {"Accuracy": ["accuracy"], "Recall": ["violating_recall", "compliant_recall"]}


def cluster_charts(scored: ScoredRun, folded: bool) -> Iterator[Chart]:
    """The run's accuracy in each cluster, and its two recalls."""
    names, caption = {}, f"Sorted by accuracy. {INTERVALS}"
    for kind in KINDS:
        accuracy = scored.by_group(f"{kind}_cluster", "accuracy")
        if set(accuracy) - {OTHER}:
            largest = sorted(accuracy.values(), key=lambda row: -row.instances)[:MAX_ROWS]
            names[kind] = [row.group for row in sorted(largest, key=lambda row: -(row.value or 0))]
        if len(accuracy) > MAX_ROWS:
            caption += f" Only the {MAX_ROWS} largest {kind} clusters are drawn."
    if not names:
        return
    for what, scores in SCORES.items():
        panels = []
        ticks = score_ticks(scored.by_group(f"{kind}_cluster", score) for kind in names for score in scores)
        for kind, clusters in names.items():
            by_score = {score.replace("_", " "): scored.by_group(f"{kind}_cluster", score) for score in scores}
            series = {score: [rows[name] for name in clusters] for score, rows in by_score.items()}
            panels.append(score_panel(f"{kind.capitalize()} clusters", clusters, series, ticks, f"{what} (%)"))
        name, title = f"{what.lower()}_by_cluster_{scored.run.run_id}", f"{what} by cluster: {run_name(scored)}"
        yield draw_chart(name, title, f"The {' and '.join(series)} in each cluster. {caption}", panels, folded)


def universality_panel(scored: ScoredRun, measure: str, sizes: Mapping[str, int]) -> Panel:
    rows = [row for name, row in scored.by_group("rule_cluster", "accuracy").items() if name in sizes]
    rows = sorted(rows, key=lambda row: -row.instances)[:MAX_ROWS]
    places = [sizes[row.group] for row in rows]

    def draw(axes: Any) -> list[Tip]:
        accuracy_axis(axes)
        axes.set(xlim=(0, 1.05 * max(places)), xlabel=f"{measure.capitalize()} in the rule cluster")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        plot_scores(axes, places, rows, vertical=True)
        reach, tips = 0.015 * max(places), []
        for size, row in zip(places, rows, strict=True):
            name, value = f"{row.group}, {counted(size, measure.removesuffix('s'))}", row.value or 0
            tips.append(Tip(name, described(row), (size - reach, size + reach), (value - 2.5, value + 2.5)))
        return tips

    rho, p_value = (scored.by_group("universality", name)[measure].value for name in ("spearman_rho", "spearman_p"))
    correlation = "Spearman's rho is undefined" if rho is None else f"Spearman's rho = {rho:.2f}, p = {p_value:.2g}"
    return Panel(f"By {measure}: {correlation}", draw)


def universality_charts(scored: ScoredRun, sizes: Mapping[str, Mapping[str, int]], folded: bool) -> Iterator[Chart]:
    """The run's accuracy in each rule cluster against the cluster's size, where it has three or more."""
    clusters = set(scored.by_group("rule_cluster", "accuracy")) & set(sizes["rules"])
    if len(clusters) < 3:
        return
    caption = f"Are widespread kinds of rule easier? Each mark is a rule cluster other than Other. {INTERVALS}"
    if len(clusters) > MAX_ROWS:
        caption += f" Only the {MAX_ROWS} largest are drawn, and rho is over all of them."
    panels = [universality_panel(scored, measure, counts) for measure, counts in sizes.items()]
    name, title = f"universality_{scored.run.run_id}", f"Universality: {run_name(scored)}"
    yield draw_chart(name, title, caption, panels, folded)
