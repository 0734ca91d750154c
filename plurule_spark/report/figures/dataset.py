"""The charts of the benchmark itself: its clusters, its maps and the scores of its matching."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from plurule_spark.dataset.clusters import KINDS
from plurule_spark.dataset.groups import Grouping
from plurule_spark.report.figures.chart import PADDING, Chart, Panel, draw_chart
from plurule_spark.report.figures.markup import Tip
from plurule_spark.report.figures.panels import LEGEND_LINE, MAX_ROWS, Bar, add_legend, bar_panel, counted
from plurule_spark.report.figures.style import BLACK, COLOURS, GREY, RED, SHAPES, SKY
from plurule_spark.schema.build import Membership
from plurule_spark.schema.instance import OTHER

MAP_CELLS = 16  # along each side. A tooltip sums up a cell, so their number does not grow with the points.


def cluster_bars(sizes: Counter[str], on_map: bool) -> list[Bar]:
    bars = []
    for rank, (name, count) in enumerate(sizes.most_common(MAX_ROWS)):
        shape, colour = divmod(rank, len(COLOURS))
        bar = Bar(name, count, f"{count:,}", counted(count))
        if name == OTHER:
            bar = bar._replace(colour=GREY, marker="." if on_map else None)
        elif on_map:
            bar = bar._replace(colour=COLOURS[colour], marker=SHAPES[shape])
        bars.append(bar)
    return bars


def map_panel(kind: str, points: Sequence[Membership], bars: Sequence[Bar]) -> Panel:
    """The points in the colours and shapes of their clusters' bars."""
    places = np.array([(point.x, point.y) for point in points], float)
    places = 0.2 + (MAP_CELLS - 0.4) * (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    clusters = np.array([point.cluster for point in points], object)
    named = [bar for bar in bars if bar.name != OTHER]
    cells: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for (x, y), point in zip(places.astype(int).tolist(), points, strict=True):
        cells[x, y][point.cluster] += 1

    def draw(axes: Any) -> list[Tip]:
        axes.set(xlim=(0, MAP_CELLS), ylim=(0, MAP_CELLS), xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=GREY)
        style = {"markersize": 3.5 if len(points) < 3000 else 1.8, "markeredgewidth": 0, "rasterized": True}
        axes.plot(*places[~np.isin(clusters, [bar.name for bar in named])].T, ".", color=GREY, **style)
        for bar in named:
            axes.plot(*places[clusters == bar.name].T, bar.marker, color=bar.colour, **style)
        tips = []
        for (x, y), counts in cells.items():
            value = ", ".join(f"{count:,} in {name}" for name, count in counts.most_common(3))
            tips.append(Tip(f"{counted(counts.total(), kind)} here", value, (x, x + 1), (y, y + 1), listed=False))
        return tips

    return Panel(f"{kind.capitalize()}s", draw, 240, PADDING, PADDING)


def dataset_charts(dataset: Sequence[Grouping], points: Sequence[Membership]) -> Iterator[Chart]:
    """The instances per cluster, beside maps of the subreddits and rules where those have coordinates."""
    maps, counts, caption = [], [], "Instances are counted over all splits."
    most_clusters = 0
    for kind in KINDS:
        sizes = Counter(getattr(row, f"{kind}_cluster") for row in dataset)
        placed = [point for point in points if point.kind == kind and point.x is not None]
        bars = cluster_bars(sizes, on_map=bool(placed))
        if placed:
            maps.append(map_panel(kind, placed, bars))
        if set(sizes) - {OTHER}:
            counts.append(bar_panel(f"Instances per {kind} cluster", bars))
        most_clusters = max(most_clusters, len(sizes))
    if maps:
        caption += " The maps put similar subreddits or rules close together (UMAP). Other is grey."
    if most_clusters > MAX_ROWS:
        caption += f" Only the {MAX_ROWS} largest clusters have a bar and a colour."
    if maps or counts:
        yield draw_chart("maps", "Clusters of subreddits and rules", caption, maps + counts, columns=2)


def matching_charts(notes: Mapping[str, Any]) -> Iterator[Chart]:
    """The distribution of the cosines, from the notes of the `matches` stage."""
    if not any(counts := notes.get("histogram", [])):
        return
    edges = np.linspace(-1, 1, len(counts) + 1)
    least = min(edges[np.flatnonzero(counts)[0]], notes["min_score"], notes["ambiguous_score"])
    first = max(0, int(edges.searchsorted(least, "right")) - 1)
    thresholds = (("min_score", "Match", RED, "-"), ("ambiguous_score", "Ambiguity", BLACK, ":"))

    def draw(axes: Any) -> list[Tip]:
        top = 1.05 * max(counts)
        axes.stairs(counts[first:], edges[first:], fill=True, color=SKY)
        for key, name, colour, dashes in thresholds:
            axes.axvline(notes[key], color=colour, linestyle=dashes, label=f"{name} threshold {notes[key]:.5f}")
        axes.set(xlim=(edges[first] - 0.02, 1.02), ylim=(0, top), xlabel="Cosine")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        add_legend(axes)
        return [
            Tip(f"{low:.3f} to {high:.3f}", counted(count, "pair"), (low, high), (0, top))
            for count, (low, high) in zip(counts, pairwise(edges), strict=True)
            if count
        ]

    panel = Panel("Pairs of a reply and a rule", draw, left=56, below=34 + LEGEND_LINE * len(thresholds))
    caption = f"The cosines of {notes['sampled_replies']:,} sampled replies with each rule of their subreddit."
    yield draw_chart("score_distribution", "How close replies are to rules", caption, [panel])
