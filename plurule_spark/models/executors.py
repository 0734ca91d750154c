"""Spreading requests that the driver holds over Spark's executors."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Request, in_prefix_order
from plurule_spark.spark import gpus
from plurule_spark.spark.compute import Compute

MAX_NEIGHBOURS = 128  # requests that go to one task before the next task gets its turn


def runs_on_executors(compute: Compute, model: Model) -> bool:
    """Whether the model should run in Spark tasks. A paid one never does, as Spark may run a task twice."""
    if not model.runs_in_process:
        return False
    if model.engine.placement == "auto":
        return compute.is_provided and gpus.gpus_per_executor(compute) > 0
    return model.engine.placement == "executors"


def split_into_shares(requests: dict[str, Request], count: int) -> list[dict[str, Request]]:
    """Deal out blocks of similar requests in turn, so that they share their prefixes and the load is even."""
    ordered = in_prefix_order(requests)
    block = min(MAX_NEIGHBOURS, math.ceil(len(ordered) / count))
    shares: list[dict[str, Request]] = [{} for _ in range(count)]
    for position, (key, request) in enumerate(ordered):
        shares[position // block % count][key] = request
    return shares


def run_on_executors(
    compute: Compute,
    model: Model,
    requests: dict[str, Request],
    answer_share: Callable[[dict[str, Request], list[str]], None],
) -> None:
    """Start a task for each copy of the model that fits, and call `answer_share` with its requests and its GPUs."""
    tasks = min(len(requests), gpus.model_slots(compute, model.gpus_per_copy))
    inbox = compute.scratch()
    for number, share in enumerate(split_into_shares(requests, tasks)):
        files.write_bytes(f"{inbox}/{number}", msgspec.msgpack.encode(share))

    def run_task(batches: Any, task_gpus: list[str]) -> Iterator[Any]:
        for batch in batches:
            for number in batch["id"]:
                share = msgspec.msgpack.decode(files.read_bytes(f"{inbox}/{number}"), type=dict[str, Request])
                answer_share(share, task_gpus)
            yield batch

    numbers = compute.spark.range(tasks, numPartitions=tasks)
    gpus.map_on_gpus(compute, numbers, run_task, "id long", model.gpus_per_copy).collect()
