"""Keeping one row for each id in a scanned table, with work in proportion to the rows that are new."""

from collections.abc import Mapping

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.schema.reddit import UNNAMED_IMAGE
from plurule_spark.sources.dumps.extents import IdRanges
from plurule_spark.sources.dumps.search import key_column
from plurule_spark.spark.joins import join_few
from plurule_spark.storage import delta
from plurule_spark.storage.job import Job
from plurule_spark.storage.ledger import ScannedFile

IDS_FOR_THE_DRIVER = 16_000_000  # 128 MB of keys, which the driver sorts many times faster than Spark groups them
SOURCES_IN_A_CONDITION = 1000


def best_copies(records: DataFrame) -> DataFrame:
    """One row per id. The choice depends on content alone, so not on file or partition order."""
    # A moderator's mark or an edit that any copy shows must not be lost to a copy taken earlier.
    # After those, a copy from a source with all its columns wins.
    marks = [F.col("distinguished").isNull()]
    of_any_copy = ["takedown"]
    if "is_edited" in records.columns:
        marks += [~F.col("is_edited"), F.col("edits_unknown").isNotNull()]
        of_any_copy.append("has_meta")
    else:
        marks += [F.col("marks_unknown").isNotNull(), F.array_contains("image_urls", UNNAMED_IMAGE)]
    copies = Window.partitionBy("id")
    order = copies.orderBy(~F.col("takedown").eqNullSafe("withdrawn"), "is_gone", *marks, *records.columns)
    ranked = records.withColumn("rank", F.row_number().over(order))
    merged = ranked.withColumns({name: F.max(name).over(copies) for name in of_any_copy})
    return merged.where("rank = 1").drop("rank")


def marks_by_source(copies: DataFrame) -> list[tuple[int, bool]]:
    """Each source of these copies, and whether one of its own has a mark that `best_copies` passes on."""
    has_marks = F.col("takedown").isNotNull()
    if "has_meta" in copies.columns:
        has_marks |= F.col("has_meta").eqNullSafe(True)
    return [(source, marked) for source, marked in copies.groupBy("source").agg(F.max(has_marks)).collect()]


def suspects(scanned: Mapping[int, ScannedFile]) -> list[int]:
    """The sources with rows that are not checked yet, and those whose ids lie among theirs."""
    new_ids = IdRanges()
    with_rows = {source: file for source, file in scanned.items() if file.counts.get("kept")}
    if not (unchecked := [file for file in with_rows.values() if not file.is_checked]):
        return []
    for file in unchecked:
        if file.kept_ids is None:
            return list(with_rows)
        new_ids.widen(file.kept_ids)
    return [source for source, file in with_rows.items() if new_ids.meet(file.kept_ids)]


def has_repeated_key(job: Job, table: str, condition: str | None) -> bool:
    batches = delta.read(delta.open_table(job.workspace.table_uri(table)), ["id"], condition)
    keys = np.concatenate([np.zeros(0, np.uint64), *(key_column(batch[0]) for batch in batches if len(batch))])
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


def find_copies(job: Job, table: str, scanned: Mapping[int, ScannedFile]) -> DataFrame | None:
    """The rows whose id is on another row too, or None if there is none."""
    if not (sources := suspects(scanned)):
        return None
    condition = None
    if len(sources) < min(len(scanned), SOURCES_IN_A_CONDITION):
        condition = f"source IN ({','.join(map(str, sources))})"
    count = sum(scanned[source].counts.get("kept", 0) for source in (sources if condition else scanned))
    if count <= IDS_FOR_THE_DRIVER and not has_repeated_key(job, table, condition):
        return None
    rows = job.read(table).where(condition or "true")
    repeated, count = job.compute.materialize_and_count(rows.groupBy("id").count().where("count > 1").select("id"))
    if not count:
        return None
    return job.compute.materialize(join_few(rows, repeated, count, "id", "left_semi"))
