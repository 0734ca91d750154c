"""Placing model work: one task for each GPU, and no GPU for any other stage."""

import shutil
from collections.abc import Callable
from typing import Any

from pyspark import TaskContext
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import DataFrame

from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.models.weights import visible_gpus
from plurule_spark.workers import forget_archives


def gpus_per_executor(job: Job) -> int:
    amount = job.spark.sparkContext.getConf().get("spark.executor.resource.gpu.amount", "0")
    return 0 if job.is_local_mode else int(amount)


def local_gpus(job: Job) -> list[str]:
    """The addresses of those that torch can use, in local mode."""
    if not job.is_local_mode or not shutil.which("nvidia-smi"):
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return visible_gpus()[:count] or [str(index) for index in range(count)]


def model_slots(job: Job, gpus_per_task: int = 1) -> int:
    """How many copies of a model can run at once."""
    if per_executor := gpus_per_executor(job):
        if gpus_per_task > per_executor:
            raise UserError(f"engine.tensor_parallel is {gpus_per_task}, but an executor has {per_executor} GPU(s).")
        context = job.spark.sparkContext
        executors = len(context._jsc.sc().statusTracker().getExecutorInfos()) - 1  # the driver is one
        return max(1, executors) * (per_executor // gpus_per_task)
    if gpus := local_gpus(job):
        return max(1, min(job.slots, len(gpus) // gpus_per_task))
    return job.slots


def map_on_gpus(
    job: Job, frame: DataFrame, work: Callable[[Any, list[str]], Any], schema: str, gpus_per_task: int = 1
) -> DataFrame:
    """A pandas UDF. `work` gets the batches and the addresses of its task's GPUs, if it has any."""
    unscheduled = local_gpus(job)  # local mode cannot schedule GPUs, so tasks take them in order

    def with_gpus(batches: Any) -> Any:
        task = TaskContext.get()
        assert task
        first = task.partitionId() * gpus_per_task
        own = [
            unscheduled[(first + number) % len(unscheduled)] for number in range(min(len(unscheduled), gpus_per_task))
        ]
        given = task.resources().get("gpu")
        yield from work(batches, list(given.addresses) if given else own)
        forget_archives()

    if not gpus_per_executor(job):
        return frame.mapInPandas(with_gpus, schema)
    profile = ResourceProfileBuilder().require(TaskResourceRequests().cpus(1).resource("gpu", gpus_per_task)).build
    return frame.mapInPandas(with_gpus, schema, profile=profile)
