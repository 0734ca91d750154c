"""Comments and submissions from the archive, read by the code that reads dumps."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

from plurule_spark.sources.archive.client import SETTLING_SECONDS, Archive, Record
from plurule_spark.sources.dumps.find import Kind
from plurule_spark.sources.dumps.read import PARSERS
from plurule_spark.sources.dumps.records import UNREADABLE

IDS_PER_REQUEST = 500
PATHS: dict[Kind, str] = {"comments": "/api/comments", "submissions": "/api/posts"}


def dump_line(record: Record) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()


def readable(archive: Archive, kind: Kind, records: Sequence[Record]) -> list[Any]:
    """The records as Comments or Submissions. Stray ones that cannot be read are counted and left out."""
    parsed, problem = [], ""
    for record in records:
        try:
            parsed.append(PARSERS[kind](dump_line(record)).record())
        except UNREADABLE as error:
            problem = str(error)[:100]
    unreadable = len(records) - len(parsed)
    archive.unreadable += unreadable
    if unreadable > max(1, len(records) / 10):
        raise archive.unexpected(f"{kind} that cannot be read ({problem})")
    return parsed


def fetch_by_id(archive: Archive, kind: Kind, ids: Sequence[str]) -> Iterator[tuple[int, list[Any]]]:
    """For each request, how many ids it asked for and the records that the archive has of them."""
    for batch, reply in archive.in_batches(f"{PATHS[kind]}/ids", "ids", ids, IDS_PER_REQUEST):
        records = readable(archive, kind, reply)
        if not {record.id for record in records} <= set(batch):
            raise archive.unexpected(f"{kind} that were not asked for")
        settled_before = time.time() - SETTLING_SECONDS
        yield len(batch), [record for record in records if record.created_utc < settled_before]
