"""Cleaning the text of moderators' replies."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from plurule_spark.sources.reddit.text import clean
from plurule_spark.spark.tasks import forget_archives


def clean_texts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        bodies = batch["text"].to_pylist()
        cleaned = {body: clean(body) for body in set(bodies) if body is not None}
        texts = pa.array(map(cleaned.get, bodies), pa.string())
        yield batch.set_column(batch.schema.get_field_index("text"), "text", texts)
    forget_archives()
