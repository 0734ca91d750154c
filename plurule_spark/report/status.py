"""`status`: the funnel of each stage, and the runs."""

from typing import Any

from plurule_spark.config import Settings
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import Run, headline_lines, read_metrics
from plurule_spark.manifest import TABLES, Record
from plurule_spark.report.dataset import dataset_counts, dataset_text
from plurule_spark.workspace import Workspace

UNREADABLE_FILES_SHOWN = 10


def rows_in(record: Record) -> int:
    return record.kept + sum(record.dropped.values())


def stage_lines(table: str, record: Record, remark: str = "") -> list[str]:
    notes = record.notes
    lines = [
        f"{table:<12} {rows_in(record):>14,} in {record.kept:>12,} kept {record.seconds:>8.1f} s  {remark}".rstrip()
    ]
    lines += [f"{'':<12} {count:>14,} {reason}" for reason, count in record.dropped.items()]
    unreadable = sorted(notes.get("unreadable_lines", {}).items(), key=lambda entry: -entry[1])
    details = [f"{count:,} unreadable line(s) in {uri}" for uri, count in unreadable[:UNREADABLE_FILES_SHOWN]]
    if len(unreadable) > UNREADABLE_FILES_SHOWN:
        details.append(f"unreadable lines in {len(unreadable):,} files in all; status --json lists them")
    if "files" in notes:
        details.append(f"read {notes['files_read']:,} of {notes['files']:,} file(s)")
    if "texts_embedded" in notes:
        details.append(f"embedded {notes['texts_embedded']:,} new text(s)")
    if "min_score" in notes:
        details.append(f"thresholds: match {notes['min_score']:.5f}, ambiguity {notes['ambiguous_score']:.5f}")
    if notes.get("splits"):
        details.append(", ".join(f"{split} {count:,}" for split, count in sorted(notes["splits"].items())))
    return lines + [f"{'':<14}{detail}" for detail in details + notes.get("remarks", [])]


def state(workspace: Workspace, table: str) -> str:
    if workspace.manifest.stages[table].interrupted:
        return "unfinished"
    return "outdated" if workspace.is_outdated(table) else "finished"


def finished_stages(workspace: Workspace) -> dict[str, Record]:
    stages = workspace.manifest.stages
    if not stages:
        raise UserError(
            f"{workspace.uri} has no finished stage. Run plurule build or plurule import, or check --workspace."
        )
    return {table: stages[table] for table in TABLES if table in stages}


def status(workspace: Workspace, settings: Settings) -> dict[str, Any]:
    stages = [
        {"table": table, "state": state(workspace, table), "rows_in": rows_in(record), "rows_kept": record.kept}
        | {"dropped": record.dropped, "seconds": record.seconds, "notes": record.notes}
        for table, record in finished_stages(workspace).items()
    ]
    return {
        "workspace": workspace.uri,
        "stages": stages,
        "dataset": dataset_counts(workspace, settings),
        "runs": workspace.rows("runs", Run),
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
    metrics = read_metrics(workspace, breakdown="all")
    for run in workspace.rows("runs", Run):
        lines += ["", *headline_lines(workspace, run, metrics)]
    return "\n".join(lines)
