"""The whole judge, from cases to probabilities."""

from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor, nn

from plurule_spark.models.judge.cases import Case
from plurule_spark.models.judge.encoder import Encoder
from plurule_spark.models.judge.head import Calibration, Head
from plurule_spark.models.judge.inputs import Inputs, read_cases
from plurule_spark.models.judge.saved import SavedJudge
from plurule_spark.models.weights import loading


class Judge(nn.Module):
    def __init__(self, encoder: Encoder, max_tokens: int, citations: dict[str, dict[str, int]]) -> None:
        super().__init__()
        self.encoder, self.head, self.calibration = encoder, Head(encoder.width), Calibration()
        self.max_tokens, self.citations = max_tokens, citations

    @classmethod
    def load(cls, saved: SavedJudge, device: str, dtype: torch.dtype) -> "Judge":
        record = saved.record
        weights, tokenizer = saved.read(record.weights), saved.read(record.tokenizer)
        with loading(saved.folder):
            judge = cls(Encoder.without_weights(record.encoder, tokenizer), record.max_tokens, record.citations)
            judge.load_state_dict(safetensors.torch.load(weights))
            judge.encoder.to(dtype)
            return judge.to(device)

    def weights(self) -> bytes:
        """The content of a safetensors file."""
        return safetensors.torch.save({name: value.contiguous() for name, value in self.state_dict().items()})

    def read(self, cases: Sequence[Case]) -> Inputs:
        return read_cases(self.encoder, cases, self.citations)

    def embed_comments(self, inputs: Inputs) -> Tensor:
        return self.encoder.embed(inputs.comments, self.max_tokens, self.encoder.depths, "reading comments")

    @torch.no_grad()
    def probabilities(self, cases: Sequence[Case]) -> list[list[float]]:
        """For each case, the probability that it breaks no rule, and then that it breaks each of its rules."""
        if not cases:
            return []
        inputs = self.read(cases)
        rows = self.calibration(self.head(inputs, self.embed_comments(inputs)), inputs).exp().tolist()
        return [row[: 1 + len(case.rules)] for row, case in zip(rows, cases, strict=True)]
