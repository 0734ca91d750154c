"""The items that are clustered: subreddits and rules."""

from collections.abc import Iterable

from plurule_spark.schema.build import Membership

KINDS = ("subreddit", "rule")


def items_of(subreddit: str, title: str, description: str, rule: str, rule_text: str) -> list[Membership]:
    """An instance's subreddit and its violated rule, not yet clustered."""
    about = f"Subreddit: r/{subreddit}\nTitle: {title}\nDescription: {description}"
    return [Membership("subreddit", subreddit, None, about), Membership("rule", subreddit, rule, rule_text)]


def distinct(items: Iterable[Membership]) -> list[Membership]:
    """Drop repeated items and sort the rest, since UMAP's result depends on their order."""
    ordered = sorted(items, key=lambda item: (item.kind, item.subreddit, item.rule or "", item.text))
    return list({(item.subreddit, item.rule): item for item in ordered}.values())
