"""How stages ask a language model: each distinct request once, through the `responses` table."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark import files
from plurule_spark.build.tasks.answering import AnsweringTask, ToRequest, add_keys
from plurule_spark.errors import UnansweredError
from plurule_spark.models import asking
from plurule_spark.models.catalog import Model, resolve
from plurule_spark.models.request import Request
from plurule_spark.progress import bar, watching
from plurule_spark.schema.responses import NOT_ASKED, Response
from plurule_spark.spark import gpus
from plurule_spark.spark.compute import spark_schema
from plurule_spark.storage.job import Job


@dataclass
class LanguageModels:
    job: Job

    def resolve(self, name: str) -> Model:
        return resolve(name, self.job.settings)

    def answer_requests(self, model: Model, requests: Sequence[Request], label: str) -> list[Response]:
        """The responses, in order, to requests that are few enough for the driver."""
        responses, stop = asking.ask(self.job, model, requests, label)
        asking.fold_journal(self.job)
        if missing := responses.count(None):
            raise stop or unanswered(model, missing)
        return [response for response in responses if response]

    def answer_prompts(self, model: Model, prompts: DataFrame, to_request: ToRequest, label: str) -> DataFrame:
        """A row for each distinct `prompt`, with its `response` as a struct."""
        compute = self.job.compute
        asking.fold_journal(self.job)
        keyed = prompts.distinct().mapInArrow(partial(add_keys, to_request, model.key), "prompt string, key string")
        is_new = "NOT coalesce(is_settled, false)"
        keyed, count = compute.materialize_and_count(keyed.join(self.responses(model), "key", "left"), is_new)
        if not count:
            return keyed.select("prompt", "response")
        new, problem = keyed.where(is_new).select("prompt", "key", "response.finish_reason"), ""
        if self.runs_on_driver(model):
            self.answer_requests(model, list(map(to_request, new.toArrow()["prompt"].to_pylist())), label)
        else:
            problem = self.answer_in_tasks(model, new, count, to_request, label)
        answered = keyed.select("prompt", "key").join(self.responses(model), "key", "left")
        answered, missing = compute.materialize_and_count(answered.select("prompt", "response"), "response IS NULL")
        if missing:
            raise unanswered(model, missing, problem)
        return answered

    def responses(self, model: Model) -> DataFrame:
        """The model's stored response to each `key`. Where a request failed once, a later answer wins."""
        if self.job.workspace.version("responses") is None:
            stored = self.job.compute.frame([], Response)
        else:
            stored = self.job.read("responses").where(F.col("model_key") == model.key)
        is_settled = ~F.col("finish_reason").isin(*NOT_ASKED)
        return stored.groupBy("key").agg(
            F.max_by(F.struct(*stored.columns), is_settled).alias("response"), F.max(is_settled).alias("is_settled")
        )

    def runs_on_driver(self, model: Model) -> bool:
        """Paid requests always do, since Spark may run a task twice."""
        compute, placement = self.job.compute, model.engine.placement
        if not model.runs_in_process or placement == "driver":
            return True
        if placement == "executors" or compute.is_local_mode or gpus.gpus_per_executor(compute):
            return False
        return shutil.which("nvidia-smi") is not None  # only the driver has a GPU

    def answer_in_tasks(self, model: Model, new: DataFrame, count: int, to_request: ToRequest, label: str) -> str:
        """Append the responses to the table. Returns why some requests failed for now, if any did."""
        model.check_installed()
        compute, workspace = self.job.compute, self.job.workspace
        tasks, threads = gpus.plan_model_tasks(compute, count, model.gpus_per_copy)
        journal = workspace.internal_path(f"journal/tasks/{model.key}")
        task = AnsweringTask(model, to_request, workspace.media, journal, compute.scratch(), compute.scratch(), threads)
        # Sorted, so that prompts with a common start are read together.
        shares = new.repartition(tasks).sortWithinPartitions("prompt")
        with bar(label, count, " requests") as progress, watching(task.meters, progress, count):
            responses = gpus.map_on_gpus(compute, shares, task.run, spark_schema(Response), model.gpus_per_copy)
            # A request that fails as it did before gets no second row.
            responses = responses.join(new.select("key", "finish_reason"), ["key", "finish_reason"], "left_anti")
            self.job.write("responses", responses, append=True)
        files.remove(journal)
        return asking.first_problem(task.problems)


def unanswered(model: Model, count: int, problem: str = "") -> UnansweredError:
    return UnansweredError(problem or f"{model.name} left {count:,} requests unanswered. Repeat the command to resume.")
