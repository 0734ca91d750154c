"""A chart: panels of one width, which lie side by side in its files and wrap to the screen in the page."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from plurule_spark.report.figures.markup import Box, ShownPanel, Tip, chart_html
from plurule_spark.report.figures.style import FONT_SIZE, LINE_HEIGHT, PANEL_WIDTH, styled, wrapped
from plurule_spark.report.glossary import terms_in

COLUMNS = 3
POINTS_PER_INCH = 72
PADDING = 6


@dataclass
class Chart:
    """A finished chart."""

    name: str
    title: str
    caption: str
    html: str  # the panels, and a folded table of their values
    encoded: dict[str, bytes]  # by file extension
    folded: bool = False  # whether the page should show only its title until it is opened

    @property
    def files(self) -> dict[str, bytes]:
        """Its PDF and PNG, by their path beside the page."""
        return {f"figures/{self.name}.{form}": data for form, data in self.encoded.items()}

    @property
    def terms(self) -> list[str]:
        """The terms of the glossary that its title and caption use."""
        return terms_in(f"{self.title} {self.caption}")


@dataclass(frozen=True)
class Panel:
    """One plot. `draw` fills its axes and gives the values to show on hover. Lengths are in points."""

    title: str
    draw: Callable[[Any], Sequence[Tip]]
    height: float = 130  # of the axes
    left: float = 40  # room for the labels of the y axis
    below: float = 34  # room for those of the x axis, and for a legend

    @property
    def heading(self) -> list[str]:
        return wrapped(self.title, PANEL_WIDTH - 2 * PADDING)

    @property
    def above(self) -> float:
        return LINE_HEIGHT * len(self.heading) + 2 * PADDING

    @property
    def full_height(self) -> float:
        return self.above + self.height + self.below


def place(figure: Any, panel: Panel, left: float, top: float) -> ShownPanel:
    """Draw the panel with its top left corner at this distance from the figure's."""
    width, height = figure.bbox.size
    bottom = height - top - panel.above - panel.height
    inner_width = PANEL_WIDTH - panel.left - 2 * PADDING
    axes = figure.add_axes(((left + panel.left) / width, bottom / height, inner_width / width, panel.height / height))
    axes.set_gid(f"panel-{len(figure.axes)}")
    corner = ((PADDING - panel.left) / inner_width, 1 + PADDING / panel.height)
    # With a height given, matplotlib does not measure every label to place the title.
    axes.set_title("\n".join(panel.heading), loc="left", x=corner[0], y=corner[1], pad=0, fontsize=FONT_SIZE)
    tips = []
    for tip in panel.draw(axes):
        (x0, y0), (x1, y1) = axes.transData.transform(list(zip(tip.x, tip.y, strict=True)))
        tips.append((tip, Box(min(x0, x1), height - max(y0, y1), abs(x1 - x0), abs(y1 - y0))))
    return ShownPanel(axes.get_gid(), panel.title, Box(left, top, PANEL_WIDTH, panel.full_height), tips)


def saved(figure: Any, form: str, **metadata: None) -> bytes:
    figure.savefig(stream := io.BytesIO(), format=form, dpi=2 * POINTS_PER_INCH, metadata=metadata)
    return stream.getvalue()


def draw_chart(
    name: str, title: str, caption: str, panels: Sequence[Panel], folded: bool = False, columns: int = COLUMNS
) -> Chart:
    """Lay the panels out in one figure, and save it in each form.

    The margins are fixed and the text is wrapped to them, since a layout engine would double the time.
    """
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    heights = [max(panel.full_height for panel in row) for row in rows]
    width = PANEL_WIDTH * len(rows[0])
    heading = wrapped(title, width - 2 * PADDING)
    top = LINE_HEIGHT * len(heading) + 2 * PADDING
    height = top + sum(heights)
    with styled(name):
        figure = Figure((width / POINTS_PER_INCH, height / POINTS_PER_INCH), dpi=POINTS_PER_INCH)
        # Not bold: embedding a second font in the PDF would take a quarter of the chart's time.
        figure.text(PADDING / width, 1 - PADDING / height, "\n".join(heading), va="top")
        shown = []
        for row, row_height in zip(rows, heights, strict=True):
            shown += [place(figure, panel, PANEL_WIDTH * column, top) for column, panel in enumerate(row)]
            top += row_height
        html = chart_html(saved(figure, "svg"), shown, len(rows[0]))
        files = {"pdf": saved(figure, "pdf", CreationDate=None), "png": saved(figure, "png")}
    return Chart(name, title, caption, html, files, folded)
