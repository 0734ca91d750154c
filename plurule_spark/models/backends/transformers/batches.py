"""Two ways to advance several texts together on one attention cache."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch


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
        return torch.as_tensor(output.logits[:, -1]).float()


class TreeBatch(Batch):
    """Rows as the branches of one sequence, in which each token sees only its own row.

    Tokens that some rows begin with alike are read once, and nothing is padded or copied.
    """

    def __init__(self, network: Any, shared: list[int], rows: int, vision: dict[str, Any]) -> None:
        super().__init__(network, shared, 1, vision)
        self.visible = self.mask.bool().repeat(rows, 1)  # the cached tokens that each row sees
        self.tips = [len(shared) - 1] * rows  # the place of each row's last token

    def feed(self, rows: Sequence[list[int]]) -> torch.Tensor:
        cached = self.visible.shape[1]
        places: dict[tuple[int, int], int] = {}  # by the place of the token before, and the token
        paths: list[list[int]] = [[] for _ in rows]
        for number, row in enumerate(rows):
            for token in row:
                self.tips[number] = places.setdefault((self.tips[number], token), cached + len(places))
                paths[number].append(self.tips[number] - cached)
        is_own = torch.zeros((len(rows), len(places)), dtype=torch.bool)
        for number, path in enumerate(paths):
            is_own[number, path] = True
        self.visible = torch.cat([self.visible, is_own.to(self.visible.device)], dim=1)
        # Any row that has a token agrees with the others on what comes before it.
        sees = self.visible[is_own.int().argmax(0)].tril(cached)
        dtype = self.network.dtype
        output = self.network(
            input_ids=self.tensor([[token for _, token in places]]),
            attention_mask=torch.zeros_like(sees, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)[None, None],
            position_ids=sees.sum(1)[None] - 1 + self.offset,
            **{self.cache_name: self.cache},
            use_cache=True,
            logits_to_keep=self.tensor([[path[-1] if path else 0 for path in paths]])[0],
        )
        self.cache = output[self.cache_name]
        return torch.as_tensor(output.logits[0]).float()
