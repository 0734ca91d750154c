"""The tables of the runs' scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.evaluate.metrics import METRICS, RECALL_WEIGHTS, means, weigh
from plurule_spark.report import paper
from plurule_spark.report.cells import Score, Table, size_remark
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import OTHER

BREAKDOWNS = {
    "subreddit_in_train": "Seen or unseen",
    "month": "Month",
    "evidence": "Evidence",
    "subreddit_cluster": "Subreddit cluster",
    "rule_cluster": "Rule cluster",
    "language": "Language",
    "subreddit": "Subreddit",
}
SUBREDDITS_SHOWN = 20  # for each run; the release has about 2,000
SHARES = {
    "unparsed": "No label found",
    "cut_off": "Cut off",
    "refused": "Refused",
    "too_long": "Too long",
    "bad_image": "Bad image",
    "unanswered": "Unanswered",
    "text_cut": "Labelled after a cut",
}
IMAGES = {"images_shown": "Images shown", "images_wanted": "Images in posts"}


def with_best_marked(cells: Sequence[Score | None]) -> list[Score | None]:
    """Mark the cells of the highest value, unless all levels tie."""
    values = {cell.value for cell in cells if cell}
    return [cell and replace(cell, is_best=len(values) > 1 and cell.value == max(values)) for cell in cells]


def measured_row(scored: ScoredRun, score: str) -> list[object]:
    cells = []
    for context in CONTEXTS:
        cell, change = Score.of(scored.overall(context, score)), scored.overall(context, f"{score}_change")
        cells.append(replace(cell, change=change.value) if cell and change else cell)
    return [scored.label, *with_best_marked(cells)]


def paper_row(model: str, score: str) -> list[object]:
    accuracy, violating, compliant = paper.SCORES[model]
    is_derived = score == "weighted_accuracy"
    values = (
        accuracy if score == "accuracy" else [weigh(*pair, score) for pair in zip(violating, compliant, strict=True)]
    )
    cells = [Score(values[0]), *(Score(now, change=now - before) for before, now in pairwise(values))]
    return [f"Paper: {model} ({'derived from its recalls' if is_derived else 'published'})", *with_best_marked(cells)]


def score_tables(runs: Sequence[ScoredRun], with_paper: bool = False) -> list[Table]:
    """One table for each metric, with a row for each run and, if asked, for each of the paper's models."""
    tables = []
    for score, metric in METRICS.items():
        rows = [row for scored in runs if any((row := measured_row(scored, score))[1:])]
        note = "Percent, with the 95% interval and the change from the level before; the best level is in bold."
        if with_paper and score in RECALL_WEIGHTS:
            rows += [paper_row(model, score) for model in paper.SCORES]
            note += (
                " Rows marked Paper were not measured here. Their intervals are at most 1.3 either way for accuracy "
                "and 1.9 for recall."
            )
        if rows:
            tables.append(Table(score, metric.title, ["Model", *CONTEXTS], rows, note).without_empty_columns())
    return tables


def group_table(runs: Sequence[ScoredRun], breakdown: str) -> Table:
    """Each run's scores in the groups of one breakdown, at its highest level."""
    title, note, rows = BREAKDOWNS[breakdown], "Percent, with 95% intervals.", []
    for scored in runs:
        by_score = [scored.by_group(breakdown, score) for score in means()]
        groups = list(by_score[0].values())
        if [row.group for row in groups] == [OTHER]:
            continue
        if breakdown == "subreddit":
            groups = sorted(groups, key=lambda row: -row.instances)[:SUBREDDITS_SHOWN]
        for row in groups:
            cells = [Score.of(scores.get(row.group)) for scores in by_score]
            rows.append([scored.label, scored.level, row.group, row.instances, size_remark(row.instances), *cells])
    if breakdown == "subreddit":
        note += f" At most each run's {SUBREDDITS_SHOWN} largest subreddits are shown; tables/metrics.csv has all."
    header = ["Model", "Level", title, "Instances", "Size", *(metric.title for metric in means().values())]
    heading = "Seen and unseen communities" if breakdown == "subreddit_in_train" else f"Scores by {title.lower()}"
    return Table(f"by_{breakdown}", heading, header, rows, note, keys=3).without_empty_columns()


def change_table(runs: Sequence[ScoredRun]) -> Table:
    rows = [
        [scored.label, context, *(Score.of(row, is_signed=True) for row in changes)]
        for scored in runs
        for context in scored.run.contexts
        if any(changes := [scored.overall(context, f"{score}_change") for score in METRICS])
    ]
    header = ["Model", "Level", *(metric.title for metric in METRICS.values())]
    note = "Points, with paired 95% intervals."
    return Table("changes", "Change from the level before", header, rows, note, keys=2).without_empty_columns()


def failure_table(runs: Sequence[ScoredRun]) -> Table:
    """The levels at which a run gave no label or was not shown every image."""
    rows = []
    for scored in runs:
        for context in scored.run.contexts:
            found = {name: row.value for name in (*SHARES, *IMAGES) if (row := scored.overall(context, name))}
            shares = [float(f"{found.get(name) or 0:.3g}") for name in SHARES]
            shown, wanted = (int(found.get(name) or 0) for name in IMAGES)
            if any(shares) or shown < wanted:
                rows.append([scored.label, context, *shares, shown, wanted])
    note = "Percent of questions, and counts of images. A question with no label counts as wrong."
    header = ["Model", "Level", *SHARES.values(), *IMAGES.values()]
    table = Table("failures", "Missing labels, cut texts and missing images", header, rows, note, keys=2)
    return table.with_columns([column for column in range(len(header)) if any(row[column] for row in rows)])


def run_table(runs: Sequence[ScoredRun]) -> Table:
    rows = []
    for scored in runs:
        run = scored.run
        rows.append([scored.label, run.run_id, ", ".join(run.revisions), run.instances_version, run.package_version])
    header = ["Model", "Run", "Revision", "Version of instances", "plurule-spark"]
    return Table("runs", "Runs", header, rows).without_empty_columns()


def detail_tables(runs: Sequence[ScoredRun]) -> list[Table]:
    """Scores by group, changes between levels, answers without a label, and where each run came from."""
    groups = [group_table(runs, breakdown) for breakdown in BREAKDOWNS]
    return [table for table in (*groups, change_table(runs), failure_table(runs), run_table(runs)) if table.rows]
