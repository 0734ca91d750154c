"""The kinds of panel that several charts use: bars, and scores with their intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from plurule_spark.report.cells import SMALL_GROUP, Score, size_remark
from plurule_spark.report.figures.chart import PADDING, Panel
from plurule_spark.report.figures.markup import Tip
from plurule_spark.report.figures.style import BLUE, COLOURS, LINE_HEIGHT, SHAPES, text_width, wrapped
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.runs import Metric

INTERVALS = (
    "Lines are 95% intervals, and there is none where all instances scored alike. "
    f"A hollow mark is a small group, with under {SMALL_GROUP} instances."
)
MAX_ROWS = 40
LABEL_WIDTH = 114
LEGEND_LINE = 14
BASELINE = {"color": "#666666", "linestyle": "--", "linewidth": 0.8, "zorder": 0}


class Bar(NamedTuple):
    """One row of a bar chart."""

    name: str
    length: float
    label: str  # at the bar's end
    value: str  # on hover
    colour: str = BLUE
    marker: str | None = None  # the shape that stands for it on a map


class Rows:
    """The named rows of a panel, from the top. Each is as tall as its wrapped name, and y is in points.

    Each line of a name is wrapped on its own, to at most `max_lines`.
    """

    def __init__(self, names: Sequence[str], max_lines: int | None, least_height: float = 0) -> None:
        self.labels = [
            [line for part in name.split("\n") for line in wrapped(part, LABEL_WIDTH, max_lines)] for name in names
        ]
        heights = [max(LINE_HEIGHT * len(lines) + 4, least_height) for lines in self.labels]
        self.spans = list(pairwise(accumulate(heights, initial=0.0)))
        self.middles = [(top + bottom) / 2 for top, bottom in self.spans]
        self.height = sum(heights)
        self.width = 3 * PADDING + max(text_width(line) for lines in self.labels for line in lines)

    def draw(self, axes: Any) -> None:
        axes.set(ylim=(self.height, 0), yticks=[])
        for lines, middle in zip(self.labels, self.middles, strict=True):  # ticks would take several times as long
            axes.text(-0.04, middle, "\n".join(lines), ha="right", va="center", transform=axes.get_yaxis_transform())


def marked_if_small(text: str, instances: int) -> str:
    remark = size_remark(instances)
    return f"{text} ({remark})" if remark else text


def run_name(scored: ScoredRun) -> str:
    return marked_if_small(f"{scored.label}, {scored.level} level", len(scored.ids))


def counted(count: int, noun: str = "instance") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def described(row: Metric) -> str:
    """A score as a tooltip gives it."""
    return marked_if_small(f"{Score.of(row)}, {counted(row.instances)}", row.instances)


def plot_scores(
    axes: Any, places: Sequence[float], rows: Sequence[Metric], vertical: bool = False, series: int = 0
) -> None:
    """Draw each score as a mark with its interval. That of a small group is hollow."""
    colour, placed = COLOURS[series], list(zip(places, rows, strict=True))
    if intervals := [(place, row.low, row.high) for place, row in placed if row.low != row.high]:
        draw_lines = axes.vlines if vertical else axes.hlines
        draw_lines(*zip(*intervals, strict=True), color=colour, linewidth=0.9)
    large = [(place, row.value) for place, row in placed if row.instances >= SMALL_GROUP]
    small = [(place, row.value) for place, row in placed if row.instances < SMALL_GROUP]
    for points, fill in ((large, colour), (small, "white")):
        if points:
            along, values = zip(*points, strict=True)
            x, y = (along, values) if vertical else (values, along)
            axes.plot(x, y, SHAPES[series], color=colour, markerfacecolor=fill, markersize=4)


def accuracy_axis(axes: Any) -> None:
    """Run the y axis from 0 to 100, with a line at the baseline's 50."""
    axes.axhline(50, **BASELINE)
    axes.set(ylim=(-4, 104), yticks=range(0, 101, 25), ylabel="Accuracy (%)")


def score_ticks(scores: Iterable[Mapping[str, Metric]]) -> range:
    """Round ticks that span all these intervals and the baseline's 50, so that a chart's panels have one scale."""
    ends = [50, *(end for own in scores for row in own.values() for end in (row.low, row.high) if end is not None)]
    for step in (5, 10, 25):
        ticks = range(step * math.floor(min(ends) / step), step * math.ceil(max(ends) / step) + 1, step)
        if 2 <= len(ticks) <= 6:
            return ticks
    return range(40, 61, 10)  # every score is 50


def add_legend(axes: Any) -> None:
    """List the labelled artists under the x axis. The panel needs `LEGEND_LINE` more room below for each."""
    corner = (1, -34 / axes.bbox.height)
    axes.legend(loc="upper right", bbox_to_anchor=corner, frameon=False, borderpad=0, borderaxespad=0, labelspacing=0.3)


def score_panel(
    title: str,
    names: Sequence[str],
    series: Mapping[str, Sequence[Metric | None]],
    ticks: range,
    axis: str = "Accuracy (%)",
    max_lines: int | None = 2,
) -> Panel:
    """A row for each name, with a mark for each series that has a score there."""
    rows = Rows(names, max_lines, least_height=7 * len(series) + 4)
    has_legend = len(series) > 1
    limits = (ticks[0] - ticks.step / 5, ticks[-1] + ticks.step / 5)

    def draw(axes: Any) -> list[Tip]:
        rows.draw(axes)
        axes.axvline(50, **BASELINE)
        axes.set(xlim=limits, xticks=ticks, xlabel=axis)
        tips = []
        for number, (label, scores) in enumerate(series.items()):
            places, present = [], []
            for name, middle, score in zip(names, rows.middles, scores, strict=True):
                if score:
                    place = middle + 7 * (number - (len(series) - 1) / 2)
                    reach = 3.5 if has_legend else 7
                    subject = f"{name}, {label}" if has_legend else name
                    tips.append(Tip(subject, described(score), limits, (place - reach, place + reach)))
                    places.append(place)
                    present.append(score)
            plot_scores(axes, places, present, series=number)
            axes.plot([], [], SHAPES[number], color=COLOURS[number], markersize=4, label=label)
        if has_legend:
            add_legend(axes)
            axes.hlines([top for top, _ in rows.spans[1:]], *limits, color="#E2E5E9", linewidth=0.6, zorder=0)
        return tips

    below = 34 + LEGEND_LINE * len(series) if has_legend else 34
    return Panel(title, draw, rows.height, rows.width, below)


def bar_panel(title: str, bars: Sequence[Bar], longest: float | None = None, max_lines: int | None = 2) -> Panel:
    """A row for each bar. Panels with the same `longest` have the same scale."""
    rows = Rows([bar.name for bar in bars], max_lines)
    scale = longest or max(bar.length for bar in bars) or 1
    limits = (-0.16 * scale if bars[0].marker else 0, 1.7 * scale)  # room for the marker and the label

    def draw(axes: Any) -> list[Tip]:
        rows.draw(axes)
        axes.set(xlim=limits, xticks=[])
        axes.spines[["left", "bottom"]].set_visible(False)
        colours = [bar.colour for bar in bars]
        axes.hlines(rows.middles, 0, [bar.length for bar in bars], colors=colours, linewidth=9, capstyle="butt")
        for bar, middle in zip(bars, rows.middles, strict=True):
            axes.text(bar.length + 0.03 * scale, middle, bar.label, va="center")
            if bar.marker:
                axes.plot(-0.1 * scale, middle, bar.marker, color=bar.colour, markersize=4.5)
        return [Tip(bar.name, bar.value, limits, span) for bar, span in zip(bars, rows.spans, strict=True)]

    left = 3 * PADDING + LABEL_WIDTH if longest else rows.width
    return Panel(title, draw, rows.height, left, PADDING)
