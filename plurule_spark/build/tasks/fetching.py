"""Getting the images of posts."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from msgspec import Struct

from plurule_spark.dataset.images import ImageStore, Post, gather_images
from plurule_spark.progress import Meter
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.build import Fetched
from plurule_spark.settings import Images
from plurule_spark.spark.tasks import forget_archives


class PostImages(Struct):
    submission_id: str
    images: list[Fetched]


def fetch_images(
    store: ImageStore, limits: Images, meters: str, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """From `id`, `subreddit` and `urls` to PostImages. All are taken at once, so that their hosts can take turns."""
    if posts := [Post(**row) for batch in batches for row in batch.to_pylist()]:
        results = gather_images(store, limits, posts, Meter(meters).add)
        yield from to_table((PostImages(*entry) for entry in results.items()), PostImages).to_batches(10_000)
    forget_archives()
