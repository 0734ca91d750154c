"""`status`: the funnel of each stage, and the runs."""

from typing import Any

from plurule_spark.config import Settings
from plurule_spark.dataset.counts import dataset_counts, dataset_text
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import read_runs
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.manifest import StageRecord
from plurule_spark.storage.workspace import Workspace


def state(workspace: Workspace, table: str) -> str:
    if workspace.manifest.stages[table].interrupted:
        return "unfinished"
    return "outdated" if workspace.is_outdated(table) else "finished"


def finished_stages(workspace: Workspace) -> dict[str, StageRecord]:
    stages = workspace.manifest.stages
    if not stages:
        raise UserError(
            f"{workspace.uri} has no finished stage. Run plurule build or plurule import, or check --workspace."
        )
    return {table: stages[table] for table in sorted(stages, key=lambda table: table == "instances")}


def status(workspace: Workspace, settings: Settings) -> dict[str, Any]:
    stages = [
        {"table": table, "state": state(workspace, table), "rows_in": record.rows_in, "rows_kept": record.kept}
        | {"dropped": record.dropped, "seconds": record.seconds, "notes": record.notes}
        for table, record in finished_stages(workspace).items()
    ]
    return {
        "workspace": workspace.uri,
        "stages": stages,
        "dataset": dataset_counts(workspace, settings),
        "runs": [run.row for run in read_runs(workspace)],
    }


def status_text(workspace: Workspace, settings: Settings) -> str:
    remarks = {
        "finished": "",
        "unfinished": "(a later run of this stage has not finished)",
        "outdated": "(outdated: an earlier table has changed)",
    }
    lines = []
    for table, record in finished_stages(workspace).items():
        lines += stage_lines(table, record, remarks[state(workspace, table)])
    lines += ["", table] if (table := dataset_text(workspace, settings)) else []
    for run in read_runs(workspace):
        lines += ["", str(run)]
    return "\n".join(lines)
