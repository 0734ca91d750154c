"""The report's charts. Each is drawn once with matplotlib, and becomes inline SVG, a PDF and a PNG.

The functions here give `Chart`s, and leave out those that have no data.
A page shows a chart's `title` and `caption` as text and its `html` as it is, defines its `terms`, and links to its
`files`. The HTML needs no script or stylesheet. The page's content security policy must allow `style` attributes,
and `data:` images for the maps.

Colour never carries a meaning alone: a shape or a label repeats it.
"""

from plurule_spark.report.figures.chart import Chart
from plurule_spark.report.figures.dataset import dataset_charts, matching_charts
from plurule_spark.report.figures.scores import breakdown_charts, mistake_charts

__all__ = ["Chart", "breakdown_charts", "dataset_charts", "matching_charts", "mistake_charts"]
