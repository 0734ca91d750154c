"""`transformers/ID`: a model run with transformers. It needs no GPU, and uses one where there is one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plurule_spark.models.backends.base import Runner
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.spark.tasks import paused_gc

if TYPE_CHECKING:
    from plurule_spark.models.cost import Budget


class TransformersModel(PretrainedModel):
    def key_parts(self) -> list[object]:
        return [*super().key_parts(), False]  # saved answers have False where vLLM has its arguments

    @paused_gc()
    def load(self, media: str, gpus: Sequence[str], budget: "Budget") -> Runner:
        from plurule_spark.models.backends.transformers.causal import CausalRunner
        from plurule_spark.models.backends.transformers.seq2seq import Seq2SeqRunner

        return Seq2SeqRunner(self, gpus) if self.is_seq2seq else CausalRunner(self, media, gpus)
