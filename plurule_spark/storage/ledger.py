"""The ledger of a scanned table: which dump files its rows came from."""

import msgspec
from msgspec import Struct

SCANNED_TABLES = ("mod_replies", "comments", "submissions")


class ScannedFile(Struct):
    """A dump file that was scanned, with the counts of its lines."""

    uri: str
    counts: dict[str, int]
    # Some of its records are in other files too, so it is read again when any file is removed.
    overlaps: bool = False
    record_version: int = 1
    # It was absent when other records came to be wanted, so it is read again if it comes back.
    is_incomplete: bool = False


class Ledger(Struct):
    """The files whose scan is finished. Rows of any other file were left by a run that died."""

    # A digest of which records were wanted. A file is not read twice for the same selection.
    selection_key: str = msgspec.field(default="", name="purpose")
    version: int | None = None  # of the Delta table
    files: dict[int, ScannedFile] = {}  # by the `source` of their rows
    format: int = 1
