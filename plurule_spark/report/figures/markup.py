"""A chart's HTML: matplotlib's SVG cut into panels, with a tooltip over each mark and a table of the values."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from plurule_spark.report.figures.style import printable

MAX_PIXELS = 480  # a panel's greatest width
GRID = "display:grid;grid-template-columns:repeat(auto-fit,minmax(min(340px,100%),1fr));gap:8px;align-items:start"


class Tip(NamedTuple):
    """What a mark stands for, and the region of the data in which the pointer shows it."""

    name: str
    value: str
    x: tuple[float, float]
    y: tuple[float, float]
    listed: bool = True  # whether the table of values has it too


class Box(NamedTuple):
    """A rectangle of the SVG, from its top left corner."""

    x: float
    y: float
    width: float
    height: float


class ShownPanel(NamedTuple):
    """Where a panel and its tips lie in the SVG."""

    group_id: str
    title: str
    box: Box
    tips: list[tuple[Tip, Box]]


def for_html(group: Element) -> Element:
    """Drop the namespaces, which HTML has no use for, and the ids that would recur in every chart."""
    for element in group.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
        element.attrib.pop("clip-path", None)  # the axes' limits cover every mark
        element.tail = None
        if element.tag != "path":  # a marker's path is referred to by its id
            element.attrib.pop("id", None)
    return group


def panel_svg(drawing: Element, panel: ShownPanel) -> Element:
    svg = Element("svg", viewBox=" ".join(f"{number:.1f}" for number in panel.box), role="img")
    svg.set("aria-label", printable(panel.title))
    svg.set("style", f"width:100%;max-width:{MAX_PIXELS}px;stroke-linejoin:round")
    (group,) = drawing.findall(f".//*[@id='{panel.group_id}']")
    svg.append(for_html(group))
    targets = SubElement(svg, "g", fill="transparent")
    for tip, box in panel.tips:
        target = SubElement(targets, "rect", {name: f"{number:.1f}" for name, number in box._asdict().items()})
        SubElement(target, "title").text = printable(f"{tip.name}: {tip.value}")
    return svg


def values_table(panels: Sequence[ShownPanel]) -> Element:
    """What the tooltips say, for a keyboard, a touch screen or a screen reader."""
    details = Element("details", {"class": "chart-values"})
    SubElement(details, "summary").text = "Values"
    table = SubElement(details, "table", style="overflow-wrap:anywhere;white-space:normal")
    for panel in panels:
        if tips := [tip for tip, _ in panel.tips if tip.listed]:
            SubElement(SubElement(table, "tr"), "th", colspan="2").text = printable(panel.title)
        for tip in tips:
            row = SubElement(table, "tr")
            SubElement(row, "td").text = printable(tip.name)
            SubElement(row, "td").text = printable(tip.value)
    return details


def chart_html(svg: bytes, panels: Sequence[ShownPanel], columns: int) -> str:
    drawing = fromstring(svg)
    grid = Element("div", {"class": "chart-panels"}, style=f"{GRID};max-width:{columns * MAX_PIXELS}px")
    grid.extend([panel_svg(drawing, panel) for panel in panels])
    return "".join(tostring(part, "unicode", short_empty_elements=False) for part in (grid, values_table(panels)))
