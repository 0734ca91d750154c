"""What a reply means: how close it is to each rule, and how much it sounds like a warning.

Both are read from sentence vectors, with the help of the general examples in `examples.yaml`.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources

import msgspec
import numpy as np
from numpy.typing import NDArray

from plurule_spark.build.matching.numbers import cited_numbers
from plurule_spark.build.matching.words import sentences
from plurule_spark.schema.reddit import Rule

Vectors = NDArray[np.float64]  # a unit vector in each row
MAX_SENTENCES = 24  # of a reply
MAX_RULE_SENTENCES = 6
# A rule takes over a topic's examples when it is this like them, and about as like them as any other rule is.
TOPIC_LIKENESS, TOPIC_TOLERANCE = 0.5, 0.04


class Examples(msgspec.Struct):
    no_reason: list[str]
    courtesy: list[str]
    reasons: dict[str, list[str]]
    other: list[str]

    @property
    def with_reason(self) -> list[str]:
        return [text for texts in self.reasons.values() for text in texts]

    @property
    def texts(self) -> list[str]:
        return self.no_reason + self.courtesy + self.with_reason + self.other


@cache
def examples() -> Examples:
    return msgspec.yaml.decode((resources.files(__package__) / "examples.yaml").read_bytes(), type=Examples)


def reply_parts(template: str) -> list[str]:
    """The texts to embed for a reply: the whole, and then each sentence."""
    lines = template.splitlines()
    # People quote other comments too. A block quote counts if it cites a rule, follows a colon, or is all there is.
    own = "\n".join(line.removeprefix("> ") for line in lines if not line.startswith("> ") or cited_numbers(line))
    if not own or any(line.endswith(":") for line in lines):
        own = "\n".join(line.removeprefix("> ") for line in lines)
    return [own, *(sentences(own)[:MAX_SENTENCES] or [own])]


def rule_parts(rule: Rule) -> list[str]:
    """The texts to embed for a rule: the whole, its name, and the first sentences of its description."""
    name = rule.short_name_clean or rule.rule_comprehensive
    return [rule.rule_comprehensive, name, *sentences(rule.description_clean)[:MAX_RULE_SENTENCES]]


class Moderators:
    """What moderators in general sound like, in one embedding model's vectors of the examples."""

    def __init__(self, vectors: Mapping[str, Vectors]) -> None:
        from sklearn.linear_model import LogisticRegression

        def stack(texts: Sequence[str]) -> Vectors:
            return np.stack([vectors[text] for text in texts])

        known = examples()
        self.no_reason, self.courtesy = stack(known.no_reason), stack(known.courtesy)
        self.boilerplate = np.vstack([self.no_reason, self.courtesy])
        self.with_reason = stack(known.with_reason)
        self.topics = [stack(texts) for texts in known.reasons.values()]
        warnings, others = stack(known.no_reason + known.with_reason), stack(known.other)
        # Models differ in the cosine that they give unrelated texts, from 0.2 to 0.8.
        self.unrelated = float((self.with_reason @ others.T).mean())
        self.spread = float(np.sqrt(1 - self.unrelated))
        labels = [True] * len(warnings) + [False] * len(others)
        fitted = LogisticRegression(alpha=0.5, class_weight="balanced", tol=1e-8, max_iter=1000)
        fitted.fit(np.vstack([warnings, others]) / self.spread, labels)
        self.weights, self.intercept = fitted.coef_[0] / self.spread, float(fitted.intercept_[0])

    def likeness(self, left: Vectors, right: Vectors) -> Vectors:
        """The cosines of the rows, on a scale where unrelated texts score 0 and equal ones 1."""
        return (left @ right.T - self.unrelated) / (1 - self.unrelated)

    def warning_odds(self, reply: Vectors) -> float:
        """The log odds that the reply states a violation, from the vectors of its `reply_parts`."""
        odds = reply @ self.weights + self.intercept
        return float(odds[0] + odds[1:].max() + odds[1:].mean()) / 3


class Community:
    """One community's rules, as the vectors of their `rule_parts`."""

    def __init__(self, rules: Sequence[Vectors], moderators: Moderators) -> None:
        self.rules, self.moderators = rules, moderators
        self.specific = np.vstack([moderators.with_reason, *(parts[:2] for parts in rules)])
        # "Keep it classy" is far from "Remember the human", and close to other warnings about civility.
        self.examples: list[list[Vectors]] = [[] for _ in rules]
        for topic in moderators.topics:
            centre = topic.mean(axis=0, keepdims=True)
            scores = self.rule_likeness(centre / np.linalg.norm(centre))[0]
            for position in np.flatnonzero((scores > TOPIC_LIKENESS) & (scores > scores.max() - TOPIC_TOLERANCE)):
                self.examples[position].append(topic)

    def rule_likeness(self, texts: Vectors) -> Vectors:
        """For each text and rule, the mean of the text's likeness to the whole rule and to its closest part."""
        to_parts = [self.moderators.likeness(texts, parts) for parts in self.rules]
        return np.stack([(own[:, 0] + own.max(axis=1)) / 2 for own in to_parts], axis=1)

    def without_courtesy(self, template: str, reply: Vectors) -> str:
        """The template without sentences such as "Be civil if you appeal", whose words can be a rule's name."""
        warnings = np.vstack([self.moderators.no_reason, self.specific])
        is_courtesy = (reply[1:] @ self.moderators.courtesy.T).max(axis=1) > (reply[1:] @ warnings.T).max(axis=1)
        return "\n".join(text for text, skip in zip(reply_parts(template)[1:], is_courtesy, strict=True) if not skip)

    def scores(self, reply: Vectors) -> Vectors:
        """The reply's likeness to each rule: the mean of the whole text's and of its best sentence's."""
        likeness = self.rule_likeness(reply)
        for position, topics in enumerate(self.examples):
            if topics:
                to_example = self.moderators.likeness(reply, np.vstack(topics)).max(axis=1)
                likeness[:, position] += (to_example - likeness[:, position]).clip(min=0) / 2
        # "Your comment was removed" is close to any rule that speaks of removal, and gives no reason.
        gives_reason = (reply[1:] @ self.specific.T).max(axis=1) > (reply[1:] @ self.moderators.boilerplate.T).max(1)
        if not gives_reason.any():
            return np.asarray(likeness[0].clip(max=0))
        return np.asarray((likeness[0] + likeness[1:][gives_reason].max(axis=0)) / 2)
