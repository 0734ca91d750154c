"""What every language model back end takes and gives."""

from collections.abc import Callable
from typing import Protocol

from plurule_spark.models.request import Request
from plurule_spark.schema.responses import Response

Keep = Callable[[Response], object]


class Backend(Protocol):
    def respond(self, requests: dict[str, Request], keep: Keep) -> None: ...

    def close(self) -> None: ...
