"""A pretrained encoder, of which only the upper half is fine-tuned."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.initialization import no_init_weights

from plurule_spark.errors import UserError
from plurule_spark.models.embedder import batches_by_length
from plurule_spark.models.weights import hub_revision, loading, refuse_unloaded
from plurule_spark.progress import bar

DEPTHS = 3  # a comment has a vector from the middle layer, one from the last, and one from halfway between them


class Encoder(nn.Module):
    """Turns texts into the means of their tokens' states.

    Comments go through every layer. Rules and context stop at the middle, which costs half as much, and keeps their
    vectors the same throughout training.
    """

    def __init__(self, network: Any, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.network, self.tokenizer = network, tokenizer
        self.width: int = network.config.hidden_size
        count = network.config.num_hidden_layers
        self.middle = (count + 1) // 2
        self.depths = (self.middle, (self.middle + count) // 2, count)
        lists = [name for name, own in network.named_modules() if isinstance(own, nn.ModuleList) and len(own) == count]
        if not lists or count < 2 or network.config.is_encoder_decoder:
            raise UserError(
                f"A judge cannot be made from this {network.config.model_type} model. "
                "Give a text encoder such as BERT, RoBERTa or E5 as --base."
            )
        self.layers_name: str = lists[0]
        network.pooler = None  # unused, and random in some checkpoints
        network.requires_grad_(False)
        network.get_submodule(self.layers_name)[self.middle :].requires_grad_(True)
        self.eval()  # also in training, since dropout is slow on a CPU

    @classmethod
    def pretrained(cls, name: str, revision: str) -> "Encoder":
        with loading(name):
            network, report = AutoModel.from_pretrained(
                name, revision=hub_revision(revision), dtype=torch.float32, output_loading_info=True
            )
            refuse_unloaded(name, [key for key in report["missing_keys"] if not key.startswith("pooler.")])
            tokenizer = AutoTokenizer.from_pretrained(name, revision=hub_revision(revision))
            return cls(network, tokenizer.backend_tokenizer)

    @classmethod
    def without_weights(cls, config: dict[str, Any], tokenizer: bytes) -> "Encoder":
        with no_init_weights():
            network = AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32)
        return cls(network, Tokenizer.from_buffer(tokenizer))

    @property
    def device(self) -> torch.device:
        return torch.device(self.network.device)

    def tokenize(self, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(max_tokens)
        return [encoding.ids for encoding in self.tokenizer.encode_batch(list(texts))]

    def forward(self, tokens: Sequence[list[int]], depths: Sequence[int]) -> Tensor:
        """One batch's vectors after each of these layers, as (texts, depths, width)."""
        rows = [torch.tensor(row, dtype=torch.long) for row in tokens]
        ids = pad_sequence(rows, batch_first=True, padding_value=self.network.config.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True).to(self.device)
        with self.first_layers(max(depths)) as states:
            self.network(ids.to(self.device), attention_mask=mask)
        shares = (mask / mask.sum(1, keepdim=True).clamp(min=1))[:, :, None]
        return torch.stack([(states[depth - 1].float() * shares).sum(1) for depth in depths], dim=1)

    @contextmanager
    def first_layers(self, count: int) -> Iterator[list[Tensor]]:
        """Inside the block, the network has only its first layers, and the list collects what each gives."""
        layers, states = self.network.get_submodule(self.layers_name), []

        def collect(layer: nn.Module, given: Any, output: Any) -> None:
            states.append(output if isinstance(output, Tensor) else output[0])

        hooks = [layer.register_forward_hook(collect) for layer in layers]
        self.network.set_submodule(self.layers_name, layers[:count])
        try:
            yield states
        finally:
            self.network.set_submodule(self.layers_name, layers)
            for hook in hooks:
                hook.remove()

    def batches(self, tokens: Sequence[list[int]]) -> Iterator[list[int]]:
        """The texts' positions, in batches of similar length."""
        return batches_by_length(list(map(len, tokens)), 1024 if self.device.type == "cpu" else 32_768)

    @torch.no_grad()
    def embed(self, texts: Sequence[str], max_tokens: int, depths: Sequence[int], label: str) -> Tensor:
        """The vectors of any number of texts, with a progress bar."""
        tokens = self.tokenize(texts, max_tokens)
        vectors = torch.zeros(len(texts), len(depths), self.width, device=self.device)
        with bar(label, len(texts), "text") as progress:
            for batch in self.batches(tokens):
                vectors[batch] = self([tokens[position] for position in batch], depths)
                progress.update(len(batch))
        return vectors
