"""Accuracy over time, in which a drop after a model's training cut-off shows."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from plurule_spark.dataset.groups import Grouping
from plurule_spark.evaluate.metrics import means
from plurule_spark.report.figures.chart import Chart, Panel, draw_chart
from plurule_spark.report.figures.markup import Tip
from plurule_spark.report.figures.panels import INTERVALS, accuracy_axis, described, plot_scores, run_name
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.runs import Metric

MAX_PERIODS = 36
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def period_of(month: str, unit: str) -> int:
    """The number of the month, quarter or year that holds a month such as 2026-01."""
    year, number = map(int, month.split("-"))
    return (12 * year + number - 1) // MONTHS_IN[unit]


def period_name(period: int, unit: str) -> str:
    year, month = divmod(period * MONTHS_IN[unit], 12)
    return {"month": f"{year}-{month + 1:02}", "quarter": f"{year} Q{month // 3 + 1}", "year": str(year)}[unit]


def accuracy_by_period(scored: ScoredRun, months: Mapping[str, str | None], unit: str) -> dict[int, Metric]:
    """The run's accuracy in each period, with an interval as its other scores have. `months` is by instance."""
    positions = defaultdict(list)
    for position, name in enumerate(scored.ids.tolist()):
        if month := months[name]:
            positions[period_of(month, unit)].append(position)
    points, used, rows = scored.points[scored.level, "accuracy"], json.loads(scored.run.row.settings), {}
    for period, own in sorted(positions.items()):
        estimate = means()["accuracy"].estimate(points[own], used["eval"]["resamples"], used["seed"])
        group = period_name(period, unit)
        rows[period] = Metric(scored.run.run_id, scored.level, unit, group, "accuracy", *estimate, len(own))
    return rows


def time_panel(title: str, rows: Mapping[int, Metric], periods: range, unit: str) -> Panel:
    def draw(axes: Any) -> list[Tip]:
        accuracy_axis(axes)
        step = (len(periods) + 3) // 4
        ticks = periods[step // 2 :: step]
        axes.set_xticks(ticks, [period_name(period, unit) for period in ticks])
        axes.set_xlim(periods.start - 1, periods.stop)
        plot_scores(axes, list(rows), list(rows.values()), vertical=True)
        return [Tip(row.group, described(row), (at - 0.5, at + 0.5), (-4, 104)) for at, row in rows.items()]

    return Panel(title, draw, height=110, below=22)


def month_charts(runs: Sequence[ScoredRun], dataset: Sequence[Grouping]) -> Iterator[Chart]:
    """A panel for each run that spans several months. A long span is drawn by quarter or by year."""
    runs = [scored for scored in runs if len(scored.by_group("month", "accuracy")) > 1]
    if not runs:
        return
    months = {row.mod_comment_id: row.month for row in dataset}
    span = sorted(month for scored in runs for month in scored.by_group("month", "accuracy"))
    for unit in MONTHS_IN:
        periods = range(period_of(span[0], unit), period_of(span[-1], unit) + 1)
        if len(periods) <= MAX_PERIODS:
            break
    panels = [time_panel(run_name(run), accuracy_by_period(run, months, unit), periods, unit) for run in runs]
    caption = (
        "By the date of the violating comment, in UTC. A drop after a model's training cut-off suggests that it "
        f"had seen the earlier comments. {INTERVALS}"
    )
    yield draw_chart("accuracy_by_month", f"Accuracy by {unit}", caption, panels)
