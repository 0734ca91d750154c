"""`audit`: the known kinds of flaw in a benchmark, with the instances that have them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from plurule_spark.dataset.display import Result
from plurule_spark.dataset.giveaways import Giveaways, find_giveaways
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

FLAWS = {
    "submission_in_train": "Held-out instances whose submission is also in train",
    "violation_in_train": "Held-out instances whose violating comment is also in train",
    "repeated_violations": "Violating comments in more than one instance",
    "conflicting_rules": "Violating comments labelled with two different rules",
    "compliant_through_violation": "Compliant threads that pass through another instance's violating comment",
    "post_only_rule": "Instances whose rule applies to posts only",
    "rule_newer_than_comment": "Instances whose rule is newer than the comment",
    "unknown_edits": "Instances whose source cannot show that the violation was edited away",
    "unknown_post_marks": "Instances whose source cannot show that the post is a moderator's or a crosspost",
}
COUNTED_BY_COMMENT = ("repeated_violations", "conflicting_rules")
IDS_SHOWN = 8


class AuditedInstance(Struct, gc=False):
    """The columns of `instances` that the checks need."""

    mod_comment_id: str
    split: str | None
    submission_id: str
    rule: str
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    post_only_rule: bool
    rule_newer_than_comment: bool
    violation_utc: int | None
    unknown_edits: bool | None = None  # older rows have neither
    unknown_post_marks: bool | None = None

    @property
    def violation(self) -> str:
        return self.violating_thread_ids[-1]


def read_instances(workspace: Workspace) -> list[AuditedInstance]:
    workspace.require("instances")
    return [row for row in workspace.stream("instances", AuditedInstance) if row.split]


def instances_by_flaw(rows: list[AuditedInstance]) -> dict[str, list[AuditedInstance]]:
    """The instances that have each flaw."""
    by_violation = defaultdict(list)
    for row in rows:
        by_violation[row.violation].append(row)
    train = [row for row in rows if row.split == "train"]
    train_submissions, train_violations = {row.submission_id for row in train}, {row.violation for row in train}
    found: dict[str, list[AuditedInstance]] = {flaw: [] for flaw in FLAWS}
    for row in rows:
        same_comment = by_violation[row.violation]
        checks = {
            "submission_in_train": row.split != "train" and row.submission_id in train_submissions,
            "violation_in_train": row.split != "train" and row.violation in train_violations,
            "repeated_violations": len(same_comment) > 1,
            "conflicting_rules": any(other.rule != row.rule for other in same_comment),
            "compliant_through_violation": any(name in by_violation for name in row.compliant_thread_ids),
            "post_only_rule": row.post_only_rule,
            "rule_newer_than_comment": row.rule_newer_than_comment,
            "unknown_edits": row.unknown_edits,
            "unknown_post_marks": row.unknown_post_marks,
        }
        for flaw, is_present in checks.items():
            if is_present:
                found[flaw].append(row)
    return found


def ids_of(found: dict[str, list[AuditedInstance]]) -> dict[str, list[str]]:
    return {flaw: sorted(row.mod_comment_id for row in flawed) for flaw, flawed in found.items()}


def find_flaws(workspace: Workspace) -> dict[str, list[str]]:
    """The ids of the instances that have each flaw."""
    return ids_of(instances_by_flaw(read_instances(workspace)))


@dataclass(repr=False)
class Audit(Result):
    """The flaws of a benchmark."""

    instances: int
    dated_instances: int  # those whose violating comment has a known date
    counts: dict[str, int]  # by flaw: of instances, or of comments for those in COUNTED_BY_COMMENT
    ids: dict[str, list[str]]  # by flaw: the instances that have it
    giveaways: Giveaways

    @property
    def date_note(self) -> str:
        """Which date each rule's date was compared with."""
        return (
            f"A rule's date is compared with the comment's own for {self.dated_instances:,} instances, and with "
            f"2023-03-01 for {self.instances - self.dated_instances:,} whose comment is not hydrated. "
            "Moderators re-create rules, so a newer rule is no proof of a wrong label."
        )

    def __str__(self) -> str:
        lines = [f"{self.instances:,} instances"]
        for flaw, meaning in FLAWS.items():
            lines.append(f"{self.counts[flaw]:>7,}  {meaning} ({flaw})")
            if ids := self.ids[flaw]:
                more = " ..." if len(ids) > IDS_SHOWN else ""
                lines.append(f"{'':>9}{' '.join(ids[:IDS_SHOWN])}{more}")
        return "\n".join([*lines, self.date_note, "--json lists every id.", "", str(self.giveaways)])

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each flaw, with its meaning, its count and the ids of its instances. `giveaways` has its own."""
        import pandas as pd

        rows = [(flaw, meaning, self.counts[flaw], self.ids[flaw]) for flaw, meaning in FLAWS.items()]
        return pd.DataFrame(rows, columns=["flaw", "meaning", "count", "ids"])

    def to_dict(self) -> dict[str, Any]:
        """What `audit --json` prints."""
        compared_with = {"comment_date": self.dated_instances, "2023-03-01": self.instances - self.dated_instances}
        return {
            "instances": self.instances,
            **self.counts,
            "rule_compared_with": compared_with,
            "giveaways": self.giveaways.to_dict(),
            "ids": self.ids,
        }


def audit(workspace: Workspace) -> Audit:
    """Check every instance for every flaw, and measure the giveaways."""
    workspace.require("instances")
    giveaways = find_giveaways(workspace)  # first, so that its memory is free again
    rows = read_instances(workspace)
    found = instances_by_flaw(rows)
    counts = {flaw: len(flawed) for flaw, flawed in found.items()}
    for flaw in COUNTED_BY_COMMENT:
        counts[flaw] = len({row.violation for row in found[flaw]})
    return Audit(
        instances=len(rows),
        dated_instances=sum(row.violation_utc is not None for row in rows),
        counts=counts,
        ids=ids_of(found),
        giveaways=giveaways,
    )
