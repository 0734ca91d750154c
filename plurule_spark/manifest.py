"""The manifest: what a workspace has finished, and what its last build was given."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct

FORMAT = 2
SCANNED_TABLES = ("mod_replies", "comments", "submissions")
# The tables of a build, in order.
TABLES = (
    *SCANNED_TABLES, "subreddits", "candidates", "scores", "matches",
    "threads", "pairs", "images", "verdicts", "clusters", "instances",
)  # fmt: skip
ALL_TABLES = (*TABLES, "embeddings", "splits", "responses", "predictions", "metrics", "runs")


class Record(Struct):
    """A finished stage."""

    fingerprint: dict[str, Any]
    version: int  # of the Delta table
    token: str  # what later stages hold in their fingerprints
    seconds: float
    kept: int
    dropped: dict[str, int]
    notes: dict[str, Any]
    # Set before the table is written again. Until that ends, `version` is the one to read.
    interrupted: bool = False


class Manifest(Struct):
    format: int = FORMAT
    stages: dict[str, Record] = {}
    # What the last build was given, so that the next one need not repeat it.
    dumps: list[str] = []
    rules: list[str] = []
    subreddits: list[str] = []
    settings: dict[str, Any] = {}  # those that shape the tables, by their dotted keys


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()
