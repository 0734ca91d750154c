"""The ids that a scan wants, and which files must be read when they change."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plurule_spark.schema.digest import digest
from plurule_spark.sources.dumps.extents import any_within, ordinals
from plurule_spark.sources.dumps.search import IdSearch, Keys, key_column
from plurule_spark.storage.ledger import ScannedFile

ALWAYS = np.iinfo(np.int64).min


def selection_key(*selection: object) -> str:
    """A digest of what decides which records a scan keeps."""
    return digest([1, *selection])  # the 1 is in every key that a ledger holds


class Wanted:
    """The records whose `field` holds one of some ids. An id is not sought in a file that ends before its `since`."""

    def __init__(self, field: str, keys: Keys, since: NDArray[np.int64] | None = None) -> None:
        times = np.full(len(keys), ALWAYS) if since is None else since
        order = np.lexsort((times, keys))
        keys, times = keys[order], times[order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        self.field, self.keys, self.since = field, keys[is_first], times[is_first]

    @classmethod
    def of(cls, field: str, ids: Iterable[str] | pa.ChunkedArray, since: NDArray[np.int64] | None = None) -> "Wanted":
        chunks = ids.chunks if isinstance(ids, pa.ChunkedArray) else [pa.array(list(ids), pa.string())]
        keys = [key_column(chunk.cast(pa.string())) for chunk in chunks if len(chunk)]
        return cls(field, np.concatenate([np.zeros(0, np.uint64), *keys]), since)

    @classmethod
    def from_bytes(cls, field: str, data: bytes) -> "Wanted":
        keys, since = np.frombuffer(data, np.uint64).reshape(2, -1)
        return cls(field, keys, since.view(np.int64))

    def to_bytes(self) -> bytes:
        return self.keys.tobytes() + self.since.tobytes()

    @property
    def has_times(self) -> bool:
        return bool((self.since != ALWAYS).any())

    def selection_key(self) -> str:
        content = self.to_bytes() if self.has_times else self.keys.tobytes()
        return selection_key(self.field, hashlib.sha256(content).hexdigest())

    def keys_for(self, last_time: int | None, but_for: "Wanted | None" = None) -> Keys:
        """The keys to seek in a file that ends at this time, without those that `but_for` seeks there."""
        keys = self.keys if last_time is None else self.keys[self.since <= last_time]
        if but_for is None:
            return keys
        return keys[~IdSearch(self.field, but_for.keys_for(last_time)).holds(keys)]


class Change:
    """The difference between the ids that the files were searched for and those that are wanted now."""

    def __init__(self, earlier: Wanted, now: Wanted) -> None:
        self.earlier, self.now = earlier, now
        self.last: tuple[int | None, Keys, Keys] | None = None

    def effect_on(self, file: ScannedFile) -> Literal["none", "gains", "loses"]:
        """Whether the file may hold rows that are no longer wanted, or else records that have come to be."""
        time = file.last_time
        if self.last is None or self.last[0] != time:  # thousands of files in a row can have no time
            gained, lost = self.now.keys_for(time, self.earlier), self.earlier.keys_for(time, self.now)
            self.last = time, ordinals(gained), ordinals(lost)
        _, gained, lost = self.last
        if file.counts.get("kept") and any_within(lost, file.searched_ids):
            return "loses"
        return "gains" if any_within(gained, file.searched_ids) else "none"
