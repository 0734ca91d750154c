"""Putting requests to a language model: each distinct one once, with every answer saved as it comes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.journal import Journal
from plurule_spark.models.cache import by_key, is_settled, journal_folder, journalled, known_responses, read_file
from plurule_spark.models.catalog import Model
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Backend, Request, Response
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.session import is_submitted


def run_model(
    model: Model,
    requests: dict[str, Request],
    media: str,
    folder: str,
    on_done: Callable[[int], object],
    gpus: Sequence[str] = (),
    budget: Budget | None = None,
) -> None:
    """Runs on the driver or inside a task. The responses go to the journal in `folder`."""
    backend: Backend
    if model.backend == "openai":
        from plurule_spark.models.openai_backend import OpenAIBackend

        backend = OpenAIBackend(model, media, budget or Budget())
    elif model.backend == "vllm":
        from plurule_spark.models.vllm_backend import VllmBackend

        backend = VllmBackend(model, media, gpus)
    elif model.is_seq2seq:
        from plurule_spark.models.seq2seq_backend import Seq2SeqBackend

        backend = Seq2SeqBackend(model, media, gpus)
    else:
        from plurule_spark.models.transformers_backend import TransformersBackend

        backend = TransformersBackend(model, media, gpus)

    with Journal(folder) as journal, closing(backend):

        def keep(response: Response) -> None:
            response.model, response.model_key = f"{model.backend}/{model.id}", model.key
            response.revision = response.revision or model.revision
            journal.add(response)
            on_done(1)

        backend.respond(requests, keep)


def runs_on_executors(job: Job, model: Model) -> bool:
    """Paid calls never do: Spark may run a task twice."""
    if not model.is_hosted or model.engine.placement != "auto":
        return model.is_hosted and model.engine.placement == "executors"
    if job.given_spark is None and not is_submitted():
        return False
    from plurule_spark.gpus import gpus_per_executor

    return gpus_per_executor(job) > 0


def run_on_executors(job: Job, model: Model, requests: dict[str, Request], progress: Any) -> None:
    from plurule_spark import gpus

    per_task = model.engine.tensor_parallel if model.backend == "vllm" else 1
    tasks = min(len(requests), gpus.model_slots(job, per_task))
    # Runs of neighbours stay together to share their prefixes, and are dealt out in turn to even the load.
    ordered = sorted(requests, key=lambda key: repr(requests[key].parts))
    run = min(128, math.ceil(len(ordered) / tasks))
    shares: list[dict[str, Request]] = [{} for _ in range(tasks)]
    for position, key in enumerate(ordered):
        shares[position // run % tasks][key] = requests[key]
    inbox, meters = job.scratch(), job.scratch()
    for number, share in enumerate(shares):
        files.write_bytes(f"{inbox}/{number}", msgspec.msgpack.encode(share))
    media, folder = job.workspace.media, journal_folder(job.workspace)

    def answer_share(batches: Any, own_gpus: list[str]) -> Iterator[Any]:
        for batch in batches:
            for number in batch["id"]:
                share = msgspec.msgpack.decode(files.read_bytes(f"{inbox}/{number}"), type=dict[str, Request])
                # A task that replaces a lost one goes on from where that one was.
                done = by_key(journalled(folder))
                todo = {key: request for key, request in share.items() if not is_settled(done.get(key))}
                if todo:
                    run_model(model, todo, media, folder, Meter(meters, number).add, own_gpus)
            yield batch

    with watching(meters, progress, len(requests)):
        gpus.map_on_gpus(job, job.spark.range(tasks, numPartitions=tasks), answer_share, "id long", per_task).collect()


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
                    run_model(model, todo, job.workspace.media, folder, progress.update, budget=budget)
            except UserError as error:
                stop = error
        known = known_responses(job.workspace, model_key)
    return [known.get(request.key(model_key)) for request in requests], stop


def ask_all(job: Job, model: Model, requests: Sequence[Request], label: str) -> list[Response]:
    """For stages of the build, which cannot go on with some of their answers."""
    responses, stop = ask(job, model, requests, label)
    fold_journal(job)
    if missing := responses.count(None):
        raise stop or UserError(f"{model.name} left {missing:,} requests unanswered. Repeat the command to resume.")
    return [response for response in responses if response]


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
        job.write("responses", job.frame(new, Response), append=True)
    for name, (_, unreadable) in contents.items():
        if unreadable:
            files.write_bytes(job.workspace.own(f"journal/unreadable/{name}"), b"\n".join(unreadable))
        files.remove(f"{folder}/{name}")
