"""An estimate of how much of vLLM's cache the active requests take.

An engine that has requests queued gives them the memory of each free text as soon as that ends. The label then
computes its whole prompt again. So a request is held back until there is room for it.
"""

from collections import Counter
from collections.abc import Sequence


class CacheUse:
    """Counts each block that prompts share once, and expects a request to write as much as those before it."""

    def __init__(self, cache_tokens: float, block_tokens: int) -> None:
        self.cache_tokens, self.block_tokens = cache_tokens, block_tokens
        self.blocks_of: dict[str, list[int]] = {}
        self.users = Counter[int]()
        self.last_prompt_tokens = self.written = self.ended = 0

    def add(self, key: str, prompt: Sequence[int]) -> None:
        blocks, block = [], 0
        for start in range(0, len(prompt), self.block_tokens):
            block = hash((block, *prompt[start : start + self.block_tokens]))  # stands for all the prompt up to here
            blocks.append(block)
        self.blocks_of[key], self.last_prompt_tokens = blocks, len(prompt)
        self.users.update(blocks)

    def remove(self, key: str, written: int) -> None:
        """Forget a request, which wrote this many tokens."""
        for block in self.blocks_of.pop(key):
            self.users[block] -= 1
            if not self.users[block]:
                del self.users[block]
        self.written += written
        self.ended += 1

    def has_room(self) -> bool:
        """Whether one more request like the last would fit. An idle engine always has room."""
        if not self.blocks_of:
            return True
        prompts = len(self.users) * self.block_tokens + self.last_prompt_tokens
        # A block more for each, as the cue and the label follow the free text.
        each_answer = self.written / max(self.ended, 1) + self.block_tokens
        return prompts + (len(self.blocks_of) + 1) * each_answer <= self.cache_tokens
