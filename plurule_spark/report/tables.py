"""The report's tables."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec

from plurule_spark.dataset.counts import SplitCounts
from plurule_spark.dataset.flaws import FLAWS, Audit
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.evaluate.metrics import METRICS, RECALL_WEIGHTS, means, weigh
from plurule_spark.evaluate.results import interval
from plurule_spark.report import paper
from plurule_spark.report.findings import ScoredRun
from plurule_spark.report.formats import Bold, Table
from plurule_spark.report.reasons import explain
from plurule_spark.report.status import finished_stages, state
from plurule_spark.schema.runs import FAILURES
from plurule_spark.storage.workspace import Workspace

BREAKDOWNS = {
    "subreddit_cluster": "Subreddit cluster",
    "rule_cluster": "Rule cluster",
    "language": "Language",
    "subreddit_in_train": "Subreddit in train",
    "subreddit": "Subreddit",
}
SUBREDDITS_SHOWN = 20  # for each run; the release has about 2,000
EXPLANATIONS = {
    "noticed": "The share of violating comments that were answered with any rule.",
    "right_rule": "Of the violating comments that were answered with a rule, the share that got the right one.",
    "auc": "How often a violating comment has a higher probability of a violation than a compliant one.",
}


def funnel_tables(workspace: Workspace) -> list[Table]:
    """What each stage kept, beside the paper's counts, and why it dropped the rest."""
    stages = finished_stages(workspace)
    published = {} if workspace.is_imported else paper.FUNNEL
    rows = [
        [table, record.rows_in, record.kept, published.get(table), record.seconds, state(workspace, table)]
        for table, record in stages.items()
    ]
    note = "The paper matches before it filters threads, and this build filters first, so only some counts compare."
    header = ["Stage", "Rows in", "Kept", "Kept in the paper", "Seconds", "State"]
    drops = [
        [table, why, count, explain(table, record, why)]
        for table, record in stages.items()
        for why, count in record.dropped.items()
    ]
    if workspace.is_imported:
        note = "These instances were imported, not built."
    tables = [Table("funnel", "The funnel", header, rows, note)]
    if drops:
        tables.append(Table("drop_reasons", "Why rows were dropped", ["Stage", "Reason", "Rows", "Meaning"], drops))
    return tables


def dataset_table(counts: Sequence[SplitCounts]) -> Table:
    header = ["Split", "Instances", "Comments", "Images", "Subreddits", "Their clusters", "Rules", "Their clusters"]
    rows = [
        *map(msgspec.structs.astuple, counts),
        *((f"Paper: {split}", *row, None, None) for split, row in paper.DATASET.items()),
    ]
    note = "Other counts as a cluster. Rules are those violated. A language counts when it has enough instances."
    return Table("dataset", "The dataset", [*header, "Languages", "With text", "Images had"], rows, note)


def with_best_in_bold(cells: list[str | None], values: Sequence[float | None]) -> list[str | None]:
    """Set the cells of the highest value in bold, unless all levels tie."""
    known = {value for value in values if value is not None}
    return [
        Bold(cell) if len(known) > 1 and value == max(known) else cell
        for cell, value in zip(cells, values, strict=True)
    ]


def measured_row(scored: ScoredRun, score: str) -> list[str | None]:
    found = [scored.overall(context, score) for context in CONTEXTS]
    changes = [scored.overall(context, f"{score}_change") for context in CONTEXTS]
    cells = [
        interval(row) + (f" ({change.value:+.1f})" if change else "") if row else None
        for row, change in zip(found, changes, strict=True)
    ]
    return [scored.label, *with_best_in_bold(cells, [row.value if row else None for row in found])]


def paper_row(model: str, score: str) -> list[str | None]:
    accuracy, violating, compliant = paper.SCORES[model]
    is_derived = score == "weighted_accuracy"
    values = (
        accuracy if score == "accuracy" else [weigh(*pair, score) for pair in zip(violating, compliant, strict=True)]
    )
    cells: list[str | None] = [
        f"{values[0]:.1f}",
        *(f"{now:.1f} ({now - before:+.1f})" for before, now in pairwise(values)),
    ]
    return [
        f"Paper: {model} ({'derived from its recalls' if is_derived else 'published'})",
        *with_best_in_bold(cells, values),
    ]


def score_tables(runs: Sequence[ScoredRun]) -> list[Table]:
    """One table for each metric, with a row for each run and for each of the paper's models."""
    note = "Percent, with the 95% bootstrap interval and the change from the level before; the best level is in bold."
    paper_note = (
        "Rows marked Paper were not measured here. They are for the authors' test split, and their intervals are at "
        "most 1.3 either way for accuracy and 1.9 for recall."
    )
    tables = []
    for score, metric in METRICS.items():
        rows = [row for scored in runs if any((row := measured_row(scored, score))[1:])]
        if score in RECALL_WEIGHTS:
            rows += [paper_row(model, score) for model in paper.SCORES]
        remark = paper_note if score in RECALL_WEIGHTS else EXPLANATIONS.get(score, "")
        if rows:
            tables.append(Table(score, metric.title, ["Model", *CONTEXTS], rows, f"{note} {remark}".strip()))
    return tables


def group_table(runs: Sequence[ScoredRun], breakdown: str) -> Table:
    """Each run's scores in the groups of one breakdown, at its highest level."""
    title, note, rows = BREAKDOWNS[breakdown], "Percent, with 95% intervals.", []
    for scored in runs:
        by_score = [scored.by_group(breakdown, score) for score in means()]
        groups = list(by_score[0].values())
        if breakdown == "subreddit":
            groups = sorted(groups, key=lambda row: -row.instances)[:SUBREDDITS_SHOWN]
        for row in groups:
            cells = [interval(scores.get(row.group)) for scores in by_score]
            rows.append([scored.label, scored.level, row.group, row.instances, *cells])
    if breakdown == "subreddit":
        note += f" These are each run's {SUBREDDITS_SHOWN} largest subreddits; tables/metrics.csv has all."
    if breakdown == "subreddit_in_train":
        note += " A subreddit is seen if the train split has an instance from it."
    header = ["Model", "Level", title, "Instances", *(metric.title for metric in means().values())]
    return Table(f"by_{breakdown}", f"Scores by {title.lower()}", header, rows, note)


def detail_tables(runs: Sequence[ScoredRun]) -> list[Table]:
    """Changes between levels, answers without a label, scores by group, and where each run came from."""

    def value(scored: ScoredRun, context: str, name: str) -> float:
        row = scored.overall(context, name)
        return row.value if row and row.value else 0.0

    levels = [(scored, context) for scored in runs for context in scored.run.contexts]
    shares = [*FAILURES, "text_cut"]
    failures = [
        [scored.label, context, *(round(value(scored, context, name), 2) for name in shares)]
        + [int(value(scored, context, name)) for name in ("images_shown", "images_wanted")]
        for scored, context in levels
    ]
    changes = [
        [scored.label, context, *(row and interval(row, "+") for row in rows)]
        for scored, context in levels
        if any(rows := [scored.overall(context, f"{score}_change") for score in METRICS])
    ]
    tables = [
        Table(
            "changes",
            "Change from the level before",
            ["Model", "Level", *(metric.title for metric in METRICS.values())],
            changes,
            "Points, with paired 95% intervals.",
        ),
        Table(
            "failures",
            "Answers that gave no label",
            ["Model", "Level", *shares, "Images shown", "Images in posts"],
            failures,
            "Percent of questions. Each kind counts as wrong but text_cut, where the label followed a cut-off text.",
        ),
    ]
    tables += [group_table(runs, breakdown) for breakdown in BREAKDOWNS]
    provenance = []
    for scored in runs:
        run = scored.run
        revisions = ", ".join(run.revisions)
        provenance.append([scored.label, run.run_id, revisions, run.instances_version, run.package_version])
    tables.append(
        Table("runs", "Runs", ["Model", "Run", "Revision", "Version of instances", "plurule-spark"], provenance)
    )
    return [table for table in tables if table.rows]


def audit_table(audit: Audit) -> Table:
    rows = [[meaning, flaw, audit.counts[flaw], " ".join(audit.ids[flaw][:3])] for flaw, meaning in FLAWS.items()]
    title = f"Flaws in {audit.instances:,} instances"
    return Table("audit", title, ["Flaw", "Name for eval.exclude", "Count", "First ids"], rows, audit.date_note)
