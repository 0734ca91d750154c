"""Embedding texts, and scoring replies against rules."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from plurule_spark.errors import UserError
from plurule_spark.models.embedder import Embedder, EmbeddingModel
from plurule_spark.models.weights import release_gpu
from plurule_spark.progress import Meter

TEXTS_AT_ONCE = 10_000  # fewer would not fill a GPU's batches with texts of similar length


def as_matrix(vectors: list[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


def gathered(batches: Iterator[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    """Join batches until each has at least this many rows. The last may have fewer."""
    waiting = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= rows:
            yield pd.concat(waiting, ignore_index=True)
            waiting = []
    if waiting:
        yield pd.concat(waiting, ignore_index=True)


def embed_batches(
    model: EmbeddingModel, revision: str, threads: int, meters: str, batches: Iterator[pd.DataFrame], gpus: list[str]
) -> Iterator[pd.DataFrame]:
    """From `key`, `is_query` and `text` to rows of `embeddings`. The model is loaded once, if there is any text."""
    meter, embedder = Meter(meters), None
    try:
        for batch in gathered(batches, TEXTS_AT_ONCE):
            embedder = embedder or Embedder(model, revision, gpus, threads)
            for is_query, part in batch.groupby("is_query"):
                vectors, tokens = embedder.embed(part["text"].tolist(), bool(is_query), meter.add)
                if not np.isfinite(vectors).all():
                    raise UserError(f"{model.name} gave a vector that is not a number. Choose another match.model.")
                yield pd.DataFrame({"key": part["key"], "tokens": tokens, "vector": [row.tobytes() for row in vectors]})
    finally:
        if embedder:
            del embedder
            release_gpu()


def cosines(group: pa.Table) -> pa.Table:
    """Score each reply of a group against the group's rules."""
    replies = group.filter(group["is_query"])
    rules = group.filter(group["rule_index"].is_valid()).sort_by("rule_index")
    scores = []
    if len(replies):
        # In float64, so that a score does not depend on which other replies share its group.
        left, right = (as_matrix(part["vector"].to_pylist()).astype(np.float64) for part in (replies, rules))
        scores = (left @ right.T).clip(-1, 1).round(6).tolist()
    return replies.select(["subreddit", "text"]).append_column("scores", pa.array(scores, pa.list_(pa.float64())))
