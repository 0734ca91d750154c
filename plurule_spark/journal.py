"""Finished work, saved as it comes and without a JVM, so that a killed command loses seconds."""

import threading
import uuid
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from plurule_spark import files

FLUSH_SECONDS = 5
Entry = TypeVar("Entry")


class Journal:
    """Writes a new file every few seconds, since object stores cannot append."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.pending: list[msgspec.Struct] = []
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
        self.pending.append(entry)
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
            files.write_bytes(f"{self.folder}/{uuid.uuid4().hex}.jsonl", msgspec.json.Encoder().encode_lines(entries))
            del self.pending[: len(entries)]


def read_journal(folder: str, entry_type: type[Entry], names: Iterable[str] | None = None) -> list[Entry]:
    decoder, entries = msgspec.json.Decoder(entry_type), []
    for name in files.names_in(folder) if names is None else names:
        try:
            entries += decoder.decode_lines(files.read_bytes(f"{folder}/{name}"))
        except msgspec.DecodeError:
            continue  # a power cut can leave a file short; its work is simply done again
    return entries
