"""A judge's folder. Finding and describing a judge needs no torch."""

import hashlib
import re
from typing import Any

import msgspec
from msgspec import Struct

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.schema.digest import digest

FORMAT = 1  # raise it when the same files would give other probabilities
RECORD, CARD = "judge.json", "README.md"
# These are named by their content, so a new judge's files never overwrite those of the judge that it replaces.
PARTS = re.compile(r"weights-[0-9a-f]{16}\.safetensors|tokenizer-[0-9a-f]{16}\.json")


class Epoch(Struct):
    """How the judge did on the validation cases after one pass over the training cases."""

    number: int
    loss: float
    accuracy: float


class Training(Struct):
    """How a judge was made."""

    fingerprint: str  # of the data, the base and the settings
    base: str
    base_revision: str
    source: str
    settings: dict[str, Any]
    train_comments: int
    validation_comments: int
    epochs: list[Epoch]
    package_version: str

    @property
    def chosen(self) -> Epoch:
        return min(self.epochs, key=lambda epoch: epoch.loss)


class Record(Struct):
    """The content of judge.json."""

    format: int
    weights: str
    tokenizer: str
    max_tokens: int
    training: Training
    encoder: dict[str, Any]  # its configuration, as transformers writes it
    citations: dict[str, dict[str, int]]  # training violations, by subreddit and rule name
    trained_on: list[str]  # a hash of each training and validation comment


def part_name(pattern: str, content: bytes) -> str:
    return pattern.format(hashlib.sha256(content).hexdigest()[:16])


class SavedJudge:
    """The judge in a folder or at a URI."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        path = f"{folder}/{RECORD}"
        try:
            stored = msgspec.json.decode(files.read_bytes(path))
            if stored["format"] != FORMAT:
                raise UserError(f"{folder} is from another version of plurule-spark. Use that, or delete the folder.")
            self.record = msgspec.convert(stored, Record)
        except (msgspec.MsgspecError, KeyError, TypeError):
            raise UserError(f"{path} is damaged, or is not a judge's. Restore it, or delete its folder.") from None

    @property
    def identity(self) -> str:
        """A digest of all that the probabilities depend on."""
        record = self.record
        return digest([FORMAT, record.weights, record.tokenizer, record.max_tokens, record.encoder, record.citations])

    def holds(self, name: str) -> bool:
        return self.content(name) is not None

    def content(self, name: str) -> bytes | None:
        """The weights or the tokenizer. None if the file is missing, or is not what its name says."""
        if not PARTS.fullmatch(name) or not files.exists(f"{self.folder}/{name}"):
            return None
        content = files.read_bytes(f"{self.folder}/{name}")
        return content if part_name("-{}.", content) in name else None

    def read(self, name: str) -> bytes:
        if (content := self.content(name)) is None:
            raise UserError(f"{self.folder}/{name} is missing or damaged. Copy the judge again, or train it again.")
        return content


def is_judge(folder: str) -> bool:
    return files.exists(f"{folder}/{RECORD}")


def check_is_free(folder: str) -> None:
    """Refuse a folder that holds no judge but does hold someone's files."""
    if is_judge(folder):
        return
    if foreign := [name for name in files.names_in(folder) if not PARTS.fullmatch(name)]:
        raise UserError(f"{folder} holds {foreign[0]}, which is not a judge's. Move it away, or give another --name.")


def save(folder: str, record: Record, weights: bytes, tokenizer: bytes, card: str) -> None:
    """Write a judge. The one that it replaces works until judge.json is written, and then the new one does."""
    files.write_bytes(f"{folder}/{record.weights}", weights)
    files.write_bytes(f"{folder}/{record.tokenizer}", tokenizer)
    files.write_bytes(f"{folder}/{RECORD}", msgspec.json.format(msgspec.json.encode(record)))
    files.write_bytes(f"{folder}/{CARD}", card.encode())
    for name in files.names_in(folder):
        if PARTS.fullmatch(name) and name not in (record.weights, record.tokenizer):
            files.remove(f"{folder}/{name}")
