"""The groups that instances fall into: clusters, languages, kinds of evidence and months."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from plurule_spark.schema.instance import OTHER
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace


class OptionalGroups(Struct, kw_only=True, gc=False):
    """The columns of `Grouping` that a benchmark may lack."""

    evidence: str | None = None
    violation_utc: int | None = None

    @property
    def month(self) -> str | None:
        """The violating comment's month in UTC, as in 2026-01, where its date is known."""
        return None if self.violation_utc is None else time.strftime("%Y-%m", time.gmtime(self.violation_utc))


class Grouping(OptionalGroups):
    """The columns of `instances` that scores are broken down by."""

    mod_comment_id: str
    split: str | None
    subreddit: str
    rule: str
    language: str | None
    subreddit_cluster: str
    rule_cluster: str


def groupings(workspace: Workspace) -> list[Grouping]:
    """The instances of every split."""
    return [row for row in workspace.stream("instances", Grouping) if row.split]


def counted_languages(languages: Iterable[str | None], settings: Settings) -> set[str]:
    """Of the instances' languages, those that have enough instances for a score of their own."""
    counts = Counter(languages)
    return {name for name, count in counts.items() if name and count >= settings.eval.min_language_instances}


def cluster_sizes(dataset: Sequence[Grouping]) -> dict[str, dict[str, int]]:
    """How many subreddits and rules each rule cluster has, over all splits. `Other` is left out."""
    rules = {(row.rule_cluster, row.subreddit, row.rule) for row in dataset if row.rule_cluster != OTHER}
    return {
        "subreddits": Counter(cluster for cluster, _ in {rule[:2] for rule in rules}),
        "rules": Counter(cluster for cluster, _, _ in rules),
    }
