"""`openai/ID`: a model behind OpenAI's API or a compatible server."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from plurule_spark.errors import UserError
from plurule_spark.models.backends.base import Model, Runner
from plurule_spark.models.secrets import origin
from plurule_spark.settings import NamedModel, Settings

if TYPE_CHECKING:
    from plurule_spark.models.cost import Budget

OPENAI_HOST = "api.openai.com"
IMAGE_TOKENS = {"low": 4096, "auto": 50_000, "high": 50_000}  # by detail, and above what any OpenAI model bills


class OpenAIModel(Model):
    takes_images = True

    def __init__(self, name: str, entry: NamedModel, settings: Settings, base_url: str | None = None) -> None:
        super().__init__(name, entry, settings)
        self.openai = settings.openai
        # A gateway can take its key anywhere in the address, so only `endpoint` is ever shown.
        self.url = urlsplit(base_url or os.environ.get("OPENAI_BASE_URL") or f"https://{OPENAI_HOST}/v1")
        if self.url.scheme not in ("http", "https") or not self.url.hostname:
            raise UserError("OPENAI_BASE_URL must be an address such as http://127.0.0.1:8000/v1.")
        self.endpoint = origin(self.url.geturl())
        self.is_at_openai = self.url.hostname == OPENAI_HOST
        self.api = self.openai.api
        if self.api == "auto":
            self.api = "responses" if self.is_at_openai else "chat"
        self.can_continue = self.openai.can_continue and self.api == "chat"
        self.can_constrain = self.can_continue or self.api == "responses"
        self.max_image_tokens = IMAGE_TOKENS[self.openai.image_detail]

    def key_parts(self) -> list[object]:
        address = f"{self.endpoint}{self.url.path.rstrip('/')}"
        return [address, self.api, self.entry.reasoning_effort, self.openai.image_detail, self.can_continue]

    def load(self, media: str, gpus: Sequence[str], budget: "Budget") -> Runner:
        from plurule_spark.models.backends.openai.runner import OpenAIRunner

        return OpenAIRunner(self, media, budget)
