"""One row of `clusters`."""

from collections.abc import Iterable

from msgspec import Struct

from plurule_spark.instance import OTHER, Instance

KINDS = ("subreddit", "rule")


class Membership(Struct):
    kind: str
    subreddit: str
    rule: str | None  # its cleaned name
    text: str  # what was embedded
    cluster_id: int = -1
    cluster: str = OTHER
    probability: float = 0.0
    x: float | None = None  # on the map
    y: float | None = None


def items_of(subreddit: str, title: str, description: str, rule: str, rule_text: str) -> list[Membership]:
    """An instance's subreddit and its violated rule, not yet clustered."""
    about = f"Subreddit: r/{subreddit}\nTitle: {title}\nDescription: {description}"
    return [Membership("subreddit", subreddit, None, about), Membership("rule", subreddit, rule, rule_text)]


def distinct(items: Iterable[Membership]) -> list[Membership]:
    """In an order that depends on nothing but the items, since UMAP's result follows it."""
    ordered = sorted(items, key=lambda item: (item.kind, item.subreddit, item.rule or "", item.text))
    return list({(item.subreddit, item.rule): item for item in ordered}.values())


def label_instances(instances: Iterable[Instance], memberships: Iterable[Membership]) -> None:
    found = {(row.subreddit, row.rule): (row.cluster_id, row.cluster, row.probability) for row in memberships}
    for row in instances:
        row.subreddit_cluster_id, row.subreddit_cluster, row.subreddit_cluster_probability = found[row.subreddit, None]
        row.rule_cluster_id, row.rule_cluster, row.rule_cluster_probability = found[row.subreddit, row.rule]
