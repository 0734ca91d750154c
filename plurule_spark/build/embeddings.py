"""The `embeddings` table: every text that a model has embedded in this workspace, so that none is embedded twice."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.tasks.embedding import embed_batches
from plurule_spark.models.embedder import EmbeddingModel, query_prompt
from plurule_spark.models.weights import revision_of
from plurule_spark.progress import bar, watching
from plurule_spark.schema.build import Embedding
from plurule_spark.schema.digest import digest
from plurule_spark.spark import gpus
from plurule_spark.spark.compute import spark_schema
from plurule_spark.storage.job import Job

TEXTS_PER_COMMIT = 100_000  # for each task; a crash costs no more than this


@dataclass
class EmbeddingCache:
    job: Job
    notes: dict[str, Any]

    def add_vectors(self, texts: DataFrame, model: EmbeddingModel) -> DataFrame:
        """Add `vector`, as float32 bytes, to rows that have `text` and `is_query`."""
        job, revision = self.job, revision_of(model.name)
        as_query = digest([model.name, revision, [query_prompt(model)], model.embeds_one_by_one])
        as_document = digest([model.name, revision, None, model.embeds_one_by_one])
        role = F.when(F.col("is_query"), F.lit(as_query)).otherwise(F.lit(as_document))
        keyed = texts.withColumn("key", F.sha2(F.concat(role, "text"), 256))
        new = keyed.select("key", "is_query", "text").dropDuplicates(["key"])
        has_table = job.workspace.version("embeddings") is not None
        if has_table:
            new = new.join(job.read("embeddings"), "key", "left_anti")
        new, count = job.compute.materialize_and_count(new)
        self.notes |= {"embedding_model": model.name, "embedding_revision": revision, "texts_embedded": count}
        if count or not has_table:
            self.embed(new, count, model, revision)
        return keyed.join(job.read("embeddings").select("key", "vector"), "key").drop("key")

    def embed(self, new: DataFrame, count: int, model: EmbeddingModel, revision: str) -> None:
        """Embed these `count` texts in tasks, and append their vectors to the table."""
        compute = self.job.compute
        tasks, threads = gpus.plan_model_tasks(compute, count)
        if model.embeds_one_by_one:
            threads = 1
        commits = 1 + count // (TEXTS_PER_COMMIT * tasks)
        with bar("embedding", count, " texts") as progress:
            for commit in range(commits):
                meters = compute.scratch()
                share = new.where(F.pmod(F.xxhash64("key"), F.lit(commits)) == commit).repartition(tasks)
                work = partial(embed_batches, model, revision, threads, meters)
                with watching(meters, progress, count // commits):
                    vectors = gpus.map_on_gpus(compute, share, work, spark_schema(Embedding))
                    self.job.write("embeddings", vectors, append=True)
