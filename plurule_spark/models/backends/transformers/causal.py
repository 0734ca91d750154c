"""A decoder-only chat model, with or without vision, run with transformers.

Prompts are sorted, so that those of one subreddit and one post fall in one batch. The tokens that a
batch shares are read once, and the label is chosen on the cache that the free text leaves behind.
"""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch

from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.linear import use_onednn
from plurule_spark.models.pictures import BadImageError, fit_pictures
from plurule_spark.models.request import Request
from plurule_spark.models.weights import load_network, prepare_torch, release_gpu
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response

MAX_ROWS = 32


@dataclass
class Row:
    """One request in a batch."""

    key: str
    request: Request
    prompt: list[int]
    room: int  # the most tokens of free text
    written: list[int] = field(default_factory=list)
    finish_reason: str = "stop"


class Batch:
    """Rows that advance together on one attention cache. Padding may lie anywhere in it."""

    def __init__(self, network: Any, shared: list[int], rows: int, vision: dict[str, Any]) -> None:
        self.network = network
        self.cache: Any = None
        self.mask = torch.ones((rows, len(shared)), dtype=torch.long, device=network.device)
        self.offset = 0
        # transformers has renamed it, and vLLM can hold an installation back at the old name.
        self.cache_name = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"
        if shared:
            output = network(input_ids=self.tensor([shared]), **vision, use_cache=True, logits_to_keep=1)
            self.cache = output[self.cache_name]
            if rows > 1:
                self.cache.batch_repeat_interleave(rows)
            # Qwen-VL gives an image fewer positions than tokens.
            if vision and (deltas := getattr(network.base_model, "rope_deltas", None)) is not None:
                self.offset = int(deltas.flatten()[0])

    def tensor(self, rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, dtype=torch.long, device=self.network.device)

    def feed(self, rows: Sequence[list[int]]) -> torch.Tensor:
        """Append tokens to each row, and return the logits that follow."""
        width = max(map(len, rows))
        fresh = self.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
        self.mask = torch.cat([self.mask, fresh], dim=1)
        output = self.network(
            input_ids=self.tensor([[0] * (width - len(row)) + row for row in rows]),
            attention_mask=self.mask,
            position_ids=(self.mask.cumsum(1)[:, -width:] - 1 + self.offset).clamp(min=0),
            **{self.cache_name: self.cache},
            use_cache=True,
            logits_to_keep=1,
        )
        self.cache = output[self.cache_name]
        return torch.as_tensor(output.logits[:, -1]).float().cpu()


class SampleBatch(Batch):
    """Samples of one prompt, as one sequence in which each token sees only the prompt and its own row.

    The cache then holds the prompt once. Copying it for each row at each step takes longer than the model does.
    """

    def __init__(self, network: Any, shared: list[int], rows: int) -> None:
        super().__init__(network, shared, 1, {})
        self.visible = self.mask.bool().repeat(rows, 1)  # the cached tokens that each row sees

    def feed(self, rows: Sequence[list[int]]) -> torch.Tensor:
        owners = self.tensor([[number for number, row in enumerate(rows) for _ in row]])[0]
        is_own = owners == torch.arange(len(rows), device=owners.device)[:, None]
        cached = self.visible.shape[1]
        self.visible = torch.cat([self.visible, is_own], dim=1)
        sees = self.visible[owners].tril(cached)
        dtype = self.network.dtype
        output = self.network(
            input_ids=self.tensor([[token for row in rows for token in row]]),
            attention_mask=torch.zeros_like(sees, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)[None, None],
            position_ids=sees.sum(1)[None] - 1,
            **{self.cache_name: self.cache},
            use_cache=True,
        )
        self.cache = output[self.cache_name]
        last_tokens = is_own.sum(1).cumsum(0) - 1
        return torch.as_tensor(output.logits[0, last_tokens]).float().cpu()


def same_pixels(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether the image features agree. The same pictures differ where one request had to shrink them."""
    return all(torch.equal(first[name], second[name]) for name in first if "pixel_values" in name)


def up_to_last_picture(request: Request) -> tuple[object, ...]:
    """The roles and parts up to the last picture. Requests that agree in them share one pass of the image encoder."""
    items = [item for message in request.messages for item in ([message.role], *message.parts)]
    while items and not isinstance(items[-1], Picture):
        items.pop()
    return tuple(items)


class CausalRunner:
    def __init__(self, model: PretrainedModel, media: str, gpus: Sequence[str] = ()) -> None:
        device, dtype = prepare_torch(gpus, dtype=model.engine.dtype)
        from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

        self.chat, self.media = Chat(model), media
        loader: Any = AutoModelForImageTextToText if self.chat.takes_images else AutoModelForCausalLM
        self.network = load_network(loader, model.id, model.revision, device, dtype)
        use_onednn(self.network)
        ends = self.network.generation_config.eos_token_id
        self.ends = {self.chat.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.budget = model.engine.batch_tokens or (32_768 if device == "cpu" else 131_072)
        # Padding inside the cache would use up a sliding window, and would enter a recurrent state.
        config = self.chat.text_config
        layers = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None)
        is_plain = set(layers) == {"full_attention"} if layers else not getattr(config, "sliding_window", None)
        self.max_rows = MAX_ROWS if is_plain and hasattr(config, "num_attention_heads") else 1

    def close(self) -> None:
        del self.network
        release_gpu()

    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        texts = {key: self.chat.render(request) for key, request in requests.items()}

        def opening(key: str) -> tuple[object, ...]:
            return up_to_last_picture(requests[key])

        for _, keys in groupby(sorted(texts, key=lambda key: (repr(opening(key)), texts[key])), opening):
            rows: list[Row] = []
            vision: dict[str, Any] = {}
            for key in keys:
                try:
                    prompt, features = self.tokenize(requests[key], texts[key])
                except BadImageError:
                    on_response(Response(key, "bad_image"))
                    continue
                room = self.chat.max_context - len(prompt) - self.chat.label_length(requests[key])
                if room < min(1, requests[key].max_tokens):
                    on_response(Response(key, "too_long", prompt_tokens=len(prompt)))
                    continue
                row = Row(key, requests[key], prompt, min(room, requests[key].max_tokens))
                if rows and not (self.fits(rows, row) and same_pixels(vision, features)):
                    self.run(rows, vision, on_response)
                    rows = []
                rows.append(row)
                vision = features
            if rows:
                self.run(rows, vision, on_response)

    def tokenize(self, request: Request, text: str) -> tuple[list[int], dict[str, Any]]:
        """Return the prompt's tokens and its image features, with the pictures shrunk to fit the context."""
        if not request.pictures:
            return self.chat.encode(text), {}

        def encode(images: list[Any]) -> tuple[list[int], dict[str, Any]]:
            options = {"add_special_tokens": False, "return_tensors": "pt", **self.chat.image_options}
            try:
                features = self.chat.processor(text=[text], images=[images], **options)
            except ValueError as error:
                raise BadImageError from error
            features.pop("attention_mask", None)
            return features.pop("input_ids")[0].tolist(), dict(features)

        limit = self.chat.max_context - request.max_tokens - self.chat.label_length(request)
        return fit_pictures(self.media, request.pictures, encode, limit)

    def fits(self, rows: list[Row], new: Row) -> bool:
        """Whether the row costs less in this batch than in the next, counted in tokens read."""
        joined = [*rows, new]
        if len(joined) > self.max_rows or len(joined) * max(len(row.prompt) + row.room for row in joined) > self.budget:
            return False

        def cost(batch: list[Row]) -> int:
            shared = len(os.path.commonprefix([batch[0].prompt, batch[-1].prompt]))
            # A step of writing costs about as much as reading 16 tokens, however many rows take it.
            steps = 2 + min(256, max(row.room for row in batch))
            return shared + len(batch) * (max(len(row.prompt) for row in batch) - shared) + 16 * steps

        return cost(joined) <= cost(rows) + cost([new])

    def run(self, rows: list[Row], vision: dict[str, Any], on_response: OnResponse) -> None:
        """Answer one batch. `vision` holds the image features that its rows share."""
        cues = [self.chat.label_tokens(row.request)[0] for row in rows]
        shared = list(os.path.commonprefix([row.prompt[:-1] for row in rows]))
        writes = any(row.room for row in rows)
        for name, value in vision.items():
            per_token = value.dim() == 2 and "token_type" in name
            value = value[:, : len(shared)] if per_token else value
            vision = vision | {
                name: value.to(self.network.device, self.network.dtype if value.is_floating_point() else None)
            }
        with torch.inference_mode():
            batch = self.start_batch(rows, shared, vision)
            unfed = [row.prompt[len(shared) :] for row in rows]
            if writes:
                unfed = self.generate(batch, rows, unfed)
            logits = batch.feed([rest + cue for rest, cue in zip(unfed, cues, strict=True)]) if any(cues) else None
        for number, row in enumerate(rows):
            text = self.chat.tokenizer.decode(row.written, skip_special_tokens=True)
            response = Response(row.key, row.finish_reason, text, prompt_tokens=len(row.prompt))
            response.completion_tokens = len(row.written)
            response.images_shown = len(row.request.pictures) if vision else 0
            if row.request.labels and logits is not None:
                response.choose(row.request.labels, logits[number, self.chat.label_tokens(row.request)[1]].tolist())
            on_response(response)

    def start_batch(self, rows: list[Row], shared: list[int], vision: dict[str, Any]) -> Batch:
        """Read the tokens that the rows share."""
        are_samples = len(rows) > 1 and all(row.prompt == rows[0].prompt for row in rows)
        # Only the models on transformers' common attention code take any mask that they are given.
        if are_samples and not self.chat.takes_images and self.network.is_backend_compatible():
            return SampleBatch(self.network, shared, len(rows))
        return Batch(self.network, shared, len(rows), vision)

    def generate(self, batch: Batch, rows: list[Row], unfed: list[list[int]]) -> list[list[int]]:
        """Generate the free text. Return the tokens of each row that the cache has not seen yet."""
        writing = [row.room > 0 for row in rows]
        generators = [torch.Generator().manual_seed(row.request.sample) for row in rows]
        while any(writing):
            logits = batch.feed([tokens if active else [] for tokens, active in zip(unfed, writing, strict=True)])
            for number, row in enumerate(rows):
                if not writing[number]:
                    continue
                token = int(logits[number].argmax())
                if temperature := row.request.temperature:
                    token = int((logits[number] / temperature).softmax(0).multinomial(1, generator=generators[number]))
                unfed[number] = [] if token in self.ends else [token]
                row.written += unfed[number]
                if len(row.written) == row.room:
                    row.finish_reason = "length"
                writing[number] = token not in self.ends and len(row.written) < row.room
        return unfed
