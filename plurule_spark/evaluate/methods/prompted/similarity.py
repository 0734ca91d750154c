"""Ranking texts by the cosine of their TF-IDF vectors. It needs no model, and works for any language."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

# In Thai, Lao, Burmese, Khmer, Japanese and Chinese, no spaces part the words, so each character counts as one.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
# A word leads to the texts in which it weighs most, so a search takes no longer when there are more texts.
MAX_TEXTS_PER_WORD = 1000


def words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def rarities(texts: Sequence[str]) -> dict[str, float]:
    """The inverse document frequency of each word."""
    counts = Counter(word for text in texts for word in set(words(text)))
    return {word: math.log((1 + len(texts)) / count) for word, count in counts.items()}


class Index:
    """Finds the most similar of some texts. `members` are their positions in `texts`."""

    def __init__(self, texts: Sequence[str], members: Iterable[int], rarity: Mapping[str, float]) -> None:
        self.members, self.rarity = list(members), rarity
        holders, weights = defaultdict(list), defaultdict(list)
        for position in self.members:
            for word, weight in self.vector(texts[position]).items():
                holders[word].append(position)
                weights[word].append(weight)
        self.postings = {}
        for word, positions in holders.items():
            values = np.array(weights[word])
            heaviest = np.argsort(-values, kind="stable")[:MAX_TEXTS_PER_WORD]
            self.postings[word] = np.array(positions)[heaviest], values[heaviest]

    def vector(self, text: str) -> dict[str, float]:
        """The weight of each known word, at a length of 1."""
        counts = Counter(word for word in words(text) if word in self.rarity)
        weights = {word: (1 + math.log(count)) * self.rarity[word] for word, count in counts.items()}
        length = math.hypot(*weights.values())
        return {word: weight / length for word, weight in weights.items()}

    def ranked(self, text: str) -> Iterator[int]:
        """The position of every member, from the most similar to `text` on. Ties keep their order."""
        shared = [(*self.postings[word], weight) for word, weight in self.vector(text).items() if word in self.postings]
        similar: list[int] = []
        if shared:
            positions, slots = np.unique(np.concatenate([holders for holders, _, _ in shared]), return_inverse=True)
            cosines = np.bincount(slots, np.concatenate([values * weight for _, values, weight in shared]))
            # Rounded, so that the last bits of a machine's arithmetic decide no tie.
            similar = positions[np.argsort(-cosines.round(9), kind="stable")].tolist()
        yield from similar
        seen = set(similar)
        yield from (position for position in self.members if position not in seen)
