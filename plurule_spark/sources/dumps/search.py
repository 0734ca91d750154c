"""Searching a block's bytes for ids, without parsing JSON. A match can be false, so the caller checks it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from stringzilla import Str

Keys = NDArray[np.uint64]

BEFORE_VALUE = np.zeros(256, np.int64)
BEFORE_VALUE[list(b' \t:"')] = 1
SUBMISSION_PREFIX = int.from_bytes(b"t3_", "little")
LOW_BITS, HIGH_BITS, QUOTES = (np.uint64(0x0101010101010101 * byte) for byte in (1, 0x80, ord('"')))
FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)  # masks, by length
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def ends_of(needle: bytes, text: Str) -> NDArray[np.int64]:
    """The offset after each occurrence. No Python code runs per occurrence."""
    gaps = np.fromiter(map(len, text.split_iter(needle)), np.int64)
    return (gaps[:-1] + len(needle)).cumsum()


def key_of(name: str) -> np.uint64:
    """An id as a number: its first eight bytes."""
    return np.uint64(int.from_bytes(name.encode()[:8], "little"))


def keys_of(ids: Iterable[str] | pa.Array) -> Keys:
    """The sorted, distinct keys of many ids, without a Python loop."""
    padded = pc.ascii_rpad(pa.array(ids, pa.string()), 8, "\0").cast(pa.binary())
    heads = pc.binary_slice(padded, 0, 8).cast(pa.binary(8))
    return distinct(np.frombuffer(heads.buffers()[1], "<u8", len(heads)))


def key_column(values: pa.Array) -> Keys:
    """The key of each string in turn, without the prefix t3_. A null has the key 0."""
    _, offset_bytes, text = values.fill_null("").buffers() if values.null_count else values.buffers()
    first = 0 if values.null_count else values.offset
    offsets = np.frombuffer(offset_bytes, np.int32, len(values) + 1, 4 * first)
    padded = b"".join([text or b"", bytes(16)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, ends = offsets[:-1].astype(np.int64), offsets[1:]
    starts[(words[starts] & FIRST_BYTES[3]) == SUBMISSION_PREFIX] += 3
    return words[starts] & FIRST_BYTES.take(ends - starts, mode="clip")


def distinct(keys: Keys) -> Keys:
    """Sort keys and drop repeats. This is many times faster than `np.unique`, which hashes before it sorts."""
    ordered = np.sort(keys)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


class IdSearch:
    """Finds the lines on which a field holds one of millions of ids."""

    def __init__(self, field: str, keys: Keys) -> None:
        self.field, self.keys = field, keys
        self.needle = f'"{field}"'.encode()
        self.slot_bits = min(26, max(12, len(keys).bit_length() + 5))

    def slots(self, keys: Keys) -> NDArray[np.int64]:
        """Hash keys to positions in `occupied`."""
        return ((keys * SCRAMBLE) >> np.uint64(64 - self.slot_bits)).view(np.int64)

    @cached_property
    def occupied(self) -> NDArray[np.bool_]:
        """A one-hash Bloom filter. It rules out most ids in one memory access; a binary search takes twenty."""
        table = np.zeros(1 << self.slot_bits, bool)
        table[self.slots(self.keys)] = True
        return table

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        """A mask of the keys that are wanted."""
        found = self.occupied[self.slots(keys)]
        likely = keys[found]
        found[found] = self.keys.take(self.keys.searchsorted(likely), mode="clip") == likely
        return found

    @cached_property
    def alphabetical(self) -> Keys:
        """The keys as big-endian numbers, which sort as their ids do."""
        return np.sort(self.keys.byteswap())

    def may_lie_between(self, least: bytes, greatest: bytes) -> bool:
        """Whether a wanted id may lie between these two, inclusive, in alphabetical order."""
        low, high = (np.uint64(int.from_bytes(bound[:8].ljust(8, b"\0"))) for bound in (least, greatest))
        return bool(self.alphabetical.searchsorted(low) < self.alphabetical.searchsorted(high, "right"))

    def __contains__(self, name: str) -> bool:
        key = key_of(name)
        place = self.keys.searchsorted(key)
        return bool(place < len(self.keys) and self.keys[place] == key)

    def find(self, buffer: bytearray, text: Str) -> tuple[list[int], Keys]:
        """An offset inside each line that may be wanted, and the key of every value that the field was seen with."""
        ends, octets = ends_of(self.needle, text), np.frombuffer(buffer, np.uint8)
        # A field's name is followed by a colon or a space. Any other match is inside some text.
        starts = ends[BEFORE_VALUE.take(octets.take(ends)) == 1] + 1
        for _ in range(8):
            steps = BEFORE_VALUE.take(octets.take(starts))
            if not steps.any():
                break
            starts += steps
        words = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))
        # Skip the prefix t3_. Multiplying by the mask does it in one pass, with no branch.
        starts += 3 * ((words[starts] & np.uint64(0xFFFFFF)) == SUBMISSION_PREFIX)
        values = words[starts]
        # Keep the bytes before the closing quote: it is the lowest zero byte of `unquoted`.
        unquoted = values ^ QUOTES
        zeros = (unquoted - LOW_BITS) & ~unquoted & HIGH_BITS
        values &= ((zeros & -zeros) >> np.uint64(7)) - np.uint64(1)
        # A value behind very wide spacing was not reached, and does not count as seen.
        return starts[self.holds(values)].tolist(), values[:0] if steps.any() else values
