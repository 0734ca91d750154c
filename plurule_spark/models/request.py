"""What every language model back end takes and gives."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct

from plurule_spark.errors import UserError

# The request never reached the model. These are kept, but tried again, as a setting may mend them.
NOT_ASKED = ("too_long", "bad_image")


class Picture(Struct, frozen=True):
    name: str
    sha256: str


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


class Response(Struct):
    key: str
    finish_reason: str  # stop, length, refused, too_long or bad_image
    text: str = ""
    label: str | None = None  # only where the engine itself chose among the labels
    probabilities: list[float] | None = None  # in the order of the labels
    prompt_tokens: int = 0
    completion_tokens: int = 0
    images_shown: int = 0
    reasoning: str | None = None  # where a server gives it apart from the text
    revision: str | None = None
    model: str = ""
    model_key: str = ""

    def choose(self, labels: Sequence[str], logits: Sequence[float]) -> None:
        if not math.isfinite(top := max(logits)) or any(map(math.isnan, logits)):
            raise UserError("The model gave scores that are not numbers. Try engine.dtype=float32.")
        weights = [math.exp(logit - top) for logit in logits]
        self.label, self.probabilities = labels[logits.index(top)], [weight / sum(weights) for weight in weights]


Keep = Callable[[Response], None]


class Backend(Protocol):
    def respond(self, requests: dict[str, Request], keep: Keep) -> None:
        """Takes requests by key, and hands each response to `keep` as soon as it is finished."""

    def close(self) -> None:
        """Frees the GPU or the connections."""
