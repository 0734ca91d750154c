"""Texts to unit vectors with sentence-transformers, in batches of similar length."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark.errors import require
from plurule_spark.models.weights import hub_revision, loading, prepare_torch, refuse_unloaded
from plurule_spark.spark.tasks import paused_gc

PAPER_PROMPT = "Instruct: Which rule is this moderator's comment referring to?\nQuery: "
MAX_TOKENS = 8192  # Reddit's longest comments have 10,000 characters


class EmbeddingModel(Struct, frozen=True):
    name: str
    query_prompt: str | None = None
    batch_tokens: int | None = None
    embeds_one_by_one: bool = False  # a vector's last bits then do not depend on its batch


def query_prompt(model: EmbeddingModel) -> str | None:
    """The text that goes before a query: the user's, or the paper's for the paper's family of models."""
    if model.query_prompt is None and "qwen3-embedding" in model.name.lower():
        return PAPER_PROMPT
    return model.query_prompt


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield batches of positions, longest text first. Each batch has at most `budget` tokens once it is padded."""
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size


def random_weights(model: Any) -> Iterator[str]:
    """The weights that shape a vector and did not come from the checkpoint.

    sentence-transformers drops the loading report, so this reads the mark that transformers puts on what it loads.
    """
    for module in model.modules():
        if hasattr(module, "auto_model"):
            output = getattr(module, "modality_config", {}).get("text", {}).get("method_output_name")
            for name, weight in module.auto_model.named_parameters():
                is_used = output == "pooler_output" or not name.startswith("pooler.")
                if is_used and not getattr(weight, "_is_hf_initialized", False):
                    yield name


class Embedder:
    @paused_gc()
    def __init__(
        self, settings: EmbeddingModel, revision: str | None, gpus: Sequence[str] = (), threads: int | None = None
    ):
        require(["sentence_transformers"], "models")
        device, dtype = prepare_torch(gpus, threads)
        from sentence_transformers import SentenceTransformer

        from plurule_spark.models.linear import use_onednn

        with loading(settings.name):
            self.model = SentenceTransformer(
                settings.name, device="cpu", revision=hub_revision(revision), model_kwargs={"dtype": dtype}
            )
            refuse_unloaded(settings.name, random_weights(self.model))
            self.model.to(device)
        use_onednn(self.model)
        self.model.max_seq_length = min(self.model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        self.prompt = query_prompt(settings)
        self.budget = settings.batch_tokens or (2048 if device == "cpu" else 32_768)
        self.embeds_one_by_one = settings.embeds_one_by_one

    def embed(
        self, texts: Sequence[str], are_queries: bool, on_done: Callable[[int], object] = lambda _: None
    ) -> tuple[NDArray[np.float32], list[int]]:
        """Embed the texts, and return their unit vectors and the number of tokens in each."""
        encode = self.model.encode_query if are_queries else self.model.encode_document
        prompt = self.prompt if are_queries else None
        prompted = [(prompt or "") + text for text in texts]
        tokens = self.model.tokenizer(prompted, truncation=True, max_length=self.model.max_seq_length)["input_ids"]
        lengths = list(map(len, tokens))
        order, parts = [], []
        for batch in batches_by_length(lengths, self.budget):
            chosen = [texts[position] for position in batch]
            size = 1 if self.embeds_one_by_one else len(batch)
            parts.append(encode(chosen, prompt=prompt, batch_size=size, show_progress_bar=False))
            order += batch
            on_done(len(batch))
        # Normalised here in float32: bfloat16 would put a cosine off by up to 0.004.
        vectors = np.concatenate(parts).astype(np.float32)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), lengths
