"""The runs that a report shows, scored against the workspace's present clusters."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from plurule_spark.config import Settings
from plurule_spark.dataset.groups import groupings
from plurule_spark.evaluate.results import RunResult, read_runs
from plurule_spark.evaluate.scoring import score
from plurule_spark.schema.runs import Metric, Prediction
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

    def overall(self, context: str, name: str) -> Metric | None:
        wanted = (context, "all", name)
        return next((row for row in self.metrics if (row.context, row.breakdown, row.metric) == wanted), None)

    def by_group(self, breakdown: str, name: str) -> dict[str, Metric]:
        wanted = (self.level, breakdown, name)
        return {row.group: row for row in self.metrics if (row.context, row.breakdown, row.metric) == wanted}


def scored_runs(workspace: Workspace, settings: Settings) -> tuple[list[ScoredRun], list[RunResult]]:
    """Score the current runs. The second list has the runs whose instances or wording have changed since."""
    runs = sorted(read_runs(workspace), key=lambda run: (run.split, run.title, run.finished_utc))
    current = [run for run in runs if run.is_current]
    dataset, predictions = groupings(workspace), defaultdict(list)
    for row in workspace.rows("predictions", Prediction):
        predictions[row.run_id].append(row)
    runs_with_title = Counter((run.title, run.split) for run in current)
    scored = []
    for run in current:
        remarks = [run.split]
        if runs_with_title[run.title, run.split] > 1:
            remarks.append(f"run {run.run_id[:6]}")
        if run.instances < run.split_instances:
            remarks.append(f"{run.instances:,} of {run.split_instances:,} instances")
        label = f"{run.title}, {', '.join(remarks + run.caveats)}"
        rows = [row for row in predictions[run.run_id] if row.context in run.contexts]
        scored.append(ScoredRun(run, label, rows, score(run.row, rows, dataset, settings)))
    return scored, [run for run in runs if run not in current]
