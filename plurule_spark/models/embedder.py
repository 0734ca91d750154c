"""Texts to unit vectors with sentence-transformers, in batches of similar length."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark.errors import require
from plurule_spark.models.weights import hub_revision, loading, prepare_torch, refuse_unloaded
from plurule_spark.spark.tasks import paused_gc

PAPER_PROMPT = "Instruct: Which rule is this moderator's comment referring to?\nQuery: "
MAX_TOKENS = 8192  # Reddit's longest comments have 10,000 characters
PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}
UNPADDED = {"text": {"padding": False}, "common": {"return_tensors": None}}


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
        self.device, _ = prepare_torch(gpus, threads)
        # "auto" is the dtype that the weights were saved in. Rounding them further would change some labels.
        dtype = "float32" if self.device == "cpu" else "auto"
        from sentence_transformers import SentenceTransformer

        from plurule_spark.models.linear import use_onednn

        with loading(settings.name):
            self.model = SentenceTransformer(
                settings.name, device="cpu", revision=hub_revision(revision), model_kwargs={"dtype": dtype}
            )
            refuse_unloaded(settings.name, random_weights(self.model))
            self.model.to(self.device).eval()
        use_onednn(self.model)
        self.model.max_seq_length = min(self.model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        self.query_prompt = query_prompt(settings)
        self.budget = settings.batch_tokens or (2048 if self.device == "cpu" else 32_768)
        if settings.embeds_one_by_one:
            self.budget = 1

    def embed(
        self, texts: Sequence[str], are_queries: bool, on_done: Callable[[int], object] = lambda _: None
    ) -> tuple[NDArray[np.float32], list[int]]:
        """Embed the texts, and return their unit vectors and the number of tokens in each."""
        import torch

        task = "query" if are_queries else "document"
        # `encode` would tokenise each batch again, and wait for its vectors. That takes longer than a GPU's own work.
        features = self.model.preprocess(list(texts), self.prompt(task), task=task, processing_kwargs=UNPADDED)
        lengths = list(map(len, features["input_ids"]))
        order, parts = [], []
        with torch.inference_mode():
            for batch in batches_by_length(lengths, self.budget):
                output = self.model(self.padded(features, batch), task=task)
                parts.append(output["sentence_embedding"][:, : self.model.truncate_dim].clone())
                order += batch
                on_done(len(batch))
            # Normalised here in float32: bfloat16 would put a cosine off by up to 0.004.
            vectors = torch.cat(parts).float().cpu().numpy()[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), lengths

    def prompt(self, task: str) -> str | None:
        """The text that goes before a query or a document. The model's own is chosen as `encode_query` would."""
        if task == "query" and self.query_prompt is not None:
            return self.query_prompt
        prompts = self.model.prompts
        return next(
            (prompts[name] for name in [*PROMPT_NAMES[task], self.model.default_prompt_name] if name in prompts), None
        )

    def padded(self, features: Mapping[str, Any], batch: list[int]) -> dict[str, Any]:
        """The features of the texts at these positions, as the model takes them."""
        import torch

        tokenizer = self.model.tokenizer
        lengths = np.array([len(features["input_ids"][position]) for position in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        if tokenizer.padding_side == "left":
            is_token = is_token[:, ::-1]
        padding = {"input_ids": tokenizer.pad_token_id, "token_type_ids": tokenizer.pad_token_type_id}
        chosen = dict(features)
        for name, rows in features.items():
            if isinstance(rows, list):  # the others, such as the prompt's length, hold for all texts
                table = np.full(is_token.shape, padding.get(name) or 0)
                table[is_token] = np.fromiter(chain.from_iterable(rows[position] for position in batch), np.int64)
                chosen[name] = torch.from_numpy(table).to(self.device, non_blocking=True)
        return chosen
