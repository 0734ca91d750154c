"""Running stages: each is skipped while its fingerprint matches, and recorded once its table is written."""

import inspect
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec

from plurule_spark import files, media
from plurule_spark.job import Job
from plurule_spark.progress import say
from plurule_spark.report.status import stage_lines
from plurule_spark.workspace import digest

RETRY = "something failed for now"


@dataclass(frozen=True)
class Stage:
    table: str
    # Takes the job and its input tables. Returns the table; a scan writes its own and returns counts.
    function: Callable[..., Any]
    settings: Sequence[str] = ()  # those that affect its result, as keys or whole sections
    outside: Callable[[], dict[str, Any]] = dict  # files and models that it reads
    version: int = 1  # raised when a change of code changes the result

    @property
    def inputs(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[1:]


def listing(sources: Iterable[files.File]) -> str:
    return digest(sorted(sources))


def fingerprint(job: Job, stage: Stage) -> dict[str, Any]:
    records = job.workspace.manifest.stages
    parts = {"code version": stage.version, **stage.outside()}
    for key in stage.settings:
        value = msgspec.to_builtins(attrgetter(key)(job.settings))
        parts |= {f"{key}.{name}": part for name, part in value.items()} if isinstance(value, dict) else {key: value}
    parts |= {f"table {name}": records[name].token if name in records else None for name in stage.inputs}
    return dict(msgspec.json.decode(msgspec.json.encode(parts)))


def reason_to_run(job: Job, stage: Stage, rerun: Collection[str]) -> str | None:
    record = job.workspace.manifest.stages.get(stage.table)
    if record is None or record.interrupted:
        return "not built yet" if record is None else "its last run did not finish"
    if record.version != job.workspace.version(stage.table):
        return "its table was changed or removed"
    now = fingerprint(job, stage)
    changed = [key for key in now if now[key] != record.fingerprint.get(key) or key.removeprefix("table ") in rerun]
    if changed:
        return f"changed: {', '.join(changed)}"
    return RETRY if record.notes.get("to_retry") else None


def run_stage(job: Job, stage: Stage) -> None:
    _ = job.spark  # its start is no part of a stage's time
    started = time.monotonic()
    job.begin(stage.table)
    result = stage.function(job, *map(job.table, stage.inputs))
    counts = result if isinstance(result, dict) else None
    if counts is None:
        job.write(stage.table, result)
    record = job.finish(stage.table, started, fingerprint(job, stage), counts)
    say("\n".join(stage_lines(stage.table, record)))


def forget(job: Job, table: str) -> None:
    """Drops what would spare a stage its work, for --force."""
    if table == "images":
        media.forget_failures(job.workspace)
    elif table == "instances":
        job.redraw_splits = True
    else:
        for memory in (f"scans/{table}.json", f"journal/{table}"):
            files.remove(job.workspace.own(memory))


def run_stages(job: Job, stages: Sequence[Stage], force: Collection[str] = (), dry_run: bool = False) -> list[str]:
    """Returns the tables that were made."""
    rerun: list[str] = []
    records = job.workspace.manifest.stages
    for stage in stages:
        reason = "forced" if stage.table in force else reason_to_run(job, stage, rerun if dry_run else ())
        before = records.get(stage.table)
        if dry_run:
            say(f"{stage.table:<12} {f'would run ({reason})' if reason else 'up to date'}")
        elif reason:
            if stage.table in force:
                forget(job, stage.table)
            run_stage(job, stage)
            # A retry that won nothing leaves the later tables as they are.
            if before and reason == RETRY and before.notes == records[stage.table].notes:
                records[stage.table].token = before.token
                job.workspace.save_manifest()
        rerun += [stage.table] if reason else []
    if not rerun:
        say("Nothing to do: every table is up to date.")
    return rerun
