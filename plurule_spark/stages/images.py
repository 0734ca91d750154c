"""`images`: the images of each pair's submission. A pair that lacks one is dropped."""

from msgspec import Struct
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.job import Job
from plurule_spark.media import Fetched, Post, gather_images
from plurule_spark.workspace import digest


class PairImages(Struct):
    mod_comment_id: str
    submission_id: str
    images: list[Fetched]
    drop_reason: str | None


def drop_reason(results: list[Fetched]) -> str | None:
    statuses = {result.status for result in results}
    return next((f"image_{status}" for status in ("gone", "try_later") if status in statuses), None)


def images(job: Job, pairs: DataFrame, submissions: DataFrame) -> DataFrame:
    urls = submissions.select(F.col("id").alias("submission_id"), "image_urls")
    kept = pairs.where("drop_reason IS NULL").join(urls, "submission_id")
    found = kept.select("mod_comment_id", "submission_id", "subreddit", "image_urls").collect()
    posts = {row.submission_id: Post(*row[1:]) for row in found}
    results = gather_images(job.workspace, job.settings.images, list(posts.values()))
    rows = [PairImages(name, post, results[post], drop_reason(results[post])) for name, post, _, _ in found]
    if waiting := sorted(row.mod_comment_id for row in rows if row.drop_reason == "image_try_later"):
        job.notes |= {
            "to_retry": digest(waiting),
            "remarks": ["some images failed for now; the next build tries them again"],
        }
    return job.frame(rows, PairImages)
