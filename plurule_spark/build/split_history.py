"""The `splits` table, by which a submission keeps its split from build to build."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.schema.build import SplitAssignment
from plurule_spark.storage.job import Job


@dataclass
class SplitHistory:
    job: Job
    start_afresh: bool = False

    def earlier(self, seed: int) -> DataFrame:
        """The `submission_id` and `split` of each submission that was drawn with this seed."""
        workspace = self.job.workspace
        instances = workspace.manifest.stages.get("instances")
        rows = self.job.compute.frame([], SplitAssignment)
        if not self.start_afresh:
            if workspace.version("splits") is not None:
                rows = self.job.read("splits").where(F.col("seed") == seed)
            elif instances and instances.fingerprint["seed"] == seed and workspace.version("instances") is not None:
                rows = self.job.read("instances").where("split IS NOT NULL")  # format 1 has no `splits`
        return rows.select("submission_id", "split").distinct()

    def had_other_share(self, share: float, seed: int) -> bool:
        """Whether the splits that are kept were drawn for another `instances.held_out_share`."""
        record = self.job.workspace.manifest.stages.get("instances")
        if self.start_afresh or not record:
            return False
        return bool(record.fingerprint["seed"] == seed and record.fingerprint["instances.held_out_share"] != share)

    def save(self, splits: DataFrame, seed: int) -> DataFrame:
        """Replace the table with these submissions and their splits, and return them as stored."""
        self.job.write("splits", splits.withColumn("seed", F.lit(seed).cast("long")))
        return self.job.read("splits").drop("seed")
