"""Weighing a reply's evidence: which rule it is matched to, and by what."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from plurule_spark.build.matching.numbers import CLEAR, FAINT, QUOTED, Vote, meaning_in
from plurule_spark.schema.digest import template_id

# Added to the log odds that a reply states a violation. A quote or a number seldom comes with other talk.
PRIOR_ODDS = {"quote": 1.0, "number": 0.5, "meaning": -0.7}
REMOVAL_ODDS = 2.0  # and the reply to a removed comment is nearly always about that
WEAK_VOTE = 0.6  # the share of both thresholds that makes a reply worth one vote


class Reply(Struct):
    """The replies of one community and month that have one template."""

    text: str
    month: int
    is_removal: bool
    numbers: list[str]
    scores: list[float]
    quoted_rules: list[int]
    quote_form: str | None
    warning_odds: float

    def ranking(self) -> list[int]:
        """The rules' indexes, the closest in meaning first."""
        return sorted(range(1, len(self.scores) + 1), key=lambda rule_index: -self.scores[rule_index - 1])

    def clear_meaning(self, min_likeness: float, min_lead: float) -> int | None:
        """The rule that it is close to, and clearly closer than to the next."""
        best, second, *_ = [*sorted(self.scores, reverse=True), 0.0]
        return int(np.argmax(self.scores)) + 1 if best >= min_likeness and best - second >= min_lead else None

    def probability(self, evidence: str) -> float:
        """The default verifier's probability that it states a violation."""
        odds = self.warning_odds + PRIOR_ODDS["meaning" if self.quote_form == "passing" else evidence]
        if self.is_removal:
            odds += REMOVAL_ODDS
        return round(1 / (1 + math.exp(-odds)), 4)

    def is_notice(self) -> bool:
        """Whether a reply that quotes a rule is a notice, and not talk about that rule."""
        if self.is_removal or self.quote_form == "whole":
            return True
        return self.quote_form == "set_off" and self.probability("quote") >= 0.5


class Decision(Struct):
    text: str
    month: int
    is_removal: bool
    rule_index: int
    score: float
    evidence: str | None
    runner_up_index: int | None
    runner_up_score: float | None
    is_notice: bool
    probability: float | None
    drop_reason: str | None


class Matcher:
    """Matches the replies of one community. `corrections` has a rule's index, or None to reject, by template id."""

    def __init__(
        self, replies: Sequence[Reply], corrections: Mapping[str, int | None], min_likeness: float, min_lead: float
    ) -> None:
        self.corrections, self.min_likeness, self.min_lead = corrections, min_likeness, min_lead
        self.votes: dict[str, list[Vote]] = defaultdict(list)
        for reply in {(reply.text, reply.month): reply for reply in replies}.values():
            if len(reply.numbers) == 1 and (vote := self.vote(reply)):
                self.votes[reply.numbers[0]].append(vote)
        self.meanings: dict[tuple[str, int], int | None] = {}

    def is_misleading_quote(self, reply: Reply) -> bool:
        """Whether it names a rule in passing, as in "be civil when you appeal", and is clearly about another."""
        meant = reply.clear_meaning(self.min_likeness, self.min_lead)
        return reply.quote_form == "passing" and meant not in (None, *reply.quoted_rules)

    def vote(self, reply: Reply) -> Vote | None:
        """What the reply's other words say of the number that it cites."""
        if len(reply.quoted_rules) > 1 or self.is_misleading_quote(reply):
            return None
        if reply.quoted_rules:
            return Vote(reply.month, reply.quoted_rules[0], QUOTED)
        if rule_index := reply.clear_meaning(self.min_likeness, self.min_lead):
            return Vote(reply.month, rule_index, CLEAR)
        if rule_index := reply.clear_meaning(WEAK_VOTE * self.min_likeness, WEAK_VOTE * self.min_lead):
            return Vote(reply.month, rule_index, FAINT)
        return None

    def number_meaning(self, number: str, month: int) -> int | None:
        if (number, month) not in self.meanings:
            self.meanings[number, month] = meaning_in(month, self.votes[number])
        return self.meanings[number, month]

    def weigh(self, reply: Reply) -> tuple[int | None, str | None, str | None]:
        """The rule's index, the evidence and the drop reason."""
        if self.corrections and (name := template_id(reply.text)) in self.corrections:
            corrected = self.corrections[name]
            return corrected, "correction", None if corrected else "rejected"
        if len(reply.quoted_rules) > 1 or len(reply.numbers) > 1:
            return None, None, "ambiguous"
        meant = reply.clear_meaning(self.min_likeness, self.min_lead)
        if self.is_misleading_quote(reply):
            return None, None, "ambiguous"
        if reply.quoted_rules:
            return reply.quoted_rules[0], "quote", None
        if reply.numbers:
            numbered = self.number_meaning(reply.numbers[0], reply.month)
            if numbered and meant in (None, numbered):
                return numbered, "number", None
            if meant:  # it has voted, so others have given its number to another rule
                return None, None, "ambiguous"
        if meant:
            return meant, "meaning", None
        return None, None, "ambiguous" if max(reply.scores) >= self.min_likeness else "below_threshold"

    def decide(self, reply: Reply) -> Decision:
        matched, evidence, drop_reason = self.weigh(reply)
        ranking = reply.ranking()
        rule_index = matched or next((own for own in ranking if own in reply.quoted_rules), ranking[0])
        runner_up = next((own for own in ranking if own != rule_index), None)
        probability, is_notice = None, evidence == "correction"
        if evidence in PRIOR_ODDS:
            probability = reply.probability(evidence)
            is_notice = evidence == "quote" and reply.is_notice()
        return Decision(
            text=reply.text,
            month=reply.month,
            is_removal=reply.is_removal,
            rule_index=rule_index,
            score=reply.scores[rule_index - 1],
            evidence=evidence,
            runner_up_index=runner_up,
            runner_up_score=reply.scores[runner_up - 1] if runner_up else None,
            is_notice=is_notice,
            probability=probability,
            drop_reason=drop_reason,
        )
