"""`export --format predictions`: one flat row for each question of every current run."""

from collections.abc import Iterator, Mapping
from itertools import chain, groupby

from plurule_spark.dataset.anonymous import hider, profile_aliases, profile_owner, profiles_in
from plurule_spark.dataset.groups import Grouping
from plurule_spark.dataset.questions import CONTEXTS, AnswerKey
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import RunResult, read_predictions, read_runs
from plurule_spark.progress import say
from plurule_spark.storage.flat_files import stream_csv
from plurule_spark.storage.workspace import Workspace

FILE_NAME = "predictions.csv"
HEADER = (
    *("run", "run_id", "model", "split", "mod_comment_id", "subreddit", "side", "context", "answer", "right_answer"),
    *("is_correct", "outcome", "probability", "caveats", "evidence", "month"),
)


def shown_options(key: AnswerKey) -> dict[str, dict[str, str]]:
    """Each side's options. The rules of a profile can name its owner, which is hidden."""
    options = {"violating": key.options("violating"), "compliant": key.options("compliant")}
    if owner := profile_owner(key.subreddit):
        hide = hider([owner])
        return {side: {label: hide(name) for label, name in names.items()} for side, names in options.items()}
    return options


def flat_rows(workspace: Workspace, run: RunResult, aliases: Mapping[str, str]) -> Iterator[tuple[object, ...]]:
    """The run's rows, with the cells of HEADER."""
    predictions = read_predictions(workspace, run.run_id)
    asked = "mod_comment_id", {row.mod_comment_id for row in predictions}
    keys = {key.mod_comment_id: key for key in workspace.stream("instances", AnswerKey, asked)}
    groups = {row.mod_comment_id: row for row in workspace.stream("instances", Grouping, asked)}
    caveats = "; ".join(run.caveats)
    predictions.sort(key=lambda row: (row.mod_comment_id, row.side, CONTEXTS.index(row.context)))
    for name, rows in groupby(predictions, lambda row: row.mod_comment_id):
        options, group = shown_options(keys[name]), groups[name]
        subreddit, month = aliases.get(group.subreddit, group.subreddit), group.month
        for row in rows:
            names = options[row.side]
            yield (
                *(run.name, run.run_id, run.model, run.split, name, subreddit, row.side, row.context),
                names[row.label] if row.label else None,
                names[row.answer],
                *(row.is_correct, row.outcome, row.violation_probability, caveats, group.evidence, month),
            )


def export_predictions(workspace: Workspace, out: str, split: str | None) -> None:
    workspace.require("instances")
    runs = [run for run in read_runs(workspace) if split in (None, run.split)]
    current = [run for run in runs if run.is_current]
    if not current:
        where = f" on the {split} split" if split else ""
        raise UserError(f"{workspace.uri} has no current run{where}. Run plurule eval first.")
    aliases = profile_aliases(profiles_in(workspace.stream("instances", Grouping)))
    rows = chain.from_iterable(flat_rows(workspace, run, aliases) for run in current)
    # With a listing of its own, so that this export and one of the benchmark leave each other's files alone.
    stream_csv(path := f"{out.rstrip('/')}/{FILE_NAME}", chain([HEADER], rows), "export-predictions")
    by_run = workspace.count_by("predictions", "run_id")
    say(f"Wrote {sum(by_run[run.run_id] for run in current):,} predictions of {len(current)} run(s) to {path}")
    if outdated := [run.name for run in runs if not run.is_current]:
        say(f"Left out as outdated: {', '.join(outdated)}")
