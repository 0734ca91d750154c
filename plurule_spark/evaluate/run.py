"""`eval` and `rescore`: put a split to a method, and write `predictions`, `metrics` and `runs`."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import nullcontext

from msgspec import Struct

from plurule_spark.dataset.groups import groupings
from plurule_spark.dataset.questions import CONTEXTS, Question, question_id
from plurule_spark.errors import UserError
from plurule_spark.evaluate.asking import ask_method, make_questions, mark
from plurule_spark.evaluate.attempts import forget_attempts, fresh_attempts, start_attempts
from plurule_spark.evaluate.methods import load_method
from plurule_spark.evaluate.methods.base import Method, training_key
from plurule_spark.evaluate.names import choose_name
from plurule_spark.evaluate.plan import parse_contexts, plan_run
from plurule_spark.evaluate.results import HEADLINE, RunResult, find_run, read_predictions, read_runs, saved_runs
from plurule_spark.evaluate.scoring import score
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.progress import say
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.responses import NOT_ASKED
from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace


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
        description, runs = method.describe(), saved_runs(workspace)
        run, keys = plan_run(workspace, job.settings, method, description, split, limit)
        drafts = [other for other in runs if is_draft_of(workspace, other, run, method, contexts)]
        run.name = choose_name(run, name, [other for other in runs if other not in drafts])
        earlier = next((saved for saved in runs if saved.run_id == run.run_id), None)
        # Levels that are asked one at a time add up to one run.
        has_other_levels = earlier is not None and not set(earlier.contexts) <= set(contexts)
        if has_other_levels and not method.levels_add_up:
            say(f"This replaces {run.name} at every level, as its method may have changed. Another name keeps both.")
            has_other_levels = False
        needs_saved = has_other_levels or (earlier is not None and run.is_prompted)
        saved = read_predictions(workspace, run.run_id) if needs_saved else []
        questions, predictions = make_questions(workspace, run, keys, contexts, method.needs_text)
        count_trained_on(run, questions, predictions, description.trained_on)
        asks_again = no_cache and run.is_prompted  # no other method has a cache
        if asks_again:
            attempts = fresh_attempts(workspace, run.run_id, contexts, saved)
        else:
            attempts = {row.context: row.attempt for row in saved}
        method.attempts = attempts
        if dry_run:
            result = RunResult(run, estimate=method.estimate(questions))
            say(str(result))
            return result
        if earlier and earlier.name != run.name:
            say(f"This is the same run as {earlier.name}, which is renamed to {run.name}.")
        if asks_again:
            start_attempts(workspace, run.run_id, attempts)
        answers, stop = ask_method(workspace, method, run.model, questions, keys)
        mark(predictions, answers)
        for row in predictions:
            row.attempt = attempts.get(row.context, "")
        revisions = {answer.revision for answer in answers if answer.revision}
        if earlier and has_other_levels:
            revisions.update(earlier.revisions)
            other_levels = [row for row in saved if row.context not in contexts]
            if run.is_prompted:
                read_labels_again(job, run, other_levels)
            predictions += other_levels
        run.revisions = sorted(revisions)
        for draft in drafts:
            say(f"This has all the answers of the incomplete run {draft.run_id}, and replaces it.")
            remove_run(job, draft)
        write_rows(job, "predictions", run, predictions)
        result = save_scores(job, run, predictions)
    if not run.is_complete:
        unfinished = {row.context for row in predictions if row.outcome == "unanswered"}
        resume = f"Resume with --context {','.join(level for level in CONTEXTS if level in unfinished)}."
        raise UserError(f"The run is incomplete: {run.unanswered:,} unanswered. {stop or resume}")
    if stop:
        raise stop
    return result


def is_draft_of(workspace: Workspace, other: Run, run: Run, method: Method, contexts: Sequence[str]) -> bool:
    """Whether `other` is an incomplete run that this one only adds answers to, as from a file that was filled in."""
    if other.is_complete or other.run_id == run.run_id or not set(other.contexts) <= set(contexts):
        return False
    if (other.model, other.instances_version, other.limit) != (run.model, run.instances_version, run.limit):
        return False
    rows = read_predictions(workspace, other.run_id)
    return method.adds_to(
        {(question_id(row.mod_comment_id, row.side), row.context): row.label for row in rows if row.label}
    )


def count_trained_on(
    run: Run, questions: Sequence[Question], predictions: Sequence[Prediction], trained_on: Collection[str]
) -> None:
    """Count the run's instances that the method learned from.

    A stock comment such as "lol" recurs in other discussions, so those with only one known comment are counted apart.
    """
    if not (learned := set(trained_on)):
        return
    known = {
        (row.mod_comment_id, row.side)
        for question, row in zip(questions, predictions, strict=True)
        if training_key(question) in learned
    }
    known_sides = list(Counter(instance for instance, _ in known).values())
    run.trained_on, run.trained_on_one_side = known_sides.count(2), known_sides.count(1)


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
    metrics = score(run, predictions, groupings(job.workspace), job.settings)
    write_rows(job, "metrics", run, metrics)
    # Last, so that a run is shown only once its other rows are there.
    write_runs(job, [*(other for other in saved_runs(job.workspace) if other.run_id != run.run_id), run])
    result = RunResult(run, [row for row in metrics if row.breakdown in HEADLINE], metrics.copy)
    say(str(result))
    return result


def remove_run(job: Job, run: Run) -> None:
    forget_attempts(job.workspace, run.run_id)
    # First, so that no run is ever shown without its other rows.
    write_runs(job, [other for other in saved_runs(job.workspace) if other.run_id != run.run_id])
    for table in ("metrics", "predictions"):
        write_rows(job, table, run, [])


def write_runs(job: Job, runs: Sequence[Run]) -> None:
    """Replace the whole of `runs`. Older runs then keep the names that they were shown with, whatever follows."""
    job.write_arrow("runs", to_table(runs, Run))


def write_rows(job: Job, table: str, run: Run, rows: Sequence[Struct]) -> None:
    """Replace the run's rows of a table."""
    job.write_arrow(table, to_table(rows, ROW_TYPES[table]), replace_where=f"run_id = '{run.run_id}'")
