"""`export --format predictions`: one flat row for each question of every current run."""

from collections.abc import Iterator, Mapping
from typing import Any

from plurule_spark.dataset.anonymous import hider, profile_aliases, profile_owner
from plurule_spark.dataset.groups import Grouping, groupings
from plurule_spark.dataset.questions import CONTEXTS, AnswerKey
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import RunResult, read_predictions, read_runs
from plurule_spark.progress import say
from plurule_spark.storage.flat_files import write_rows
from plurule_spark.storage.workspace import Workspace

FILE_NAME = "predictions.csv"


def shown_options(key: AnswerKey) -> dict[str, dict[str, str]]:
    """Each side's options. The rules of a profile can name its owner, which is hidden."""
    options = {"violating": key.options("violating"), "compliant": key.options("compliant")}
    if owner := profile_owner(key.subreddit):
        hide = hider([owner])
        return {side: {label: hide(name) for label, name in names.items()} for side, names in options.items()}
    return options


def flat_rows(
    workspace: Workspace,
    run: RunResult,
    keys: Mapping[str, AnswerKey],
    aliases: Mapping[str, str],
    groups: Mapping[str, Grouping],
) -> Iterator[dict[str, Any]]:
    predictions = read_predictions(workspace, run.run_id)
    options = {name: shown_options(keys[name]) for name in {row.mod_comment_id for row in predictions}}
    of_run = {"run": run.name, "run_id": run.run_id, "model": run.model, "split": run.split}
    caveats = "; ".join(run.caveats)
    for row in sorted(predictions, key=lambda row: (row.mod_comment_id, row.side, CONTEXTS.index(row.context))):
        subreddit, names = keys[row.mod_comment_id].subreddit, options[row.mod_comment_id][row.side]
        yield of_run | {
            "mod_comment_id": row.mod_comment_id,
            "subreddit": aliases.get(subreddit, subreddit),
            "side": row.side,
            "context": row.context,
            "answer": names[row.label] if row.label else None,
            "right_answer": names[row.answer],
            "is_correct": row.is_correct,
            "outcome": row.outcome,
            "probability": row.violation_probability,
            "caveats": caveats,
            "evidence": groups[row.mod_comment_id].evidence,
            "month": groups[row.mod_comment_id].month,
        }


def export_predictions(workspace: Workspace, out: str, split: str | None) -> None:
    workspace.require("instances")
    runs = [run for run in read_runs(workspace) if split in (None, run.split)]
    current = [run for run in runs if run.is_current]
    if not current:
        where = f" on the {split} split" if split else ""
        raise UserError(f"{workspace.uri} has no current run{where}. Run plurule eval first.")
    keys = {key.mod_comment_id: key for key in workspace.rows("instances", AnswerKey)}
    aliases = profile_aliases({name: key.subreddit for name, key in keys.items()})
    groups = {row.mod_comment_id: row for row in groupings(workspace)}
    rows = [row for run in current for row in flat_rows(workspace, run, keys, aliases, groups)]
    # With a listing of its own, so that this export and one of the benchmark leave each other's files alone.
    write_rows(path := f"{out.rstrip('/')}/{FILE_NAME}", rows, "export-predictions")
    say(f"Wrote {len(rows):,} predictions of {len(current)} run(s) to {path}")
    if outdated := [run.name for run in runs if not run.is_current]:
        say(f"Left out as outdated: {', '.join(outdated)}")
