"""The report's charts. Colour never carries a meaning alone: a shape or a label repeats it."""

import io
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plurule_spark.dataset.clusters import KINDS
from plurule_spark.dataset.groups import Grouping, cluster_sizes
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.build import Membership
from plurule_spark.schema.instance import OTHER
from plurule_spark.schema.runs import Metric

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY, BLACK = COLOURS = (
    "#0072B2 #D55E00 #009E73 #E69F00 #CC79A7 #56B4E9 #000000".split()
)
GREY = "#BBBBBB"
SHAPES = "o^sDvPX"
WIDTH, ROW_HEIGHT = 11, 0.21
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a cluster's name may hold a dollar sign
    "pdf.fonttype": 42,
}


@dataclass
class Chart:
    name: str
    caption: str
    figure: Any

    def encoded(self, form: str) -> bytes:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(stream := io.BytesIO(), format=form, dpi=130)
        self.figure.set_layout_engine("none")  # laid out once, for both formats
        return stream.getvalue()


def styled() -> Any:
    """A context in which charts get the report's style."""
    return matplotlib.rc_context(STYLE)


def new_figure(height: float, rows: int, columns: int, title: str = "", **options: Any) -> tuple[Any, Any]:
    figure = Figure((WIDTH, height), layout="constrained")
    if title:
        figure.suptitle(textwrap.fill(title, 125))
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def shortened(name: str) -> str:
    return name if len(name) <= 28 else name[:27] + "…"


def name_rows(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def plot_intervals(axes: Any, places: Any, rows: Sequence[Metric], vertical: bool = False, **style: Any) -> None:
    """Draw each value as a dot with its interval."""
    values, low, high = np.array([[row.value, row.low, row.high] for row in rows], float).reshape(-1, 3).T
    errors = {"yerr" if vertical else "xerr": np.clip([values - low, high - values], 0, None)}
    axes.errorbar(
        *((places, values) if vertical else (values, places)),
        **errors,
        linestyle="",
        markersize=4.5,
        elinewidth=1,
        **style,
    )


def percent_axis(axes: Any, label: str, vertical: bool = False) -> None:
    """Run an axis from 0 to 100, with a dashed line at the baseline's 50."""
    line = {"color": "#666666", "linestyle": "--", "linewidth": 0.9}
    if vertical:
        axes.axhline(50, **line)
        axes.set(ylim=(-4, 104), ylabel=label)
    else:
        axes.axvline(50, **line)
        axes.set(xlim=(-3, 103), xlabel=label)


def score_distribution(notes: dict[str, Any]) -> Chart:
    figure, ((axes,),) = new_figure(3.2, 1, 1)
    counts = np.array(notes["histogram"])
    edges = np.linspace(-1, 1, len(counts) + 1)
    axes.stairs(counts, edges, fill=True, color=SKY)
    for key, name, colour, dashes in (("min_score", "match", RED, "-"), ("ambiguous_score", "ambiguity", BLACK, ":")):
        axes.axvline(notes[key], color=colour, linestyle=dashes, label=f"{name} threshold {notes[key]:.5f}")
    least = min(edges[np.argmax(counts > 0)], notes["min_score"], notes["ambiguous_score"])
    axes.set(xlim=(least - 0.03, 1.02), xlabel="Cosine of a reply and a rule", ylabel="Pairs of reply and rule")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return Chart("score_distribution", f"The pooled scores of {notes['sampled_replies']:,} sampled replies.", figure)


def maps(dataset: Sequence[Grouping], points: Sequence[Membership]) -> Chart:
    """The instances per cluster, beside maps of the subreddits and rules where those have coordinates."""
    sizes = {kind: Counter(getattr(row, f"{kind}_cluster") for row in dataset).most_common() for kind in KINDS}
    placed = [point for point in points if point.x is not None]
    heights = [max(3.6 if placed else 0.9, ROW_HEIGHT * len(sizes[kind])) + 0.8 for kind in KINDS]
    shape = (2, 2) if placed else (1, 2)
    figure, grid = new_figure(
        sum(heights) if placed else max(heights), *shape, height_ratios=heights if placed else None
    )
    for number, kind in enumerate(KINDS):
        bars = grid[number][1] if placed else grid[0][number]
        for place, (name, count) in enumerate(sizes[kind]):
            colour, marker = (GREY, ".") if name == OTHER else (COLOURS[place % 7], SHAPES[place // 7 % 7])
            bars.bar_label(bars.barh(place, count, color=colour), [f"{count:,}"], padding=3, fontsize=8)
            if placed:
                layer = 0 if name == OTHER else 1
                own = np.array([(point.x, point.y) for point in placed if (point.kind, point.cluster) == (kind, name)])
                grid[number][0].scatter(
                    *own.reshape(-1, 2).T, s=11, c=colour, marker=marker, linewidths=0, zorder=layer
                )
                bars.scatter(-0.03 * sizes[kind][0][1], place, s=22, c=colour, marker=marker, linewidths=0)
        name_rows(bars, [shortened(name) for name, _ in sizes[kind]])
        most = sizes[kind][0][1]
        left = -0.06 * most if placed else 0  # room for the marker that the map uses
        bars.set(title=f"Instances per {kind} cluster", xlim=(left, 1.12 * most))
        bars.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if placed:
            grid[number][0].set(title=f"{kind.capitalize()}s", xticks=[], yticks=[])
    if placed:
        return Chart("maps", "Subreddits and rules in two dimensions (UMAP). Other is grey.", figure)
    return Chart(
        "maps",
        "There are no maps: the dataset is too small, or `plurule cluster --keep` has not placed it yet.",
        figure,
    )


def by_cluster(scored: ScoredRun, recalls: bool) -> Chart:
    """A run's accuracy, or its two recalls, in each cluster."""
    accuracy = {kind: scored.by_group(f"{kind}_cluster", "accuracy") for kind in KINDS}
    what = "Recall" if recalls else "Accuracy"
    margin = 1.8 if recalls else 1.5  # the recalls have a legend
    height = margin + ROW_HEIGHT * max(2, *map(len, accuracy.values()))
    figure, (panels,) = new_figure(height, 1, 2, f"{what} at the {scored.level} level: {scored.label}")
    series = (
        [("violating_recall", RED, "o", -0.17), ("compliant_recall", BLUE, "s", 0.17)]
        if recalls
        else [("accuracy", BLUE, "o", 0)]
    )
    for axes, (kind, rows) in zip(panels, accuracy.items(), strict=True):
        names = [row.group for row in sorted(rows.values(), key=lambda row: (-(row.value or 0), -row.instances))]
        for score, colour, marker, shift in series:
            own = scored.by_group(f"{kind}_cluster", score)
            places = np.arange(len(names)) + shift
            plot_intervals(
                axes, places, [own[name] for name in names], color=colour, marker=marker, label=score.replace("_", " ")
            )
        name_rows(axes, [f"{shortened(name)} ({rows[name].instances:,})" for name in names])
        percent_axis(axes, f"{what} (%)")
        axes.set_title(f"{kind.capitalize()} clusters (instances)")
    if recalls:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return Chart(f"{what.lower()}_by_cluster_{scored.run.run_id}", "Sorted by accuracy, with 95% intervals.", figure)


def languages(dataset: Sequence[Grouping], counted: set[str], runs: Sequence[ScoredRun]) -> Chart:
    sizes = Counter(row.language for row in dataset if row.language in counted).most_common()
    figure, grid = new_figure(2 + 1.7 * len(runs), 1 + len(runs), 1, sharex=True)
    bars = grid[0][0]
    bars.bar_label(bars.bar(range(len(sizes)), [count for _, count in sizes], 0.6, color=SKY), fmt="{:,.0f}")
    bars.set(title="Instances per language, over all splits", yticks=[], ylim=(0, 1.2 * sizes[0][1]))
    for (axes,), scored in zip(grid[1:], runs, strict=True):
        own = scored.by_group("language", "accuracy")
        present = {place: own[name] for place, (name, _) in enumerate(sizes) if name in own}
        plot_intervals(axes, list(present), list(present.values()), vertical=True, color=BLUE, marker="o")
        percent_axis(axes, "Accuracy (%)", vertical=True)
        axes.set_title(textwrap.fill(f"At the {scored.level} level: {scored.label}", 125))
    grid[-1][0].set_xticks(range(len(sizes)), [name for name, _ in sizes])
    return Chart(
        "languages", "Languages with enough instances (eval.min_language_instances), with 95% intervals.", figure
    )


def universality(scored: ScoredRun, dataset: Sequence[Grouping]) -> Chart:
    """A run's accuracy in each rule cluster against the cluster's size."""
    figure, (panels,) = new_figure(3.6, 1, 2, f"Universality at the {scored.level} level: {scored.label}", sharey=True)
    accuracy = scored.by_group("rule_cluster", "accuracy")
    for axes, (measure, sizes) in zip(panels, cluster_sizes(dataset).items(), strict=True):
        names = [name for name in sizes if name in accuracy]
        plot_intervals(
            axes,
            [sizes[name] for name in names],
            [accuracy[name] for name in names],
            vertical=True,
            color=BLUE,
            marker="o",
            ecolor=GREY,
        )
        rho, p_value = (scored.by_group("universality", name)[measure].value for name in ("spearman_rho", "spearman_p"))
        percent_axis(axes, "Accuracy (%)", vertical=True)
        title = "Spearman's ρ is undefined" if rho is None else f"Spearman's ρ = {rho:.2f}, p = {p_value:.2g}"
        axes.set(title=title, xlabel=f"{measure.capitalize()} in the rule cluster")
    return Chart(f"universality_{scored.run.run_id}", "One point for each rule cluster but Other.", figure)


def run_charts(scored: ScoredRun, dataset: Sequence[Grouping]) -> Iterator[Chart]:
    yield by_cluster(scored, recalls=False)
    yield by_cluster(scored, recalls=True)
    if set(scored.by_group("rule_cluster", "accuracy")) - {OTHER}:
        yield universality(scored, dataset)
