"""The charts of what runs get wrong."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from plurule_spark.evaluate.metrics import pairs_by_context
from plurule_spark.report.cells import Table
from plurule_spark.report.figures.chart import Chart, draw_chart
from plurule_spark.report.figures.panels import Bar, bar_panel, counted, run_name
from plurule_spark.report.findings import ScoredRun
from plurule_spark.report.mistakes import ALWAYS_SHOWN, KINDS

CONFUSIONS_DRAWN = 5  # for each run


def share_bar(scored: ScoredRun, count: int) -> Bar:
    instances = len(scored.ids)
    share = 100 * count / instances
    return Bar(run_name(scored), share, f"{share:.1f}%", f"{share:.1f}%, {count:,} of {counted(instances)}")


def kind_charts(runs: Sequence[ScoredRun]) -> Iterator[Chart]:
    """A panel for each kind of mistake, with a bar for each run."""
    pairs = [pairs_by_context(scored.predictions, scored.ids.tolist())[scored.level] for scored in runs]
    bars = {}
    for kind in KINDS:
        counts = [int(kind.values(own).sum()) for own in pairs]
        if kind in ALWAYS_SHOWN or any(counts):
            bars[kind.title] = [share_bar(scored, count) for scored, count in zip(runs, counts, strict=True)]
    longest = max(bar.length for own in bars.values() for bar in own)
    panels = [bar_panel(title, own, longest, max_lines=None) for title, own in bars.items()]
    caption = "Missed violations and wrong rules are shares of the violating comments, and false alarms of the others."
    yield draw_chart("mistakes_by_run", "Kinds of mistake, by run", caption, panels)


def confusion_charts(runs: Sequence[ScoredRun], confusions: Table) -> Iterator[Chart]:
    """A panel for each run that gave a wrong rule, from the table of confusions, whose rules name no account."""
    bars = defaultdict(list)
    for cells in confusions.rows:
        row = dict(zip(confusions.header, map(str, cells), strict=True))
        name, times = f"{row['Rule cited']}\n→ {row['Rule answered']}", int(row["Times"])
        bars[row["Model"]].append(Bar(name, times, f"{times:,}", counted(times, "time")))
    shown = {run_name(scored): bars[scored.label][:CONFUSIONS_DRAWN] for scored in runs if scored.label in bars}
    if shown:
        longest = max(bar.length for own in shown.values() for bar in own)
        panels = [bar_panel(title, own, longest) for title, own in shown.items()]
        caption = (
            "How often each wrong rule was given. The rule cited is before the arrow, and the rule answered after."
        )
        yield draw_chart("confusions_by_run", "The commonest wrong rules, by run", caption, panels)
