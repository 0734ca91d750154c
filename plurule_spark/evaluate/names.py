"""The names of runs. No two runs of a workspace have the same one, in any letter case."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath

from plurule_spark.errors import UserError
from plurule_spark.schema.runs import Run

LONGEST_NAME = 80
PHRASE_WORDS = 5


def method_name(run: Run) -> str:
    """The model, with what sets its prompts apart from the paper's."""
    parts = [run.model]
    if run.is_prompted:
        settings = json.loads(run.settings)["eval"]
        if run.protocol == "direct":
            parts.append("direct")
        if settings.get("template"):
            parts.append(PurePosixPath(settings["template"]).stem)
        if settings.get("system"):
            parts.append("system")
        if settings.get("shots"):
            parts.append(f"{settings['shots']}shot")
        parts += re.findall(r"\w+", (run.phrase or "").lower().replace("'", ""))[:PHRASE_WORDS]
    return "-".join(parts)


def usual_name(run: Run) -> str:
    """The method's name, with what sets the instances apart from the whole test split."""
    parts = [method_name(run)]
    if run.split != "test":
        parts.append(run.split)
    if run.limit is not None:
        parts.append(f"sample{run.limit}")
    if run.excluded_flaws:
        parts.append("filtered")
    return "-".join(parts)


def minor_settings(run: Run) -> list[str]:
    """The settings that can change a run and are not in its usual name, as parts of a name."""
    settings, parts = json.loads(run.settings), []
    if run.limit is not None:
        parts.append(f"seed{settings['seed']}")
    if run.is_prompted and run.protocol == "two_step":
        parts.append(f"{settings['eval']['max_tokens']}tokens")
    if run.phrase:
        parts.append(f"in-{settings['eval']['phrase_position']}")
    return parts


def with_id(name: str, run: Run) -> str:
    return f"{name}-{run.run_id[:6]}"


def namesakes(name: str, runs: Sequence[Run]) -> list[str]:
    """The names of the runs that only their id sets apart from this name, as after a judge was trained again."""
    return sorted(run.name for run in runs if run.name.casefold() == with_id(name, run).casefold())


def candidates(run: Run, others: Sequence[Run]) -> Iterator[str]:
    """Names for a run, from the plainest on."""
    name = usual_name(run)
    yield name
    shared = {part for other in others if other.name == name for part in minor_settings(other)}
    if differing := [part for part in minor_settings(run) if part not in shared]:
        yield "-".join([name, *differing])
    yield with_id(name, run)
    yield from (f"{with_id(name, run)}-{number}" for number in count(2))


def holder_of(name: str, runs: Sequence[Run]) -> Run | None:
    """The run that has this name or this id."""
    return next((run for run in runs if name.casefold() in (run.name.casefold(), run.run_id)), None)


def free_name(run: Run, others: Sequence[Run]) -> str:
    return next(name for name in candidates(run, others) if not holder_of(name, others))


def name_older_runs(runs: Sequence[Run]) -> None:
    """Give a name to each run that was saved without one, the earliest first."""
    for run in sorted(runs, key=lambda run: (run.finished_utc, run.run_id)):
        if not run.name:
            run.name = free_name(run, runs)


def choose_name(run: Run, given: str | None, saved: Sequence[Run]) -> str:
    """The name that --name gives, or else the one that the run has already, or else a new one."""
    others = [other for other in saved if other.run_id != run.run_id]
    if given is None:
        return next((same.name for same in saved if same.run_id == run.run_id), None) or free_name(run, others)
    name = " ".join(given.split())
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or name.startswith("-"):
        raise UserError(f"--name must have 1 to {LONGEST_NAME} printable characters, and not start with a hyphen.")
    if holder := holder_of(name, others):
        raise UserError(
            f"The name {name} is taken by run {holder.run_id}, which differs from this one in its method or its "
            f"instances. Give another --name, or free this one with plurule delete-run {holder.run_id}."
        )
    return name
