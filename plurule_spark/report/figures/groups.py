"""Accuracy by language, by evidence, and in communities that the train split has and lacks."""

from collections import Counter
from collections.abc import Iterator, Sequence

from plurule_spark.dataset.groups import Grouping
from plurule_spark.report.figures.chart import Chart, Panel, draw_chart
from plurule_spark.report.figures.panels import (
    INTERVALS,
    MAX_ROWS,
    Bar,
    bar_panel,
    counted,
    run_name,
    score_panel,
    score_ticks,
)
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import EVIDENCE


def runs_panel(runs: Sequence[ScoredRun], title: str, breakdown: str, groups: Sequence[str]) -> Panel | None:
    """A row for each run and a mark for each group, unless there are no two groups to compare."""
    scores = [scored.by_group(breakdown, "accuracy") for scored in runs]
    series = {name: [own.get(name) for own in scores] for name in groups if any(name in own for own in scores)}
    if len(series) < 2:
        return None
    return score_panel(title, [run_name(scored) for scored in runs], series, score_ticks(scores), max_lines=None)


def community_charts(runs: Sequence[ScoredRun]) -> Iterator[Chart]:
    if panel := runs_panel(runs, "Accuracy of each run", "subreddit_in_train", ["seen", "unseen"]):
        caption = f"A community is seen if the train split has an instance from it. {INTERVALS}"
        yield draw_chart("seen_and_unseen", "Seen and unseen communities", caption, [panel])


def evidence_charts(runs: Sequence[ScoredRun]) -> Iterator[Chart]:
    if panel := runs_panel(runs, "Accuracy of each run", "evidence", EVIDENCE):
        caption = f"By what tied the moderator's reply to its rule. {INTERVALS}"
        yield draw_chart("accuracy_by_evidence", "Accuracy by evidence", caption, [panel])


def language_charts(runs: Sequence[ScoredRun], dataset: Sequence[Grouping]) -> Iterator[Chart]:
    """The instances per language beside each run's accuracy, where two or more languages have a score."""
    scores = [scored.by_group("language", "accuracy") for scored in runs]
    languages = {name for own in scores for name in own}
    if len(languages) < 2:
        return
    sizes = Counter(row.language for row in dataset if row.language and row.language in languages)
    bars = [Bar(name, count, f"{count:,}", counted(count)) for name, count in sizes.most_common(MAX_ROWS)]
    names = [bar.name for bar in bars]
    panels = [bar_panel("Instances per language, over all splits", bars)]
    for scored, own in zip(runs, scores, strict=True):
        if own:
            series = {"accuracy": [own.get(name) for name in names]}
            panels.append(score_panel(run_name(scored), names, series, score_ticks(scores)))
    caption = f"Languages with enough instances (eval.min_language_instances). {INTERVALS}"
    if len(languages) > MAX_ROWS:
        caption += f" Only the {MAX_ROWS} largest are drawn."
    yield draw_chart("languages", "Accuracy by language", caption, panels)
