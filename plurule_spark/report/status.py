"""`status`: the funnel of each stage, and the runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from plurule_spark.dataset.counts import SplitCounts, counts_text, dataset_counts
from plurule_spark.dataset.display import Result
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import RunResult, read_runs
from plurule_spark.settings import Settings
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.manifest import StageRecord
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

STATE_REMARKS = {
    "finished": "",
    "unfinished": "(a later run of this stage has not finished)",
    "outdated": "(outdated: an earlier table has changed)",
}


@dataclass(repr=False)
class Status(Result):
    """What a workspace holds: its stages, the size of its dataset, and its runs."""

    workspace: str
    stages: list[dict[str, Any]]
    dataset: list[SplitCounts]
    runs: list[RunResult]
    text: str

    def __str__(self) -> str:
        return self.text

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each stage: its state, its rows in and kept, its drops by reason and its seconds."""
        import pandas as pd

        return pd.DataFrame(self.stages).drop(columns="notes")

    def to_dict(self) -> dict[str, Any]:
        """What `status --json` prints."""
        runs = [run.row for run in self.runs]
        return {"workspace": self.workspace, "stages": self.stages, "dataset": self.dataset, "runs": runs}


def state(workspace: Workspace, table: str) -> str:
    """Whether a table is finished, unfinished or outdated."""
    if workspace.manifest.stages[table].interrupted:
        return "unfinished"
    return "outdated" if workspace.is_outdated(table) else "finished"


def finished_stages(workspace: Workspace) -> dict[str, StageRecord]:
    """The record of each stage that has ever finished, with `instances` last."""
    stages = workspace.manifest.stages
    if not stages:
        raise UserError(
            f"{workspace.uri} has no finished stage. Run plurule build or plurule import, or check --workspace."
        )
    return {table: stages[table] for table in sorted(stages, key=lambda table: table == "instances")}


def status(workspace: Workspace, settings: Settings) -> Status:
    stages, lines = [], []
    for table, record in finished_stages(workspace).items():
        table_state = state(workspace, table)
        stages.append(
            {
                "table": table,
                "state": table_state,
                "rows_in": record.rows_in,
                "rows_kept": record.kept,
                "dropped": record.dropped,
                "seconds": record.seconds,
                "notes": record.notes,
            }
        )
        lines += stage_lines(table, record, STATE_REMARKS[table_state])
    if dataset := dataset_counts(workspace, settings):
        lines += ["", counts_text(dataset)]
    runs = read_runs(workspace)
    for run in runs:
        lines += ["", str(run)]
    return Status(workspace.uri, stages, dataset, runs, "\n".join(lines))
