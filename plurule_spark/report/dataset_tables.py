"""The tables of the benchmark itself: its size, its flaws and its giveaways."""

from collections.abc import Sequence

import msgspec

from plurule_spark.dataset.counts import SplitCounts
from plurule_spark.dataset.flaws import FLAWS, Audit
from plurule_spark.dataset.giveaways import MEASURES, Giveaways
from plurule_spark.dataset.groups import Grouping
from plurule_spark.report import paper
from plurule_spark.report.cells import Score, Table, size_remark
from plurule_spark.schema.instance import OTHER

COUNT_TITLES = (
    *("Split", "Instances", "Comments", "Images", "Subreddits", "Subreddit clusters", "Rules", "Rule clusters"),
    *("Languages", "With text", "Images stored"),
)


def dataset_table(counts: Sequence[SplitCounts], dataset: Sequence[Grouping], with_paper: bool) -> Table:
    """The counts of each split, without the columns that the benchmark has nothing for."""
    rows = [msgspec.structs.astuple(row) for row in counts]
    is_clustered = {
        "Subreddit clusters": any(row.subreddit_cluster != OTHER for row in dataset),
        "Rule clusters": any(row.rule_cluster != OTHER for row in dataset),
    }
    columns = [
        column for column, title in enumerate(COUNT_TITLES) if is_clustered.get(title, any(row[column] for row in rows))
    ]
    if with_paper:
        rows += [(f"Paper: {split}", *row, None, None) for split, row in paper.DATASET.items()]
    table = Table("dataset", "The dataset", COUNT_TITLES, rows, "Rules are those violated.").with_columns(columns)
    if any(is_clustered.values()):
        table.remark += " Other counts as a cluster."
    if "Languages" in table.header:
        table.remark += " A language counts when it has enough instances (eval.min_language_instances)."
    return table


def audit_table(audit: Audit) -> Table:
    rows = [[meaning, flaw, audit.counts[flaw], " ".join(audit.ids[flaw][:3])] for flaw, meaning in FLAWS.items()]
    title, header = f"Flaws in {audit.instances:,} instances", ["Flaw", "Name for eval.exclude", "Count", "First ids"]
    return Table("audit", title, header, rows, audit.date_note).without_empty_columns()


def giveaway_table(giveaways: Giveaways) -> Table:
    rows = [
        [
            cue.replace("_", " ").capitalize(),
            *(scores["instances"], size_remark(scores["instances"])),
            *(Score(**scores[measure]) for measure in MEASURES),
        ]
        for cue, scores in giveaways.to_dict().items()
    ]
    note = (
        "Percent, with 95% intervals. The longer or deeper comment is taken for the violating one. "
        "A score far below 50 gives away as much as one above."
    )
    header = ["Cue", "Instances", "Size", "Paired accuracy", "AUC"]
    return Table("giveaways", "Giveaways", header, rows, note).without_empty_columns()
