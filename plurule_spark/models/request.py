"""What every language model back end takes and gives."""

import hashlib
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec import Struct

from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response


class Request(Struct, frozen=True):
    """One user message. The answer is `prefill`, up to `max_tokens` of free text, `cue`, and one of `labels`.

    A back end that cannot go on from a model's own text stops after the free text.
    """

    parts: tuple[str | Picture, ...]
    prefill: str = ""
    max_tokens: int = 0
    cue: str = ""
    labels: tuple[str, ...] = ()
    temperature: float = 0.0
    sample: int = 0  # the seed, and what tells repeated samples apart

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]

    def key(self, model_key: str) -> str:
        content = [part if isinstance(part, str) else [part.sha256] for part in self.parts]
        return hashlib.sha256(msgspec.json.encode([model_key, content, msgspec.structs.astuple(self)[1:]])).hexdigest()


Keep = Callable[[Response], object]


class Backend(Protocol):
    def respond(self, requests: dict[str, Request], keep: Keep) -> None:
        """Takes requests by key, and hands each response to `keep` as soon as it is finished."""

    def close(self) -> None:
        """Frees the GPU or the connections."""
