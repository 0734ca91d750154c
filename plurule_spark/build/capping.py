"""`instances.max_per_rule`: the seeded draw of the instances that one rule keeps in one month."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.build.checks import kept, month_number
from plurule_spark.build.split_history import SplitHistory


def last_build(history: SplitHistory, seed: int) -> DataFrame:
    """The `mod_comment_id` of each instance that the last build kept, unless this one is to draw afresh."""
    workspace = history.job.workspace
    record = workspace.manifest.stages.get("instances")
    if (
        history.start_afresh
        or not record
        or record.fingerprint["seed"] != seed
        or workspace.version("instances") is None
    ):
        return history.job.compute.spark.createDataFrame([], "mod_comment_id string")
    return kept(history.job.read("instances")).select("mod_comment_id")


def over_cap(instances: DataFrame, earlier: DataFrame, cap: int, seed: int) -> DataFrame:
    """The `mod_comment_id` of each instance beyond the first `cap` of its subreddit, rule and month.

    A new month must evict nothing, though it can bring a late reply, or give an old reply a match or a partner. So the
    `earlier` instances come first, then the replies by their month, and the seed draws among equals.
    """
    group = Window.partitionBy("subreddit", "rule_index", month_number("violation_utc"))
    draw = F.xxhash64(F.lit(seed), "mod_comment_id")
    order = group.orderBy(F.col("was_kept").isNull(), month_number("reply_utc"), draw, "mod_comment_id")
    marked = instances.join(earlier.withColumn("was_kept", F.lit(True)), "mod_comment_id", "left")
    ranked = marked.select("mod_comment_id", F.row_number().over(order).alias("place"))
    return ranked.where(F.col("place") > cap).select("mod_comment_id")
