"""`eval` and `rescore`: put a split to a method, and write `predictions`, `metrics` and `runs`."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec import Struct

from plurule_spark.dataset.groups import groupings
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.evaluate.asking import ask_method, make_questions, mark
from plurule_spark.evaluate.methods import load_method
from plurule_spark.evaluate.methods.base import Method
from plurule_spark.evaluate.plan import parse_contexts, plan_run
from plurule_spark.evaluate.results import RunResult, find_run, read_predictions, read_runs
from plurule_spark.evaluate.scoring import score
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.progress import say
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.responses import NOT_ASKED
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.storage.job import Job


def evaluate(
    job: Job,
    method: str | Method,
    context: str | Sequence[str] = "all",
    split: str = "test",
    limit: int | None = None,
    dry_run: bool = False,
    name: str | None = None,
    no_cache: bool = False,
) -> RunResult:
    """Put a split to a method, or to the one that --model names. Save the run, and print its scores."""
    workspace, contexts = job.workspace, parse_contexts(context)
    if limit is not None and limit < 1:
        raise UserError("--limit must be 1 or more.")
    workspace.require("instances")
    if isinstance(method, str):
        method = load_method(job, method)
    with nullcontext() if dry_run else job.writing():
        run, keys = plan_run(workspace, job.settings, method, split, limit)
        questions, predictions = make_questions(workspace, run, keys, contexts, method.needs_text)
        if dry_run:
            result = RunResult(run, metrics=[], estimate=method.estimate(questions))
            say(str(result))
            return result
        answers, stop = ask_method(workspace, method, run.model, questions, keys)
        mark(predictions, answers)
        revisions = {answer.revision for answer in answers if answer.revision}
        # Levels that are asked one at a time add up to one run.
        for earlier in workspace.rows("runs", Run, run_id=run.run_id):
            revisions.update(earlier.revisions)
            if set(earlier.contexts) - set(contexts):
                other_levels = [row for row in read_predictions(workspace, run.run_id) if row.context not in contexts]
                if run.is_prompted:
                    read_labels_again(job, run, other_levels)
                predictions += other_levels
        run.revisions = sorted(revisions)
        write_rows(job, "predictions", run, predictions)
        result = save_scores(job, run, predictions)
    if not run.is_complete:
        unfinished = {row.context for row in predictions if row.outcome == "unanswered"}
        resume = f"Resume with --context {','.join(level for level in CONTEXTS if level in unfinished)}."
        raise UserError(f"The run is incomplete: {run.unanswered:,} unanswered. {stop or resume}")
    if stop:
        raise stop
    return result


def rescore(job: Job, name: str) -> RunResult:
    """Score a run again from what is stored, with no model, key or network."""
    job.workspace.require("instances")
    with job.writing():
        found = find_run(job.workspace, name)
        if change := found.outdated_because:
            raise UserError(f"Run {found.run_id} is outdated: {change}. Run eval again; known answers are kept.")
        run, predictions = found.row, read_predictions(job.workspace, found.run_id)
        if run.is_prompted:
            read_labels_again(job, run, predictions)
            write_rows(job, "predictions", run, predictions)
        result = save_scores(job, run, predictions)
    if not run.is_complete:
        raise UserError(f"The run is incomplete: {run.unanswered:,} unanswered. Repeat its eval command to resume.")
    return result


def refresh_metrics(job: Job) -> None:
    """Score the current runs again, since clusters and languages can change while a run's instances do not."""
    runs = [run.row for run in read_runs(job.workspace) if run.is_current]
    dataset = groupings(job.workspace) if runs else []
    for run in runs:
        write_rows(job, "metrics", run, score(run, read_predictions(job.workspace, run.run_id), dataset, job.settings))


def read_labels_again(job: Job, run: Run, predictions: Sequence[Prediction]) -> None:
    """Bring a prompted model's predictions up to date with its stored responses."""
    from plurule_spark.evaluate.methods.prompted.reading import read_again
    from plurule_spark.models.asking import fold_journal

    fold_journal(job)
    mark(predictions, read_again(job.workspace, run, predictions))
    run.reader_version = READER_VERSION


def save_scores(job: Job, run: Run, predictions: Sequence[Prediction]) -> RunResult:
    """Write the run's rows of `metrics` and `runs`, and print its scores."""
    asked, outcomes = {row.context for row in predictions}, Counter(row.outcome for row in predictions)
    run.contexts = [context for context in CONTEXTS if context in asked]
    run.unanswered, run.not_asked = outcomes["unanswered"], sum(outcomes[kind] for kind in NOT_ASKED)
    if run.is_prompted:
        run.images_wanted = sum(row.images_wanted for row in predictions)
        run.images_shown = sum(row.images_shown for row in predictions)
    run.is_complete, run.finished_utc = not run.unanswered, int(time.time())
    result = RunResult(run, score(run, predictions, groupings(job.workspace), job.settings))
    write_rows(job, "metrics", run, result.metrics)
    write_rows(job, "runs", run, [run])  # last, so that a run is shown only once its other rows are there
    say(str(result))
    return result


def write_rows(job: Job, table: str, run: Run, rows: Sequence[Struct]) -> None:
    """Replace the run's rows of a table."""
    job.write_arrow(table, to_table(rows, ROW_TYPES[table]), replace_where=f"run_id = '{run.run_id}'")
