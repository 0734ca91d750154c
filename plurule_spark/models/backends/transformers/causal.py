"""A decoder-only chat model, with or without vision, run with transformers.

Prompts are sorted, so that those of one subreddit and one post fall in one batch. The tokens that a
batch shares are read once, and the label is chosen on the cache that the free text leaves behind.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

import torch

from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.backends.transformers.batches import Batch, TreeBatch
from plurule_spark.models.linear import use_onednn
from plurule_spark.models.pictures import BadImageError, fit_pictures
from plurule_spark.models.request import Request
from plurule_spark.models.weights import load_network, prepare_torch, release_gpu
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response

MAX_ROWS = 32
# In a tree every token is weighed against every other, so it pays only if it is small, and saves enough of the tokens.
MAX_TREE_TOKENS, TREE_SHARE = 4096, 0.75


@dataclass
class Row:
    """One request in a batch."""

    key: str
    request: Request
    prompt: list[int]
    room: int  # the most tokens of free text
    written: list[int] = field(default_factory=list)
    finish_reason: str = "stop"


def branch_tokens(prompts: Sequence[list[int]]) -> int:
    """The tokens of these sorted prompts, less those that each one shares with the one before it."""
    return sum(map(len, prompts)) - sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))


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
        # A step of writing costs about as much as reading this many tokens, however many rows take it.
        self.step_tokens = 16 if device == "cpu" else 512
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
            steps = 2 + min(256, max(row.room for row in batch))
            return shared + len(batch) * (max(len(row.prompt) for row in batch) - shared) + self.step_tokens * steps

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
        rests = [row.prompt[len(shared) :] for row in rows]
        in_tree, padded = branch_tokens(rests), len(rows) * max(map(len, rests))
        is_small = in_tree + sum(row.room for row in rows) <= MAX_TREE_TOKENS
        are_samples = len(rows) > 1 and all(rest == rests[0] for rest in rests)
        # Only the models on transformers' common attention code take any mask that they are given.
        if self.network.is_backend_compatible() and (are_samples or (is_small and in_tree < TREE_SHARE * padded)):
            return TreeBatch(self.network, shared, len(rows), vision)
        return Batch(self.network, shared, len(rows), vision)

    def generate(self, batch: Batch, rows: list[Row], unfed: list[list[int]]) -> list[list[int]]:
        """Generate the free text. Return the tokens of each row that the cache has not seen yet."""
        writing = [row.room > 0 for row in rows]
        generators = [torch.Generator(self.network.device).manual_seed(row.request.sample) for row in rows]
        while any(writing):
            logits = batch.feed([tokens if active else [] for tokens, active in zip(unfed, writing, strict=True)])
            likeliest = logits.argmax(1).tolist()
            for number, row in enumerate(rows):
                if not writing[number]:
                    continue
                token = likeliest[number]
                if temperature := row.request.temperature:
                    token = int((logits[number] / temperature).softmax(0).multinomial(1, generator=generators[number]))
                unfed[number] = [] if token in self.ends else [token]
                row.written += unfed[number]
                if len(row.written) == row.room:
                    row.finish_reason = "length"
                writing[number] = token not in self.ends and len(row.written) < row.room
        return unfed
