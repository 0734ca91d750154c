"""`vllm/ID`: a model run by vLLM in this process, over one node's GPUs and without Ray."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plurule_spark.errors import require
from plurule_spark.models.backends.base import Runner
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.backends.vllm.arguments import answer_arguments
from plurule_spark.models.backends.vllm.runner import VllmRunner
from plurule_spark.settings import NamedModel, Settings

if TYPE_CHECKING:
    from plurule_spark.models.cost import Budget


class VllmModel(PretrainedModel):
    extra = "vllm"

    def __init__(self, name: str, entry: NamedModel, settings: Settings) -> None:
        super().__init__(name, entry, settings)
        self.gpus_per_copy = self.engine.tensor_parallel

    def key_parts(self) -> list[object]:
        return [*super().key_parts(), answer_arguments(self.engine.vllm)]

    def check_installed(self) -> None:
        require(["vllm"], self.extra)

    def load(self, media: str, gpus: Sequence[str], budget: "Budget") -> Runner:
        return VllmRunner(self, media, gpus)
