"""The ledger of a scanned table: which dump files its rows came from."""

import msgspec
from msgspec import Struct

SCANNED_TABLES = ("mod_replies", "comments", "submissions")
# For each length of id, the least and the greatest as numbers.
Ranges = dict[int, tuple[int, int]]


class ScannedFile(Struct, omit_defaults=True):
    """A dump file that was scanned, with the counts of its lines."""

    uri: str
    counts: dict[str, int]
    # Some of its records are in other files too, so it is read again when another such file's rows are deleted.
    overlaps: bool = False
    lends_marks: bool = False  # another file's rows may carry what only its `_meta` shows
    record_version: int = 1
    # It was absent when other records came to be wanted, so it is read again if it comes back.
    is_incomplete: bool = False
    is_checked: bool = False  # no id of its rows is on another row
    # Each of these is None where it is not known.
    last_time: int | None = None  # none of its comments is later
    searched_ids: Ranges | None = None  # of the field that was searched, on all its lines
    kept_ids: Ranges | None = None  # of its rows


class Ledger(Struct):
    """The files whose scan is finished. Rows of any other file were left by a run that died."""

    # A digest of which records were wanted. A file is not read twice for the same selection.
    selection_key: str = msgspec.field(default="", name="purpose")
    version: int | None = None  # of the Delta table
    files: dict[int, ScannedFile] = {}  # by the `source` of their rows
    format: int = 1
    # Saved just before a commit: the ledger that holds once the table has reached that one's version.
    pending: "Ledger | None" = None

    def settled(self, table_version: int | None) -> "Ledger":
        """The ledger that holds for this version of the table, whichever side of a commit a run died on."""
        if self.pending and table_version is not None and table_version >= (self.pending.version or 0):
            return self.pending
        return msgspec.structs.replace(self, pending=None)
