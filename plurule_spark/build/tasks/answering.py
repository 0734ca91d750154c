"""Putting a column of prompts to a language model that runs in the task."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from plurule_spark.models.asking import open_model, reporting_problems
from plurule_spark.models.cache import by_key, is_settled, journalled
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Request
from plurule_spark.models.weights import prepare_torch
from plurule_spark.progress import Meter
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.responses import Response
from plurule_spark.spark.tasks import forget_archives

ToRequest = Callable[[str], Request]


def add_keys(to_request: ToRequest, model_key: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Add to each `prompt` the cache key of its request."""
    for batch in batches:
        keys = [to_request(prompt).key(model_key) for prompt in batch["prompt"].to_pylist()]
        yield batch.append_column("key", pa.array(keys, pa.string()))
    forget_archives()


@dataclass
class AnsweringTask:
    model: Model
    to_request: ToRequest
    media: str
    journal: str  # holds the responses until Spark has committed them
    meters: str
    problems: str
    threads: int

    def run(self, batches: Iterator[pd.DataFrame], gpus: list[str]) -> Iterator[pd.DataFrame]:
        """From `key` and `prompt` to rows of `responses`."""
        # A task that replaces a lost one goes on from where that one was.
        earlier, meter, respond = by_key(journalled(self.journal)), Meter(self.meters), None
        responses: list[Response] = []

        def keep(response: Response) -> None:
            responses.append(response)
            meter.add(1)

        with ExitStack() as stack:
            for batch in batches:
                requests = {}
                for key, prompt in zip(batch["key"], batch["prompt"], strict=True):
                    if is_settled(earlier.get(key)):
                        keep(earlier[key])
                    else:
                        requests[key] = self.to_request(prompt)
                if requests:
                    if respond is None:
                        prepare_torch(gpus=(), threads=self.threads)
                        respond = stack.enter_context(open_model(self.model, self.media, self.journal, gpus))
                    with reporting_problems(self.problems):
                        respond(requests, keep)
                yield to_table(responses, Response).to_pandas()
                responses.clear()
