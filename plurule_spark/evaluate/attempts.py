"""`eval --no-cache`: asking again under new cache keys, so that the responses of other runs stay as they are.

An attempt is a random text that goes into the keys of a run's requests, at one or more levels of context.
"""

import uuid
from collections.abc import Sequence

import msgspec

from plurule_spark import files
from plurule_spark.schema.runs import Prediction
from plurule_spark.storage.workspace import Workspace


def attempts_file(workspace: Workspace, run_id: str) -> str:
    """Holds the attempt last started at each level. A command that is killed saves no prediction to tell it by."""
    return workspace.internal_path(f"attempts/{run_id}.json")


def started_attempts(workspace: Workspace, run_id: str) -> dict[str, str]:
    path = attempts_file(workspace, run_id)
    return msgspec.json.decode(files.read_bytes(path), type=dict[str, str]) if files.exists(path) else {}


def fresh_attempts(
    workspace: Workspace, run_id: str, contexts: Sequence[str], saved: Sequence[Prediction]
) -> dict[str, str]:
    """The attempt for each of these levels: the one that was started and is unfinished, or else a new one."""
    started = started_attempts(workspace, run_id)
    finished = {(row.context, row.attempt) for row in saved}
    finished -= {(row.context, row.attempt) for row in saved if row.outcome == "unanswered"}
    unfinished = {
        attempt for level, attempt in started.items() if level in contexts and (level, attempt) not in finished
    }
    new = uuid.uuid4().hex
    return {level: started[level] if started.get(level) in unfinished else new for level in contexts}


def start_attempts(workspace: Workspace, run_id: str, attempts: dict[str, str]) -> None:
    started = started_attempts(workspace, run_id) | attempts
    files.write_bytes(attempts_file(workspace, run_id), msgspec.json.encode(started))


def forget_attempts(workspace: Workspace, run_id: str) -> None:
    if files.exists(path := attempts_file(workspace, run_id)):
        files.remove(path)
