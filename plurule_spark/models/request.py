"""What a language model is asked: a conversation, and the form that its answer must take."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from plurule_spark.schema.instance import Picture

Part = str | Picture


class Message(Struct, frozen=True):
    """One turn of a conversation: texts and pictures, in the order in which the model sees them."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]


class Request(Struct, frozen=True):
    """A conversation that ends with a user's message, and the form of the answer.

    The answer is `prefill`, then up to `max_tokens` of free text, then `cue`, then one of `labels`.
    A model that cannot continue its own text stops after the free text.
    """

    messages: tuple[Message, ...]
    prefill: str = ""
    max_tokens: int = 0
    cue: str = ""
    labels: tuple[str, ...] = ()
    temperature: float = 0.0
    sample: int = 0  # the seed, which also tells repeated samples apart
    attempt: str = ""  # changes only the key, so that a request is asked again past the cache

    def __post_init__(self) -> None:
        if not self.messages or self.messages[-1].role != "user":
            raise ValueError("A request must end with a user's message. Give the start of the answer as `prefill`.")

    @classmethod
    def of(cls, *parts: Part, **options: Any) -> "Request":
        """Make a request of a single user message. `options` are the other fields."""
        return cls((Message("user", parts),), **options)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The texts and pictures of all messages, in order."""
        return tuple(part for message in self.messages for part in message.parts)

    @property
    def pictures(self) -> list[Picture]:
        return [picture for message in self.messages for picture in message.pictures]

    @property
    def text(self) -> str:
        """All the text that the model reads: that of the messages, and the prefill."""
        return "".join(message.text for message in self.messages) + self.prefill

    def with_suffix(self, text: str) -> "Request":
        """A copy with `text` at the end of the last message."""
        *earlier, last = self.messages
        return replace(self, messages=(*earlier, replace(last, parts=(*last.parts, text))))

    def without_pictures(self) -> "Request":
        """A copy for a model that takes no images."""
        messages = (
            replace(message, parts=tuple(part for part in message.parts if isinstance(part, str)))
            for message in self.messages
        )
        return replace(self, messages=tuple(messages))

    def key(self, model_key: str) -> str:
        """The key of this request's response in the cache. A change to it asks every paid request again."""
        turns = [
            (message.role, [part if isinstance(part, str) else [part.sha256] for part in message.parts])
            for message in self.messages
        ]
        content = turns[0][1] if len(turns) == 1 else {"messages": turns}
        options = [self.prefill, self.max_tokens, self.cue, self.labels, self.temperature, self.sample]
        if self.attempt:
            options.append(self.attempt)
        return hashlib.sha256(msgspec.json.encode([model_key, content, options])).hexdigest()


def in_prefix_order(requests: dict[str, Request]) -> list[tuple[str, Request]]:
    """The keys and requests, with those that start alike next to each other, for a model's prefix cache."""

    def content(entry: tuple[str, Request]) -> str:
        return "".join(part if isinstance(part, str) else part.sha256 for part in entry[1].parts)

    return sorted(requests.items(), key=content)
