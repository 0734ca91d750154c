"""Cleaning of rules and moderator replies, and the test for deleted content."""

import html
import re
from collections.abc import Iterable

from plurule_spark.errors import UserError

GONE = re.compile(
    r"\[\s*(?:removed|deleted)(?:\s+by\s+\w+|\s+by\s+reddit\b[^\[\]]{0,200}(?:\[[^\[\]]*\][^\[\]]*)?"
    r"|\s+in\s+response\s+to\s[^\[\]]{0,100})?\s*\]",
    re.IGNORECASE,
)
# Since 2022 Reddit posts a moderator's removal reason under the name NAME-ModTeam.
TEAM_SUFFIX = "-modteam"

# No pattern looks past a second opening mark, so a text of nothing but such marks takes linear time.
# Each comes with a mark that a text must have for it to match, which is far quicker to look for.
STEPS = [
    ("<", re.compile(r"<[^<>]+>"), ""),
    ("](", re.compile(r"\[([^\[\]]+)\]\([^)]{1,2000}+\)"), r"\1"),
    ("://", re.compile(r"https?://\S+"), ""),
    ("**", re.compile(r"\*\*([^*]+)\*\*"), r"\1"),
    ("*", re.compile(r"\*([^*]+)\*"), r"\1"),
    ("#", re.compile(r"^#+\s*", re.MULTILINE), ""),
    ("```", re.compile(r"```.*?```", re.DOTALL), ""),
    ("`", re.compile(r"`([^`]+)`"), r"\1"),
]
RULE_LABEL = re.compile(r"^(?:Rule\s*\d+(?:\.\d+)*[a-z]?|General)\s*[:.-]\s*(?=\S)", re.IGNORECASE)


def is_gone(text: str | None) -> bool:
    """Whether the whole field is a notice of removal."""
    return text is not None and "[" in text[:4] and GONE.fullmatch(text.strip()) is not None


def is_team_account(author: str) -> bool:
    """Whether this is the account that a subreddit's moderators share."""
    return author.lower().endswith(TEAM_SUFFIX)


def clean(text: str | None) -> str:
    """Remove HTML, Markdown, URLs and a leading "Rule 3:" from a text, and collapse its whitespace."""
    return " ".join(RULE_LABEL.sub("", strip_markup(html.unescape(text or ""))).split())


def strip_markup(text: str) -> str:
    """Remove HTML tags, Markdown and URLs."""
    for mark, pattern, replacement in STEPS:
        if mark in text:
            text = pattern.sub(replacement, text)
    return text


def rule_text(name: str, description: str, reason: str) -> str:
    """What is embedded for a rule, from its cleaned fields."""
    violation = f"Violation: {reason}\n" if reason else ""
    return f"{violation}Rule: {name.rstrip('.')}. {description}".strip()


def language_root(language: str | None) -> str | None:
    """A language code without its region: "pt" for "pt-BR"."""
    return re.split("[-_]", language.strip().lower())[0] if language else None


def subreddit_name(text: str) -> str:
    """A subreddit's name in lower case, without "r/"."""
    return re.sub(r"^/?r/", "", text.strip().lower()).rstrip("/")


def check_subreddit_names(names: Iterable[str]) -> None:
    """Refuse a name that no subreddit has, before it becomes part of a path or a query."""
    for name in names:
        if not re.fullmatch(r"\w[\w.:-]{0,50}", name):
            raise UserError(f"{name!r} is not a subreddit's name.")
