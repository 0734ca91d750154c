"""`embeddings`: every text that a model has embedded in this workspace, so that none is embedded twice."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark import gpus
from plurule_spark.config import Match
from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.models.embedder import Embedder, query_prompt
from plurule_spark.models.weights import release_gpu, revision_of
from plurule_spark.progress import Meter, bar, watching
from plurule_spark.workspace import digest

SCHEMA = "key string, tokens int, vector binary"
TEXTS_PER_COMMIT = 100_000  # for each task; a crash costs no more than this
TEXTS_WORTH_A_WORKER = 500  # each worker spends some seconds on loading the model


def as_matrix(vectors: list[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


def embed_batches(
    settings: Match, revision: str, threads: int, meters: str, batches: Iterator[pd.DataFrame], own_gpus: list[str]
) -> Iterator[pd.DataFrame]:
    task = TaskContext.get()
    meter, embedder = Meter(meters, task.partitionId() if task else 0), None
    try:
        for batch in batches:
            embedder = embedder or Embedder(settings, revision, own_gpus, threads)
            for is_query, part in batch.groupby("is_query"):
                vectors, tokens = embedder.embed(part["text"].tolist(), bool(is_query), meter.add)
                if not np.isfinite(vectors).all():
                    raise UserError(f"{settings.model} gave a vector that is not a number. Choose another match.model.")
                yield pd.DataFrame({"key": part["key"], "tokens": tokens, "vector": [row.tobytes() for row in vectors]})
    finally:
        if embedder:
            del embedder
            release_gpu()


def with_vectors(job: Job, texts: DataFrame, one_by_one: bool = False) -> DataFrame:
    """Adds `vector`, as float32 bytes, to rows that have `text` and `is_query`.

    A vector's last bits depend on its batch, and UMAP magnifies them. `one_by_one` rules that out.
    """
    settings = msgspec.structs.replace(job.settings.match, batch_tokens=1) if one_by_one else job.settings.match
    revision = revision_of(settings.model)
    as_query, as_document = (
        digest([settings.model, revision, role, one_by_one]) for role in ([query_prompt(settings)], None)
    )
    role = F.when(F.col("is_query"), F.lit(as_query)).otherwise(F.lit(as_document))
    keyed = texts.withColumn("key", F.sha2(F.concat(role, "text"), 256))
    new = keyed.select("key", "is_query", "text").dropDuplicates(["key"])
    has_table = job.workspace.version("embeddings") is not None
    new, count = job.pin_counting(new.join(job.table("embeddings"), "key", "left_anti") if has_table else new)
    job.notes |= {"embedding_model": settings.model, "embedding_revision": revision, "texts_embedded": count}
    if count or not has_table:
        embed_new(job, new, count, partial(embed_batches, settings, revision), one_by_one)
    return keyed.join(job.table("embeddings").select("key", "vector"), "key").drop("key")


def embed_new(job: Job, new: DataFrame, count: int, work: Any, one_by_one: bool) -> None:
    tasks = min(gpus.model_slots(job), 1 + count // TEXTS_WORTH_A_WORKER)
    threads = max(1, job.slots // tasks) if job.is_local_mode and not one_by_one else 1
    commits = 1 + count // (TEXTS_PER_COMMIT * tasks)
    with bar("embedding", count, " texts") as progress:
        for commit in range(commits):
            meters = job.scratch()
            share = new.where(F.pmod(F.xxhash64("key"), F.lit(commits)) == commit).repartition(tasks)
            with watching(meters, progress, count // commits):
                job.write(
                    "embeddings", gpus.map_on_gpus(job, share, partial(work, threads, meters), SCHEMA), append=True
                )
