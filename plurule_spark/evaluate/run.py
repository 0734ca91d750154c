"""`eval`: choose the instances, ask the model, and write `predictions`, `metrics` and `runs`."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import msgspec

from plurule_spark import __version__
from plurule_spark.dataset.flaws import find_flaws
from plurule_spark.dataset.groups import groupings
from plurule_spark.dataset.prompts import CONTEXTS
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.evaluate.estimate import estimate
from plurule_spark.evaluate.protocol import check_protocol, first_request, second_request
from plurule_spark.evaluate.reading import read_again, read_answer
from plurule_spark.evaluate.results import RunResult, find_run, public_settings, read_runs
from plurule_spark.evaluate.scoring import score
from plurule_spark.evaluate.wording import wording
from plurule_spark.models.asking import ask, fold_journal
from plurule_spark.models.catalog import Model, resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.models.request import Request
from plurule_spark.progress import say
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import NO_RULE, SIDES, SPLITS, Instance, Side
from plurule_spark.schema.responses import NOT_ASKED
from plurule_spark.schema.runs import FIRST_WORDING, Metric, Prediction, Run
from plurule_spark.storage.job import Job

BASELINE = "baseline"


class Question(NamedTuple):
    instance: Instance
    side: Side
    context: str

    @property
    def options(self) -> dict[str, str]:
        return self.instance.options(self.side)

    def blank(self, run_id: str) -> Prediction:
        wanted = self.instance.num_images if self.context == "images" else 0
        answer = self.instance.answer(self.side)
        return Prediction(run_id, self.instance.mod_comment_id, self.side, self.context, answer, images_wanted=wanted)


def parse_contexts(given: str | Sequence[str]) -> list[str]:
    text = given if isinstance(given, str) else ",".join(given)
    names = {name.strip() for name in text.split(",")}
    if unknown := names - {"all", *CONTEXTS}:
        raise UserError(f"There is no context level {min(unknown)!r}. Give all, or some of {', '.join(CONTEXTS)}.")
    return [context for context in CONTEXTS if context in names or "all" in names]


def plan(job: Job, name: str, models: Sequence[Model], split: str, limit: int | None) -> tuple[Run, list[Instance]]:
    """The run, with no level asked yet, and its instances."""
    workspace, settings = job.workspace, job.settings
    versions = workspace.require("instances").notes["versions"]
    if split not in versions:
        present = ", ".join(name for name in SPLITS if name in versions) or "none"
        raise UserError(f"{workspace.uri} has no {split} instances. Its splits are: {present}. Choose with --split.")
    if workspace.is_outdated("instances") or workspace.manifest.stages["instances"].interrupted:
        say("These instances are from an earlier build than the tables before them; plurule build updates them.")
    whole_split = workspace.rows("instances", Instance, split=split)
    flaws = find_flaws(workspace) if settings.eval.exclude else {}
    flawed = {name for flaw in settings.eval.exclude for name in flaws[flaw]}
    sound = [instance for instance in whole_split if instance.mod_comment_id not in flawed]
    usable = [instance for instance in sound if instance.has_text or not models]
    if not usable:
        cure = "Run plurule hydrate first, or use --model baseline." if sound else "Shorten eval.exclude."
        raise UserError(f"No {split} instance can be put to {name}: all lack text or are excluded. {cure}")
    chosen = sorted(usable, key=lambda instance: digest([settings.seed, instance.mod_comment_id]))[:limit]
    chosen.sort(key=lambda instance: instance.mod_comment_id)
    how = settings.eval
    max_tokens = models and how.protocol == "two_step" and (models[0].entry.max_tokens or how.max_tokens)
    asked_how = [[model.key for model in models], max_tokens, how.phrase, how.phrase and how.phrase_position]
    if (words := wording()) != FIRST_WORDING:
        asked_how.append(words)
    covered = [versions[split], sorted(set(how.exclude)), [instance.mod_comment_id for instance in chosen]]
    used = {key: getattr(settings, key) for key in ("seed", "eval", "engine", "openai")}
    run = Run(
        run_id=digest([name, asked_how if models else None, covered])[:12],
        model=name,
        paper_name=models[0].entry.paper_name if models else None,
        revisions=[],
        split=split,
        contexts=[],
        protocol=how.protocol if models else BASELINE,
        phrase=how.phrase if models else None,
        instances=len(chosen),
        split_instances=len(whole_split),
        lacking_text=len(sound) - len(usable),
        excluded=len(whole_split) - len(sound),
        excluded_flaws=sorted(set(how.exclude)),
        limit=limit if len(chosen) < len(usable) else None,
        unanswered=0,
        is_complete=True,
        settings=public_settings(
            msgspec.to_builtins(used | {"models": [[model.entry, model.endpoint] for model in models]})
        ),
        instances_version=versions[split],
        package_version=__version__,
        finished_utc=0,
        wording=words,
        reader_version=READER_VERSION,
    )
    return run, chosen


def load_models(job: Job, name: str) -> list[Model]:
    """The model and the one that makes its second calls, or none for the baseline."""
    if name == BASELINE:
        return []
    settings = job.settings
    model = second = resolve(name, settings)
    check_protocol(settings.eval, model)
    if settings.eval.second_model and not model.can_continue and settings.eval.protocol == "two_step":
        second = resolve(settings.eval.second_model, settings)
    for paid in (model, second):
        if settings.eval.max_cost is not None and not paid.runs_in_process and not paid.entry.price:
            raise UserError(f"eval.max_cost needs a price for {paid.name}. Name it under `models` in a settings file.")
    return [model, second]


def baseline(run: Run, question: Question) -> Prediction:
    prediction = question.blank(run.run_id)
    labels = {option: label for label, option in question.options.items()}
    prediction.label, prediction.label_source, prediction.outcome = labels[NO_RULE], BASELINE, "answered"
    prediction.is_correct = prediction.label == prediction.answer
    return prediction


def answer(
    job: Job, run: Run, models: Sequence[Model], questions: Sequence[Question], requests: Sequence[Request]
) -> tuple[list[Prediction], UserError | None]:
    model, second = models
    budget = Budget(job.settings.eval.max_cost)
    firsts, stop = ask(job, model, requests, "answering", budget)
    due = [
        second_request(request, question.options, first, model, second)
        for question, request, first in zip(questions, requests, firsts, strict=True)
    ]
    calls = list(filter(None, due))
    # What stopped the first calls would stop the second, so only the cache is read then.
    is_halted = stop is not None and not isinstance(stop, UnansweredError)
    responses, second_stop = ask(job, second, calls, "choosing labels", budget, cached_only=is_halted)
    seconds = dict(zip(calls, responses, strict=True))
    model_key, second_key, predictions = model.key, second.key, []
    for question, request, first, call in zip(questions, requests, firsts, due, strict=True):
        prediction = question.blank(run.run_id)
        prediction.response_key = request.key(model_key)
        prediction.second_response_key = call.key(second_key) if call else None
        read_answer(prediction, question.options, first, seconds[call] if call else None, not request.max_tokens)
        predictions.append(prediction)
    run.revisions = sorted({*run.revisions, *(first.revision for first in firsts if first and first.revision)})
    if budget.spent:
        say(f"Spent at most ${budget.spent:.4g} at the listed price.")
    return predictions, stop or second_stop


def save(job: Job, run: Run, predictions: list[Prediction]) -> RunResult:
    run.contexts = [context for context in CONTEXTS if any(row.context == context for row in predictions)]
    run.unanswered = sum(row.outcome == "unanswered" for row in predictions)
    run.not_asked = sum(row.outcome in NOT_ASKED for row in predictions)
    if run.protocol != BASELINE:
        run.images_wanted = sum(row.images_wanted for row in predictions)
        run.images_shown = sum(row.images_shown for row in predictions)
    run.is_complete, run.finished_utc = not run.unanswered, int(time.time())
    scores = score(run, predictions, groupings(job.workspace), job.settings)
    # `runs` goes last: a run is shown only once its other rows are there.
    for table, rows, row_type in (
        ("predictions", predictions, Prediction),
        ("metrics", scores, Metric),
        ("runs", [run], Run),
    ):
        job.write_arrow(table, to_table(rows, row_type), replace_where=f"run_id = '{run.run_id}'")
    say(str(result := RunResult(run, scores)))
    return result


def refresh_metrics(job: Job) -> None:
    """Clusters and languages can change under a run whose own instances have not."""
    runs = [run.row for run in read_runs(job.workspace) if run.is_current]
    dataset = groupings(job.workspace) if runs else []
    for run in runs:
        predictions = job.workspace.rows("predictions", Prediction, run_id=run.run_id)
        scores = score(run, predictions, dataset, job.settings)
        job.write_arrow("metrics", to_table(scores, Metric), replace_where=f"run_id = '{run.run_id}'")


def evaluate(
    job: Job,
    model: str,
    context: str | Sequence[str] = "all",
    split: str = "test",
    limit: int | None = None,
    dry_run: bool = False,
) -> RunResult:
    contexts = parse_contexts(context)
    if limit is not None and limit < 1:
        raise UserError("--limit must be 1 or more.")
    job.workspace.require("instances")
    models = load_models(job, model)
    with nullcontext() if dry_run else job.writing():
        run, instances = plan(job, model, models, split, limit)
        questions = [Question(instance, side, level) for level in contexts for instance in instances for side in SIDES]
        requests = [first_request(*question, job.settings.eval, models[0]) for question in questions] if models else []
        if dry_run:
            lines = ["The baseline asks nothing."]
            if models:
                options = [question.options for question in questions]
                lines = estimate(job.workspace, models[0], models[1], requests, options)
            say(str(result := RunResult(run, [], estimate=lines)))
            return result
        for earlier in job.workspace.rows("runs", Run, run_id=run.run_id):
            run.revisions = earlier.revisions
        if models:
            predictions, stop = answer(job, run, models, questions, requests)
        else:
            predictions, stop = [baseline(run, question) for question in questions], None
        if stop and not any(row.finish_reason for row in predictions):
            raise stop
        if predictions and all(row.outcome in NOT_ASKED for row in predictions):
            raise UserError(
                f"No prompt reached {model}: all were too long or had a bad image. "
                "Lower eval.max_tokens, or raise engine.max_context or the server's context (OLLAMA_CONTEXT_LENGTH)."
            )
        fold_journal(job)
        # Levels asked one at a time add up to one run.
        other_levels = [
            row
            for row in job.workspace.rows("predictions", Prediction, run_id=run.run_id)
            if row.context not in contexts
        ]
        if other_levels:
            read_again(job.workspace, run, other_levels)
        result = save(job, run, other_levels + predictions)
    if not run.is_complete:
        levels = ",".join(
            dict.fromkeys(row.context for row in other_levels + predictions if row.outcome == "unanswered")
        )
        raise UserError(
            f"The run is incomplete: {run.unanswered:,} unanswered. {stop or f'Resume with --context {levels}.'}"
        )
    if stop:
        raise stop
    return result


def rescore(job: Job, name: str) -> RunResult:
    """Reads a run's stored responses again, with no model, key or network."""
    workspace = job.workspace
    workspace.require("instances")
    with job.writing():
        run = (found := find_run(workspace, name)).row
        if change := found.outdated_because:
            raise UserError(f"Run {run.run_id} is outdated: {change}. Run eval again; known answers are kept.")
        fold_journal(job)
        predictions = workspace.rows("predictions", Prediction, run_id=run.run_id)
        read_again(workspace, run, predictions)
        result = save(job, run, predictions)
    if not run.is_complete:
        raise UserError(f"The run is incomplete: {run.unanswered:,} unanswered. Repeat its eval command to resume.")
    return result
