"""What a judge reads, and what it learns from."""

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
