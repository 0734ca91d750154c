"""The runs that a report shows, scored against the workspace's present clusters."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plurule_spark.dataset.groups import groupings
from plurule_spark.evaluate.metrics import Values, means, pairs_by_context
from plurule_spark.evaluate.results import RunResult, read_predictions, read_runs
from plurule_spark.evaluate.scoring import score
from plurule_spark.schema.runs import Metric, Prediction
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace


@dataclass
class ScoredRun:
    """A run with its predictions, and its metrics for the present clusters."""

    run: RunResult
    label: str  # with its split and what limits it, so that no table or chart shows it without
    predictions: list[Prediction]
    metrics: list[Metric]

    @property
    def level(self) -> str:
        """The run's highest level of context, which the charts show."""
        return self.run.contexts[-1]

    @cached_property
    def indexed(self) -> dict[tuple[str, str, str], list[Metric]]:
        """The metrics by their level, breakdown and name."""
        found = defaultdict(list)
        for row in self.metrics:
            found[row.context, row.breakdown, row.metric].append(row)
        return dict(found)

    @cached_property
    def ids(self) -> Values:
        """The ids of the instances that it scored, sorted."""
        return np.array(sorted({row.mod_comment_id for row in self.predictions}))

    @cached_property
    def points(self) -> dict[tuple[str, str], Values]:
        """By level and metric, the points of each instance of `ids`."""
        levels = pairs_by_context(self.predictions, self.ids.tolist())
        return {
            (level, name): metric.values(pairs) for level, pairs in levels.items() for name, metric in means().items()
        }

    def overall(self, context: str, name: str) -> Metric | None:
        rows = self.indexed.get((context, "all", name))
        return rows[0] if rows else None

    def by_group(self, breakdown: str, name: str) -> dict[str, Metric]:
        return {row.group: row for row in self.indexed.get((self.level, breakdown, name), [])}


def scored_runs(workspace: Workspace, settings: Settings) -> tuple[list[ScoredRun], list[RunResult]]:
    """Score the current runs. The second list has the runs whose instances or wording have changed since."""
    runs = sorted(read_runs(workspace), key=lambda run: (run.split, run.title, run.finished_utc))
    current = [run for run in runs if run.is_current]
    dataset, scored = groupings(workspace), []
    for run in current:
        remarks = [run.split]
        if run.instances < run.split_instances:
            remarks.append(f"{run.instances:,} of {run.split_instances:,} instances")
        label = f"{run.title}, {', '.join(remarks + run.caveats)}"
        rows = [row for row in read_predictions(workspace, run.run_id) if row.context in run.contexts]
        scored.append(ScoredRun(run, label, rows, score(run.row, rows, dataset, settings)))
    return scored, [run for run in runs if not run.is_current]
