"""Cleaning the text of moderators' replies."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import pyarrow as pa

from plurule_spark.build.matching.numbers import cited_numbers
from plurule_spark.build.matching.templates import template
from plurule_spark.sources.reddit.text import clean
from plurule_spark.spark.tasks import forget_archives


def with_column(batch: pa.RecordBatch, name: str, values: Iterable[object]) -> pa.RecordBatch:
    position = batch.schema.get_field_index(name)
    return batch.set_column(position, name, pa.array(values, batch.schema.types[position]))


def clean_texts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Clean each `text` as the paper does."""
    for batch in batches:
        bodies = batch["text"].to_pylist()
        cleaned = {body: clean(body) for body in set(bodies) if body is not None}
        yield with_column(batch, "text", map(cleaned.get, bodies))
    forget_archives()


def make_templates(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Replace each `text` by its template, fill in the `numbers` that it cites, and drop `offence` and `names`."""
    numbers_in = lru_cache(maxsize=10_000)(cited_numbers)
    for batch in batches:
        texts, numbers, in_sample = [], [], []
        columns = (batch[name].to_pylist() for name in ("text", "offence", "names", "drop_reason"))
        for body, offence, names, drop_reason in zip(*columns, strict=True):
            text = None if body is None else template(body, offence or "", names)
            cited = numbers_in(text) if text else []
            # A dropped reply still shows what its number means.
            texts.append(text if len(cited) == 1 or not drop_reason else None)
            numbers.append(cited)
            in_sample.append(len(cited) == 1)
        batch = batch.drop_columns(["offence", "names"])
        for name, values in (("text", texts), ("numbers", numbers), ("in_sample", in_sample)):
            batch = with_column(batch, name, values)
        yield batch
    forget_archives()
