"""What a scan notes about a whole file, so that a later scan can tell without opening it what it cannot hold."""

import math
import re

import numpy as np
from stringzilla import Str

from plurule_spark.sources.dumps.search import FIRST_BYTES, Keys
from plurule_spark.storage.ledger import Ranges

ARRAYS_PER_FOLD = 64
TIME = re.compile(rb'"created_utc"\s*:\s*"?(\d+(?:\.\d+)?(?:[eE]\+?\d+)?)')
# The field, and the first five of a time's ten digits.
TIME_PREFIX = re.compile(rb'"created_utc": ?"?(\d{5})(?=\d{5}\D)')
PREFIX_SECONDS = 100_000


def ordinals(keys: Keys) -> Keys:
    """Sorted numbers that order ids as Reddit counts them: by length, and then alphabetically."""
    unused_bits = 8 * (8 - FIRST_BYTES.searchsorted(keys))
    return np.sort(keys.byteswap() >> unused_bits.astype(np.uint64))


def any_within(numbers: Keys, ranges: Ranges | None) -> bool:
    """Whether any of these `ordinals` lies in the ranges. None stands for ranges that are not known."""
    if ranges is None:
        return len(numbers) > 0
    return any(
        numbers.searchsorted(np.uint64(low)) < numbers.searchsorted(np.uint64(high), "right")
        for low, high in ranges.values()
    )


class IdRanges:
    """Collects the least and the greatest id of each length. An award's or an image's id so widens no post's range."""

    def __init__(self) -> None:
        self.ranges: Ranges = {}
        self.waiting: list[Keys] = []

    def add(self, keys: Keys) -> None:
        self.waiting.append(keys)
        if len(self.waiting) >= ARRAYS_PER_FOLD or len(keys) > 10_000:
            self.result()

    def add_between(self, least: bytes, greatest: bytes) -> None:
        """Add every id that lies between these two in alphabetical order."""
        for length in range(1, 9):
            low, high = (int.from_bytes(bound[:length].ljust(length, b"\0")) for bound in (least, greatest))
            self.widen({length: (low, high)})

    def widen(self, ranges: Ranges) -> None:
        for length, (low, high) in ranges.items():
            own_low, own_high = self.ranges.get(length, (low, high))
            self.ranges[length] = min(low, own_low), max(high, own_high)

    def result(self) -> Ranges:
        if self.waiting:
            numbers, self.waiting = ordinals(np.concatenate(self.waiting)), []
            for length, own in enumerate(np.split(numbers, numbers.searchsorted(FIRST_BYTES[:-1], "right"))):
                if len(own):
                    self.widen({length: (int(own[0]), int(own[-1]))})
        return self.ranges

    def meet(self, ranges: Ranges | None) -> bool:
        """Whether an id can lie both in these ranges and in the ones collected."""
        if ranges is None:
            return True
        return any(
            low <= ranges[length][1] and ranges[length][0] <= high
            for length, (low, high) in self.result().items()
            if length in ranges
        )


class LastTime:
    """Collects a time that no comment of a file is later than. It looks at every line, as files are not in order."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.seconds = max(self.seconds, seconds)

    def add_block(self, buffer: bytearray, text: Str, lines: int) -> None:
        # In nearly every block all times begin alike, and counting that beginning is far quicker than reading them.
        first = TIME_PREFIX.search(buffer, 0, len(text))
        if first and text.count(bytes(first[0])) == lines:
            self.add((int(first[1]) + 1) * PREFIX_SECONDS)
            return
        times = TIME.findall(buffer, 0, len(text))
        self.add(max(map(float, times), default=0) if len(times) >= lines else math.inf)

    def result(self) -> int | None:
        """The time, or None if some line did not show its own."""
        return math.ceil(self.seconds) if self.seconds < 10**11 else None
