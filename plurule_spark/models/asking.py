"""Putting requests to a language model: each distinct one once, with every answer saved as it comes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from plurule_spark import files
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.cache import by_key, is_settled, journal_folder, journalled, known_responses, read_file
from plurule_spark.models.catalog import Model
from plurule_spark.models.cost import Budget
from plurule_spark.models.executors import run_on_executors, runs_on_executors
from plurule_spark.models.request import Request
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.responses import Response
from plurule_spark.storage.job import Job
from plurule_spark.storage.journal import Journal


@contextmanager
def open_model(
    model: Model, media: str, folder: str, gpus: Sequence[str] = (), budget: Budget | None = None
) -> Iterator[Callable[[dict[str, Request], OnResponse], None]]:
    """Load a model, on the driver or in a task. Yield a function that asks it, and journals responses in `folder`."""
    model.check_installed()
    # The journal closes last, as responses can arrive until the runner has closed.
    with Journal(folder) as journal, closing(model.load(media, gpus, budget or Budget())) as runner:
        model_key = model.key

        def respond(requests: dict[str, Request], on_response: OnResponse) -> None:
            def save(response: Response) -> None:
                response.model, response.model_key = model.entry.id, model_key
                response.revision = response.revision or model.revision
                journal.add(response)
                on_response(response)

            runner.respond(requests, save)

        yield respond


@contextmanager
def reporting_problems(folder: str) -> Iterator[None]:
    """In a task, write a temporary failure to `folder` for the driver. Raising it would end every other task."""
    try:
        yield
    except UnansweredError as error:
        files.write_bytes(f"{folder}/problem", str(error).encode())


def first_problem(folder: str) -> str:
    """The failure that a task wrote with `reporting_problems`, or an empty text."""
    return files.read_text(f"{folder}/problem") if files.names_in(folder) else ""


def ask_on_executors(job: Job, model: Model, requests: dict[str, Request], progress: Any) -> None:
    """Answer the requests in Spark tasks, which write to the workspace's journal."""
    media, folder = job.workspace.media, journal_folder(job.workspace)
    meters, problems = job.compute.scratch(), job.compute.scratch()

    def answer_share(share: dict[str, Request], gpus: list[str]) -> None:
        # A task that replaces a lost one goes on from where that one was.
        done, meter = by_key(journalled(folder)), Meter(meters)
        if todo := {key: request for key, request in share.items() if not is_settled(done.get(key))}:
            with open_model(model, media, folder, gpus) as respond, reporting_problems(problems):
                respond(todo, lambda _: meter.add(1))

    with watching(meters, progress, len(requests)):
        run_on_executors(job.compute, model, requests, answer_share)
    if problem := first_problem(problems):
        raise UnansweredError(problem)


def unanswered(known: dict[str, Response], model: Model, requests: Sequence[Request]) -> dict[str, Request]:
    """The distinct requests, by key, that have no final response among the `known`."""
    model_key = model.key
    keyed = {request.key(model_key): request for request in requests}
    return {key: request for key, request in keyed.items() if not is_settled(known.get(key))}


def ask(
    job: Job,
    model: Model,
    requests: Sequence[Request],
    label: str,
    budget: Budget | None = None,
    cached_only: bool = False,
) -> tuple[list[Response | None], UserError | None]:
    """Ask the model each request that is not in the cache. `label` names the progress bar.

    Return the responses in the order of the requests, and the error that stopped the model if any is None.
    """
    model_key, folder, stop = model.key, journal_folder(job.workspace), None
    known = known_responses(job.workspace, model_key) if requests else {}
    if not cached_only and (todo := unanswered(known, model, requests)):
        model.check_installed()
        with bar(label, len(todo), " requests") as progress:
            try:
                if runs_on_executors(job.compute, model):
                    ask_on_executors(job, model, todo, progress)
                else:
                    with open_model(model, job.workspace.media, folder, budget=budget) as respond:
                        respond(todo, lambda _: progress.update())
            except UserError as error:
                stop = error
        known = by_key([*journalled(folder), *known.values()])
    return [known.get(request.key(model_key)) for request in requests], stop


def fold_journal(job: Job) -> None:
    """Move the journal into the `responses` table. Doing it twice adds nothing twice.

    A line that cannot be read is moved to `journal/unreadable`, as it may be most of a paid answer.
    """
    folder = journal_folder(job.workspace)
    contents = {name: read_file(f"{folder}/{name}") for name in files.names_in(folder)}
    fresh = by_key(response for responses, _ in contents.values() for response in responses).values()
    stored = {
        (row["key"], row["finish_reason"])
        for model_key in {response.model_key for response in fresh}
        for row in job.workspace.select("responses", ["key", "finish_reason"], model_key=model_key)
    }
    if new := [response for response in fresh if (response.key, response.finish_reason) not in stored]:
        job.write_arrow("responses", to_table(new, Response), append=True)
    for name, (_, unreadable) in contents.items():
        if unreadable:
            files.write_bytes(job.workspace.internal_path(f"journal/unreadable/{name}"), b"\n".join(unreadable))
        files.remove(f"{folder}/{name}")
