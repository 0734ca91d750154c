"""The trade between the two recalls, for runs that give probabilities."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from plurule_spark.report.figures.chart import Chart, Panel, draw_chart
from plurule_spark.report.figures.markup import Tip
from plurule_spark.report.figures.panels import LEGEND_LINE, add_legend, run_name
from plurule_spark.report.figures.style import BLACK, BLUE, RED
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import label
from plurule_spark.schema.runs import Prediction

MAX_THRESHOLDS = 41
CAPTION = (
    "A comment is flagged when its probability of breaking any rule reaches a threshold, and each dot is one "
    "threshold. Compliant recall is the share of compliant comments that are not flagged. Noticed is the share of "
    "violating comments that are flagged. Violating recall is the share that are flagged and whose likeliest rule is "
    "the right one. A question with no answer counts as wrong at every threshold. "
    "The run's own answers need not follow one threshold, so their star can lie off the curve."
)


class Point(NamedTuple):
    """The scores at one threshold, in percent."""

    threshold: float
    compliant_recall: float
    noticed: float
    violating_recall: float


def likeliest_rule(row: Prediction) -> str | None:
    """The label of the likeliest option other than "No rules broken"."""
    chances = {label(position): chance for position, chance in enumerate(row.probabilities or [])}
    return max((name for name in chances if name != row.no_rule_label), key=chances.__getitem__, default=None)


def curve(predictions: Sequence[Prediction]) -> list[Point]:
    """The scores from flagging every comment to flagging none. It is empty unless every answer has probabilities."""
    violating = [row for row in predictions if row.side == "violating"]
    compliant = [row for row in predictions if row.side == "compliant"]
    # A question with no label has NaN, which is neither above a threshold nor below it.
    of_violating, of_compliant = (
        np.array([row.violation_probability if row.label else None for row in side], float)
        for side in (violating, compliant)
    )
    both = np.concatenate([of_violating, of_compliant])
    known = both[~np.isnan(both)]
    if not len(known) or len(known) < sum(1 for row in predictions if row.label):
        return []
    right = np.array([likeliest_rule(row) == row.answer for row in violating])
    thresholds = np.unique(np.quantile(known, np.linspace(0, 1, MAX_THRESHOLDS), method="nearest"))
    points = []
    for threshold in [*thresholds.tolist(), np.inf]:
        flagged = of_violating >= threshold
        shares = (np.mean(of_compliant < threshold), np.mean(flagged), np.mean(flagged & right))
        points.append(Point(threshold, *(100 * float(share) for share in shares)))
    return points


def curve_panel(scored: ScoredRun, points: Sequence[Point]) -> Panel:
    own = [scored.by_group("all", name)["all"].value or 0 for name in ("compliant_recall", "violating_recall")]

    def around(value: float) -> tuple[float, float]:
        return value - 2, value + 2

    def draw(axes: Any) -> list[Tip]:
        _, compliant, noticed, violating = zip(*points, strict=True)
        axes.plot(compliant, noticed, ".--", color=BLUE, linewidth=1, markersize=3, label="noticed")
        axes.plot(compliant, violating, ".-", color=RED, linewidth=1, markersize=3, label="violating recall")
        axes.plot(*own, "*", color=BLACK, markersize=7, label="the two recalls of its own answers")
        axes.set(xlim=(-4, 104), xticks=range(0, 101, 25), xlabel="Compliant recall (%)")
        axes.set(ylim=(-4, 104), yticks=range(0, 101, 25), ylabel="Violating comments (%)")
        add_legend(axes)
        tips = []
        for point in points:
            name = "Nothing flagged" if point.threshold == np.inf else f"Threshold {point.threshold:.6g}"
            value = (
                f"compliant recall {point.compliant_recall:.1f}%, noticed {point.noticed:.1f}%, "
                f"violating recall {point.violating_recall:.1f}%"
            )
            tips.append(Tip(name, value, around(point.compliant_recall), around(point.noticed), listed=False))
            tips.append(Tip(name, value, around(point.compliant_recall), around(point.violating_recall)))
        value = f"compliant recall {own[0]:.1f}%, violating recall {own[1]:.1f}%"
        return [*tips, Tip("Its own answers", value, around(own[0]), around(own[1]))]

    return Panel(run_name(scored), draw, height=160, below=34 + 3 * LEGEND_LINE)


def tradeoff_charts(runs: Sequence[ScoredRun]) -> Iterator[Chart]:
    panels = []
    for scored in runs:
        points = curve([row for row in scored.predictions if row.context == scored.level])
        if len(points) > 2:  # one probability for every comment leaves nothing to trade
            panels.append(curve_panel(scored, points))
    if panels:
        yield draw_chart("recall_tradeoff", "The trade between the two recalls", CAPTION, panels)
