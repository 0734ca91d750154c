"""The interface of a back end: a `Model` says what it can do, and loads a `Runner` that answers requests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from plurule_spark.models.request import Request
from plurule_spark.schema.digest import digest
from plurule_spark.schema.responses import Response
from plurule_spark.settings import NamedModel, Settings

if TYPE_CHECKING:
    from plurule_spark.models.cost import Budget

OnResponse = Callable[[Response], object]


class Runner(Protocol):
    """A model that is loaded or connected to."""

    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        """Answer the requests, which are given by key, and pass on each response as soon as it is finished.

        Raise UnansweredError at the end if some failed for now, and UserError at once if all would fail.
        """

    def close(self) -> None:
        """Free the GPU or the connections."""


class Model(ABC):
    """A language model, and all that decides its answers.

    Making one must be cheap: import heavy libraries in `load`, and use the network in `resolve`.
    """

    runs_in_process = False  # we run it ourselves, so it costs nothing, and a Spark task may run it
    can_continue = False  # it can go on from a given start of its answer
    can_constrain = False  # its answer can be limited to the request's labels
    takes_images = False
    gpus_per_copy = 1
    max_image_tokens = 50_000  # the most that one image is billed for
    revision: str | None = None
    endpoint: str | None = None  # the server's scheme and host, which are safe to show

    def __init__(self, name: str, entry: NamedModel, settings: Settings) -> None:
        self.name, self.entry, self.engine = name, entry, settings.engine
        self.prefix, _, self.id = entry.id.partition("/")

    def __repr__(self) -> str:
        return f"Model({self.name})"

    @property
    def key(self) -> str:
        """The model's part of a cache key. Two models that could answer differently never have the same one."""
        return digest([self.prefix, self.id, self.revision, *self.key_parts()])[:32]

    @abstractmethod
    def key_parts(self) -> list[object]:
        """List what can change an answer, beside the model's id and revision."""

    @abstractmethod
    def load(self, media: str, gpus: Sequence[str], budget: "Budget") -> Runner:
        """Load the model or connect to it.

        `media` is the folder of images, `gpus` are those that Spark gave the task, and `budget` caps paid requests.
        """

    def resolve(self) -> None:  # noqa: B027
        """Fill in what takes the network to find out, such as the revision."""

    def check_installed(self) -> None:  # noqa: B027
        """Raise a UserError if a library that `load` needs is missing."""

    def count_tokens(self, requests: Sequence[Request]) -> int | None:
        """Count the text tokens in the requests. Return None if the model's tokenizer is not at hand."""
        return None
