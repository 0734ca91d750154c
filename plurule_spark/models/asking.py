"""Putting requests to a language model: each distinct one once, with every answer saved as it comes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.base import Backend, Keep
from plurule_spark.models.cache import by_key, is_settled, journal_folder, journalled, known_responses, read_file
from plurule_spark.models.catalog import Model
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Request
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.responses import Response
from plurule_spark.spark import gpus
from plurule_spark.storage.job import Job
from plurule_spark.storage.journal import Journal


@contextmanager
def open_model(
    model: Model, media: str, folder: str, gpus: Sequence[str] = (), budget: Budget | None = None
) -> Iterator[Callable[[dict[str, Request], Keep], None]]:
    """Load a model, on the driver or in a task. The function that it yields saves each response to `folder`."""
    backend: Backend
    if model.backend == "openai":
        from plurule_spark.models.backends.openai import OpenAIBackend

        backend = OpenAIBackend(model, media, budget or Budget())
    elif model.backend == "vllm":
        from plurule_spark.models.backends.vllm import VllmBackend

        backend = VllmBackend(model, media, gpus)
    elif model.is_seq2seq:
        from plurule_spark.models.backends.seq2seq import Seq2SeqBackend

        backend = Seq2SeqBackend(model, media, gpus)
    else:
        from plurule_spark.models.backends.transformers import TransformersBackend

        backend = TransformersBackend(model, media, gpus)

    with Journal(folder) as journal, closing(backend):

        def respond(requests: dict[str, Request], on_response: Keep) -> None:
            def keep(response: Response) -> None:
                response.model, response.model_key = f"{model.backend}/{model.id}", model.key
                response.revision = response.revision or model.revision
                journal.add(response)
                on_response(response)

            backend.respond(requests, keep)

        yield respond


@contextmanager
def reporting_problems(folder: str) -> Iterator[None]:
    """In a task, leave a passing failure in `folder` for the driver. Raising it would end every other task."""
    try:
        yield
    except UnansweredError as error:
        files.write_bytes(f"{folder}/problem", str(error).encode())


def first_problem(folder: str) -> str:
    """What a task left with `reporting_problems`, or an empty text."""
    return files.read_text(f"{folder}/problem") if files.names_in(folder) else ""


def runs_on_executors(job: Job, model: Model) -> bool:
    """Paid calls never do: Spark may run a task twice."""
    if not model.runs_in_process or model.engine.placement != "auto":
        return model.runs_in_process and model.engine.placement == "executors"
    return job.compute.is_provided and gpus.gpus_per_executor(job.compute) > 0


def run_on_executors(job: Job, model: Model, requests: dict[str, Request], progress: Any) -> None:
    per_task = model.gpus_per_copy
    tasks = min(len(requests), gpus.model_slots(job.compute, per_task))
    # Runs of neighbours stay together to share their prefixes, and are dealt out in turn to even the load.
    ordered = sorted(requests, key=lambda key: repr(requests[key].parts))
    run = min(128, math.ceil(len(ordered) / tasks))
    shares: list[dict[str, Request]] = [{} for _ in range(tasks)]
    for position, key in enumerate(ordered):
        shares[position // run % tasks][key] = requests[key]
    inbox, meters, problems = job.compute.scratch(), job.compute.scratch(), job.compute.scratch()
    for number, share in enumerate(shares):
        files.write_bytes(f"{inbox}/{number}", msgspec.msgpack.encode(share))
    media, folder = job.workspace.media, journal_folder(job.workspace)

    def answer_share(batches: Any, own_gpus: list[str]) -> Iterator[Any]:
        meter = Meter(meters)
        for batch in batches:
            for number in batch["id"]:
                share = msgspec.msgpack.decode(files.read_bytes(f"{inbox}/{number}"), type=dict[str, Request])
                # A task that replaces a lost one goes on from where that one was.
                done = by_key(journalled(folder))
                todo = {key: request for key, request in share.items() if not is_settled(done.get(key))}
                if todo:
                    with open_model(model, media, folder, own_gpus) as respond, reporting_problems(problems):
                        respond(todo, lambda _: meter.add(1))
            yield batch

    with watching(meters, progress, len(requests)):
        gpus.map_on_gpus(
            job.compute, job.compute.spark.range(tasks, numPartitions=tasks), answer_share, "id long", per_task
        ).collect()
    if problem := first_problem(problems):
        raise UnansweredError(problem)


def unanswered(known: dict[str, Response], model: Model, requests: Sequence[Request]) -> dict[str, Request]:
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
    """The responses in the order of the requests, and what stopped the model if any is None."""
    model_key, stop = model.key, None
    known = known_responses(job.workspace, model_key) if requests else {}
    if not cached_only and (todo := unanswered(known, model, requests)):
        with bar(label, len(todo), " requests") as progress:
            try:
                if runs_on_executors(job, model):
                    run_on_executors(job, model, todo, progress)
                else:
                    folder = journal_folder(job.workspace)
                    with open_model(model, job.workspace.media, folder, budget=budget) as respond:
                        respond(todo, lambda _: progress.update())
            except UserError as error:
                stop = error
        known = known_responses(job.workspace, model_key)
    return [known.get(request.key(model_key)) for request in requests], stop


def fold_journal(job: Job) -> None:
    """Moves the journal into the `responses` table. Doing it twice adds nothing twice.

    A line that cannot be read is set aside, as it may be most of a paid answer.
    """
    folder = journal_folder(job.workspace)
    if not (names := files.names_in(folder)):
        return
    stored = {(row["key"], row["finish_reason"]) for row in job.workspace.select("responses", ["key", "finish_reason"])}
    contents = {name: read_file(f"{folder}/{name}") for name in names}
    fresh = by_key(response for responses, _ in contents.values() for response in responses).values()
    if new := [response for response in fresh if (response.key, response.finish_reason) not in stored]:
        job.write_arrow("responses", to_table(new, Response), append=True)
    for name, (_, unreadable) in contents.items():
        if unreadable:
            files.write_bytes(job.workspace.internal_path(f"journal/unreadable/{name}"), b"\n".join(unreadable))
        files.remove(f"{folder}/{name}")
