"""Placing model work: one task for each GPU, and no GPU for any other stage."""

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from plurule_spark.errors import UserError
from plurule_spark.spark.compute import Compute
from plurule_spark.spark.tasks import forget_archives, visible_gpus

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

ITEMS_WORTH_A_TASK = 500  # each task spends some seconds on loading the model


def gpus_per_executor(compute: Compute) -> int:
    """The number of GPUs that Spark gives each executor. It is 0 in local mode."""
    amount = compute.spark.sparkContext.getConf().get("spark.executor.resource.gpu.amount", "0")
    return 0 if compute.is_local_mode else int(amount)


def local_gpus(compute: Compute) -> list[str]:
    """The addresses of the GPUs that torch can use in local mode."""
    if not compute.is_local_mode or not shutil.which("nvidia-smi"):
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return visible_gpus()[:count] or [str(index) for index in range(count)]


def model_slots(compute: Compute, gpus_per_task: int = 1) -> int:
    """How many copies of a model can run at once."""
    if per_executor := gpus_per_executor(compute):
        if gpus_per_task > per_executor:
            raise UserError(f"engine.tensor_parallel is {gpus_per_task}, but an executor has {per_executor} GPU(s).")
        context = compute.spark.sparkContext
        executors = len(context._jsc.sc().statusTracker().getExecutorInfos()) - 1  # the driver is one
        return max(1, executors) * (per_executor // gpus_per_task)
    if gpus := local_gpus(compute):
        return max(1, min(compute.slots, len(gpus) // gpus_per_task))
    return compute.slots


def plan_model_tasks(compute: Compute, items: int, gpus_per_task: int = 1) -> tuple[int, int]:
    """The number of tasks that should each load a model for `items` items, and the threads for each."""
    tasks = min(model_slots(compute, gpus_per_task), 1 + items // ITEMS_WORTH_A_TASK)
    threads = max(1, compute.slots // tasks) if compute.is_local_mode else 1
    return tasks, threads


def map_on_gpus(
    compute: Compute,
    frame: "DataFrame",
    work: Callable[[Any, list[str]], Any],
    schema: "StructType | str",
    gpus_per_task: int = 1,
) -> "DataFrame":
    """Run `work` as a pandas UDF. It gets the batches, and the addresses of its task's GPUs if it has any."""
    from pyspark import TaskContext
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    unscheduled = local_gpus(compute)  # local mode cannot schedule GPUs, so tasks take them in order

    def with_gpus(batches: Any) -> Any:
        task = TaskContext.get()
        assert task
        first = task.partitionId() * gpus_per_task
        assigned = [
            unscheduled[(first + number) % len(unscheduled)] for number in range(min(len(unscheduled), gpus_per_task))
        ]
        given = task.resources().get("gpu")
        yield from work(batches, list(given.addresses) if given else assigned)
        forget_archives()

    if not gpus_per_executor(compute):
        return frame.mapInPandas(with_gpus, schema)
    profile = ResourceProfileBuilder().require(TaskResourceRequests().cpus(1).resource("gpu", gpus_per_task)).build
    return frame.mapInPandas(with_gpus, schema, profile=profile)
