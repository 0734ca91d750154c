"""`images`: the images of each pair's submission. A pair that lacks one is dropped."""

from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark import files
from plurule_spark.build.checks import first_failure, kept
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage, listing_digest
from plurule_spark.build.tasks.fetching import PostImages, fetch_images
from plurule_spark.dataset.images import ImageStore
from plurule_spark.progress import bar, watching
from plurule_spark.settings import Settings
from plurule_spark.spark.compute import Compute, spark_schema


def images(
    pairs: DataFrame,
    submissions: DataFrame,
    image_store: ImageStore,
    compute: Compute,
    notes: dict[str, Any],
    settings: Settings,
) -> DataFrame:
    paired = kept(pairs).select("mod_comment_id", "submission_id", "subreddit")
    posts = paired.select(F.col("submission_id").alias("id"), "subreddit").distinct()
    posts = posts.join(submissions.select("id", F.col("image_urls").alias("urls")), "id")
    if not settings.images.folder:
        posts = posts.where(F.size("urls") > 0)
    posts, count = compute.materialize_and_count(posts)

    # One host's posts go to one task, which can then keep to images.per_host.
    by_host = posts.repartition(compute.slots, F.regexp_extract(F.get("urls", 0), "//([^/]*)", 1))
    meters = compute.scratch()
    with bar("images", count, " posts") as progress, watching(meters, progress, count):
        fetch = partial(fetch_images, image_store, settings.images, meters)
        fetched = compute.materialize(by_host.mapInArrow(fetch, spark_schema(PostImages)))

    failures = ("unnamed", "gone", "try_later")
    checks = {f"image_{status}": F.array_contains("images.status", status) for status in failures}
    result = paired.join(fetched, "submission_id", "left").select(
        "mod_comment_id",
        "submission_id",
        F.coalesce("images", F.array()).alias("images"),
        first_failure(checks).alias("drop_reason"),
    )
    waiting = result.where("drop_reason = 'image_try_later'").agg(F.bit_xor(F.xxhash64("mod_comment_id")))
    if (which_wait := waiting.collect()[0][0]) is not None:
        notes["to_retry"] = str(which_wait)
        notes["remarks"] = ["some images failed for now; the next build tries them again"]
    return result


def image_files(settings: Settings, sources: Sources) -> dict[str, Any]:
    if settings.images.enabled and settings.images.folder:
        return {"image files": listing_digest(files.list_files([settings.images.folder]))}
    return {"image files": None}


STAGE = Stage(
    table="images",
    function=images,
    inputs=["pairs", "submissions"],
    settings=[
        "images.enabled",
        "images.folder",
        "images.max_mb",
        "images.max_megapixels",
        "images.allow_private_addresses",
    ],
    speed_settings=["images.per_host", "images.timeout_seconds"],
    needs=["image_store", "compute", "notes"],
    external_inputs=image_files,
    reasons={
        "image_unnamed": "The post has or may have an image, and its dump lacks the column that names it.",
        "image_gone": "An image of the post no longer exists, or is no usable image.",
        "image_try_later": "An image of the post could not be had for now; the next build tries again.",
    },
)
