"""All that the report says, as plain data for the page to lay out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from plurule_spark import files
from plurule_spark.dataset.anonymous import CLUSTER_FIELDS
from plurule_spark.dataset.counts import dataset_counts
from plurule_spark.dataset.flaws import audit
from plurule_spark.dataset.groups import Grouping, groupings
from plurule_spark.dataset.paper_release import is_paper_release
from plurule_spark.report import figures, tables
from plurule_spark.report.aliases import read_aliases, rename
from plurule_spark.report.cells import Table
from plurule_spark.report.dataset_tables import audit_table, dataset_table, giveaway_table
from plurule_spark.report.findings import ScoredRun, scored_runs
from plurule_spark.report.funnel import funnel_tables
from plurule_spark.report.gaps import Gap, all_gaps
from plurule_spark.report.glossary import GLOSSARY
from plurule_spark.report.mistakes import confusion_table, mistake_table
from plurule_spark.report.ranking import Ranking, rank
from plurule_spark.report.status import state
from plurule_spark.schema.build import Membership
from plurule_spark.schema.runs import Metric
from plurule_spark.settings import Settings
from plurule_spark.storage.flat_files import csv_bytes
from plurule_spark.storage.workspace import Workspace

Block = Table | figures.Chart
Sections = dict[str, list[Block]]  # by title; none is empty
SPLIT_ORDER = ("test", "val", "train")


@dataclass
class SplitContent:
    """What the report says about one split."""

    name: str
    instances: int
    runs: list[ScoredRun]
    ranking: Ranking | None  # none without a run; its table is in no section
    gaps: list[Gap]  # each run minus each later one of `runs`
    sections: Sections


@dataclass
class Content:
    """What the report says. No two of its blocks have the same name."""

    notices: list[str]
    splits: list[SplitContent]  # those that were scored, or else those that have instances; test comes first
    sections: Sections  # those that belong to no split
    glossary: dict[str, str]
    aliases: dict[str, str]  # for the clusters that are named after an account

    @property
    def runs(self) -> list[ScoredRun]:
        return [scored for split in self.splits for scored in split.runs]

    @property
    def blocks(self) -> list[Block]:
        """Every table and chart."""
        parts = [*(split.sections for split in self.splits), self.sections]
        rankings = [split.ranking.table for split in self.splits if split.ranking]
        return [*rankings, *(block for sections in parts for blocks in sections.values() for block in blocks)]

    def metrics_csv(self) -> bytes:
        """Every score of every run."""
        rows = ((*msgspec.structs.astuple(row), scored.run.row.name) for scored in self.runs for row in scored.metrics)
        return csv_bytes([(*Metric.__struct_fields__, "run"), *rows])


def with_data(sections: Sections) -> Sections:
    """These sections without the tables that have no rows, and without those that are then empty."""
    kept = {
        title: [block for block in blocks if not isinstance(block, Table) or block.rows]
        for title, blocks in sections.items()
    }
    return {title: blocks for title, blocks in kept.items() if blocks}


def split_sections(
    workspace: Workspace, settings: Settings, runs: Sequence[ScoredRun], dataset: Sequence[Grouping]
) -> Sections:
    """The tables and charts of one split's runs."""
    confusions = confusion_table(workspace, runs)
    with_paper = is_paper_release(workspace) and runs[0].run.split == "test"
    return {
        "Scores": [*tables.score_tables(runs, with_paper)],
        "Mistakes": [mistake_table(runs, settings), *figures.mistake_charts(runs, confusions), confusions],
        "Breakdowns": [*figures.breakdown_charts(runs, dataset), *tables.detail_tables(runs)],
    }


def shared_sections(
    workspace: Workspace, settings: Settings, dataset: Sequence[Grouping], aliases: Mapping[str, str]
) -> Sections:
    """The tables and charts of the benchmark itself."""
    stages = workspace.manifest.stages
    build: list[Block] = [*funnel_tables(workspace)]
    if "matches" in stages:
        build.extend(figures.matching_charts(stages["matches"].notes))
    if not dataset:
        return {"Construction": build}
    points = workspace.rows("clusters", Membership) if "clusters" in stages else []
    rename(points, ["cluster"], aliases)
    counts = dataset_table(dataset_counts(workspace, settings), dataset, is_paper_release(workspace))
    flaws = audit(workspace)
    return {
        "Dataset": [counts, *figures.dataset_charts(dataset, points)],
        "Construction": build,
        "Audit": [audit_table(flaws), giveaway_table(flaws.giveaways)],
    }


def notices(workspace: Workspace, runs: Sequence[ScoredRun], outdated: int) -> Iterator[str]:
    """The warnings at the top of the page."""
    stages = workspace.manifest.stages
    has_sample = files.exists(f"{workspace.uri}/sample/README.txt")  # the demo's, also where it was moved or copied
    if has_sample and all(place.endswith("/sample/dumps") for place in workspace.manifest.dumps or [""]):
        yield "This is the demo. Its sample is synthetic and its models are tiny, so they score near chance."
    elif not workspace.is_imported:
        yield "These instances were built here and are model-labelled. Their scores do not compare with the paper's."
    elif not is_paper_release(workspace):
        yield "These instances were imported, and are not the release. Their scores do not compare with the paper's."
    if "instances" not in stages or state(workspace, "instances") != "finished":
        yield "The build is not finished, so the instances are absent or older than the tables before them."
    if not runs:
        yield "No model has been scored on these instances yet."
    if outdated:
        yield f"{outdated} run(s) with other instances or other wording are left out."
    if "clusters" in stages:
        yield from stages["clusters"].notes.get("remarks", [])


def name_by_split(split: SplitContent) -> None:
    """Put the split into the names of its blocks, so that its files are not another split's."""
    blocks = [block for section in split.sections.values() for block in section]
    if split.ranking:
        blocks.append(split.ranking.table)
    for block in blocks:
        block.name = f"{block.name}_{split.name}"


def report_content(workspace: Workspace, settings: Settings) -> Content:
    """Score the runs, and make every table and chart. No name in the result is an account's."""
    record = workspace.manifest.stages.get("instances")
    if not record:
        construction = with_data(shared_sections(workspace, settings, [], {}))
        return Content(list(notices(workspace, [], 0)), [], construction, GLOSSARY, {})
    aliases, profiles = read_aliases(workspace)
    runs, outdated = scored_runs(workspace, settings)
    for scored in runs:
        rename([row for row in scored.metrics if row.breakdown in CLUSTER_FIELDS], ["group"], aliases)
        rename([row for row in scored.metrics if row.breakdown == "subreddit"], ["group"], profiles)
    dataset = groupings(workspace)
    rename(dataset, CLUSTER_FIELDS, aliases)
    sizes = record.notes["splits"]
    shown = {scored.run.split for scored in runs} or sizes.keys()
    splits = []
    for name in (name for name in SPLIT_ORDER if name in shown):
        split = SplitContent(name, sizes[name], [scored for scored in runs if scored.run.split == name], None, [], {})
        if split.runs:
            split.ranking, split.gaps = rank(split.runs, settings), all_gaps(split.runs, settings)
            split.sections = with_data(split_sections(workspace, settings, split.runs, dataset))
        if len(shown) > 1:
            name_by_split(split)
        splits.append(split)
    shared = with_data(shared_sections(workspace, settings, dataset, aliases))
    return Content(list(notices(workspace, runs, len(outdated))), splits, shared, GLOSSARY, aliases)
