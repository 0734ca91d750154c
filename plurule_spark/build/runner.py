"""Running stages: each is skipped while its fingerprint matches, and recorded once its table is written."""

import time
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from plurule_spark.build.resources import Resources
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.progress import say
from plurule_spark.settings import Settings
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.job import Job

RETRY = "something failed for now"


def fingerprint(stage: Stage, settings: Settings, sources: Sources) -> dict[str, Any]:
    """All that the stage's result depends on, as the manifest stores it."""
    records = sources.workspace.manifest.stages
    parts = {"code version": stage.version, **stage.external_inputs(settings, sources)}
    for key in stage.settings:
        value = msgspec.to_builtins(attrgetter(key)(settings))
        if isinstance(value, dict):
            parts |= {f"{key}.{name}": part for name, part in value.items()}
        else:
            parts[key] = value
    parts |= {f"table {name}": records[name].token if name in records else None for name in stage.inputs}
    return dict(msgspec.json.decode(msgspec.json.encode(parts)))


def reason_to_run(job: Job, stage: Stage, sources: Sources, will_change: Collection[str] = ()) -> str | None:
    """Why the stage must run, or None if its table is up to date. `will_change` names tables that are yet to."""
    record = job.workspace.manifest.stages.get(stage.table)
    if record is None:
        return "not built yet"
    if record.interrupted:
        return "its last run did not finish"
    if record.version != job.workspace.version(stage.table):
        return "its table was changed or removed"
    now = fingerprint(stage, job.settings, sources)
    changed = [
        key for key in now if now[key] != record.fingerprint.get(key) or key.removeprefix("table ") in will_change
    ]
    if changed:
        return f"changed: {', '.join(changed)}"
    return RETRY if record.notes.get("to_retry") else None


def run_stage(job: Job, stage: Stage, sources: Sources, is_forced: bool) -> None:
    _ = job.compute.spark  # its start is no part of a stage's time
    started = time.monotonic()
    job.begin(stage.table)
    resources = Resources(job, stage.table, sources, is_forced)
    result = stage.run(job.settings, job.read, resources.get)
    counts = None
    if isinstance(result, dict):
        counts = result
    elif isinstance(result, list):
        job.write_parts(stage.table, result)
    else:
        job.write(stage.table, result)
    made_from = fingerprint(stage, job.settings, sources)
    record = job.finish(stage.table, started, resources.notes, made_from, counts, stage.reasons)
    say("\n".join(stage_lines(stage.table, record)))


def run_stages(job: Job, stages: Sequence[Stage], sources: Sources, force: Collection[str] = ()) -> list[str]:
    """Run the stages that need it, and return their tables."""
    made, records = [], job.workspace.manifest.stages
    for stage in stages:
        reason = "forced" if stage.table in force else reason_to_run(job, stage, sources)
        if not reason:
            continue
        before = records.get(stage.table)
        run_stage(job, stage, sources, stage.table in force)
        made.append(stage.table)
        # A retry that won nothing leaves the later tables as they are.
        if before and reason == RETRY and before.notes == records[stage.table].notes:
            records[stage.table].token = before.token
            job.workspace.save_manifest()
    if not made:
        say("Nothing to do: every table is up to date.")
    return made


def print_plan(job: Job, stages: Sequence[Stage], sources: Sources, force: Collection[str] = ()) -> None:
    """Say which stages would run, and why."""
    will_change: list[str] = []
    for stage in stages:
        reason = "forced" if stage.table in force else reason_to_run(job, stage, sources, will_change)
        if reason:
            will_change.append(stage.table)
            say(f"{stage.table:<12} would run ({reason})")
        else:
            say(f"{stage.table:<12} up to date")
    if not will_change:
        say("Nothing to do: every table is up to date.")
