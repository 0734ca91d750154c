"""From vectors to probabilities: whether a comment breaks a rule, and if so, which."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from plurule_spark.models.judge.encoder import DEPTHS
from plurule_spark.models.judge.inputs import ABSENT, Inputs

TOPICS = 48  # the main directions in which rules differ
IMPOSSIBLE = -1e4  # a logit; with minus infinity, an empty list of rules would give NaN
# The weights share one penalty, so these scales say how far each kind of evidence is trusted beforehand.
CONTEXT_SCALE, PLACE_SCALE, TOPIC_SCALE, RULE_SCALE, LIKENESS_SCALE = 0.3, 0.3, 2.0, 1.5, 5.0


class Standardizer(nn.Module):
    """Centres vectors, evens out their dimensions, and gives them unit length."""

    mean: Tensor
    spread: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))

    def fit(self, vectors: Tensor) -> None:
        variance = vectors.var(0, correction=0)
        self.mean = vectors.mean(0)
        # The floor keeps a dimension that a few texts happen to agree on from outweighing the others.
        self.spread = (variance + 0.1 * variance.mean(-1, keepdim=True) + 1e-8).sqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return normalize((vectors - self.mean) / self.spread, dim=-1)


class Scores(NamedTuple):
    """What the head finds for some cases, before calibration."""

    violation: Tensor  # (cases,) logits
    rules: Tensor  # (cases, rules) logits
    matches: Tensor  # the part of `rules` that depends on the comment


class Head(nn.Module):
    """Scores a rule by its text alone, so it has no weight that belongs to one rule or community."""

    topics: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.comments, self.contexts, self.rules = Standardizer(DEPTHS, width), Standardizer(width), Standardizer(width)
        self.register_buffer("topics", torch.zeros(width, min(TOPICS, width)))
        features = (DEPTHS + 2) * width + 1
        self.violation = nn.Parameter(torch.zeros(features))
        self.bias = nn.Parameter(torch.zeros(()))
        self.to_topics = nn.Parameter(torch.zeros(features, self.topics.shape[1]))
        self.likeness = nn.Parameter(torch.zeros(()))  # of the comment's words to the rule's
        self.often_broken = nn.Parameter(torch.zeros(width))

    def fit_scales(self, comment_vectors: Tensor, rule_vectors: Tensor) -> None:
        self.comments.fit(comment_vectors)
        self.contexts.fit(comment_vectors[:, 0])
        self.rules.fit(rule_vectors)
        rules = self.rules(rule_vectors)
        self.topics = torch.linalg.eigh(rules.T @ rules).eigenvectors[:, -TOPICS:].contiguous()

    def read(self, inputs: Inputs, cases: Tensor, comment_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each case's logit of a violation, and the vector that a rule is matched against."""
        comments, rows = self.comments(comment_vectors), inputs.context_rows[cases]
        contexts = self.contexts(inputs.context_vectors[rows]).masked_fill((rows == ABSENT)[:, :, None], 0)
        parts = [
            comments.flatten(1) / DEPTHS**0.5,
            contexts.flatten(1) * CONTEXT_SCALE,
            inputs.places[cases, None] * PLACE_SCALE,
        ]
        features = torch.cat(parts, dim=1)
        by_topic = features @ self.to_topics @ self.topics.T
        wanted = TOPIC_SCALE * by_topic + LIKENESS_SCALE * self.likeness * comments[:, 0]
        return features @ self.violation + self.bias, wanted

    def priors(self, rules: Tensor) -> Tensor:
        """How much each rule reads like one that comments break."""
        return RULE_SCALE * rules @ self.often_broken

    def score(self, inputs: Inputs, cases: Tensor, violation: Tensor, wanted: Tensor) -> Scores:
        """Match what `read` gave against each case's own rules."""
        rows = inputs.rule_rows[cases]
        distinct, positions = rows.unique(return_inverse=True)
        rules = self.rules(inputs.rule_vectors[distinct])
        matches = (wanted @ rules.T).gather(1, positions)
        logits = matches + self.priors(rules)[positions]
        return Scores(violation, logits.masked_fill(rows == ABSENT, IMPOSSIBLE), matches)

    @torch.no_grad()
    def forward(self, inputs: Inputs, comment_vectors: Tensor) -> Scores:
        """The scores of all the cases, from the vectors of `inputs.comments`."""
        parts = [
            self.score(inputs, cases, *self.read(inputs, cases, comment_vectors[inputs.comment_rows[cases]]))
            for cases in torch.arange(len(inputs.places), device=comment_vectors.device).split(512)
        ]
        return Scores(*map(torch.cat, zip(*parts, strict=True)))


class Calibration(nn.Module):
    """Five numbers that turn scores into probabilities. They are fitted on cases that the head did not learn from."""

    # Of the violation's logit, a constant, how well the likely rules match, the rules' logits, and their citations.
    START = (1.0, 0.0, 0.0, 1.0, 0.7)

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(self.START))

    def forward(self, scores: Scores, inputs: Inputs) -> Tensor:
        """The log probability of no violation, and then of each rule, as (cases, 1 + rules)."""
        of_violation, constant, of_match, of_rules, of_citations = self.weights
        is_absent = inputs.rule_rows == ABSENT
        logits = of_rules * scores.rules + of_citations * (inputs.citations + 0.5).log()
        rules = logits.masked_fill(is_absent, IMPOSSIBLE).log_softmax(1)
        violation = of_violation * scores.violation + constant + of_match * (rules.exp() * scores.matches).sum(1)
        violation = violation.masked_fill(is_absent.all(1), IMPOSSIBLE)[:, None]
        return torch.cat([logsigmoid(-violation), logsigmoid(violation) + rules], dim=1)
