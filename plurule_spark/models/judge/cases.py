"""What a judge reads, and what it learns from."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct


class RuleText(NamedTuple):
    name: str
    description: str


class Case(Struct, frozen=True):
    """A comment to judge, with as much of its context as is shown."""

    subreddit: str  # in lower case
    rules: tuple[RuleText, ...]  # each name once
    comment: str
    parent: str = ""  # the comment that it replies to
    post: str = ""
    is_reply: bool | None = None  # None where the discussion is not shown


class Solved(Struct, frozen=True):
    """A case with its right answer."""

    case: Case
    is_violation: bool
    rule: int | None = None  # the broken rule's position in `case.rules`, where it is known


def at_each_level(solved: Solved) -> list[Solved]:
    """The case with the comment alone, then with its discussion, then with its post too."""
    whole = solved.case
    alone = Case(whole.subreddit, whole.rules, whole.comment)
    discussion = Case(whole.subreddit, whole.rules, whole.comment, whole.parent, is_reply=whole.is_reply)
    return [Solved(case, solved.is_violation, solved.rule) for case in (alone, discussion, whole)]


def choose(probabilities: Sequence[float], learned_rules: bool) -> int:
    """The position of the answer among the probabilities of no violation, and then of each rule.

    A judge that learned from labels of 1 and 0 spreads a violation's probability over all the rules, so that none
    would win. It first decides whether there is a violation.
    """
    first = 0 if learned_rules or probabilities[0] >= 0.5 else 1
    return max(range(first, len(probabilities)), key=probabilities.__getitem__)
