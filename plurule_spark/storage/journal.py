"""An append-only log of finished work, which needs no JVM. A killed command loses only seconds of it."""

import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from plurule_spark import files

FLUSH_SECONDS = 5


class Journal:
    """Saves entries to `folder` in the background, as a new file every few seconds: object stores cannot append."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.pending: list[bytes] = []
        self.failure: Exception | None = None
        self.closed = threading.Event()
        self.flusher = threading.Thread(target=self.keep_flushing, daemon=True)

    def __enter__(self) -> "Journal":
        self.flusher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.flusher.join()
        self.flush()

    def add(self, entry: msgspec.Struct) -> None:
        self.pending.append(msgspec.json.encode(entry) + b"\n")  # encoded now, so that a bad entry fails alone
        if self.failure:
            raise self.failure  # do no more work that cannot be saved

    def keep_flushing(self) -> None:
        while not self.closed.wait(FLUSH_SECONDS):
            try:
                self.flush()
                self.failure = None
            except Exception as error:
                self.failure = error

    def flush(self) -> None:
        if entries := self.pending[:]:
            files.write_bytes(f"{self.folder}/{uuid.uuid4().hex}.jsonl", b"".join(entries))
            del self.pending[: len(entries)]


def lines_of(uri: str) -> list[bytes]:
    return files.read_bytes(uri).splitlines()


def read_journal[Entry](folder: str, entry_type: type[Entry]) -> list[Entry]:
    """Read all entries of a journal, in no particular order."""
    decoder, entries = msgspec.json.Decoder(entry_type), []
    for name in files.names_in(folder):
        for line in lines_of(f"{folder}/{name}"):
            # A power cut can leave a line short; its work is simply done again.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                entries.append(decoder.decode(line))
    return entries


def write_entries(folder: str, entries: Sequence[msgspec.Struct]) -> None:
    """Add these entries to a journal at once, for work that comes in batches."""
    if entries:
        files.write_bytes(f"{folder}/{uuid.uuid4().hex}.jsonl", msgspec.json.Encoder().encode_lines(entries))
