"""`audit`: the known kinds of flaw in a benchmark, with the instances that have them."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from plurule_spark.storage.workspace import Workspace

FLAWS = {
    "submission_in_train": "Held-out instances whose submission is also in train",
    "violation_in_train": "Held-out instances whose violating comment is also in train",
    "repeated_violations": "Violating comments in more than one instance",
    "conflicting_rules": "Violating comments labelled with two different rules",
    "compliant_through_violation": "Compliant threads that pass through another instance's violating comment",
    "post_only_rule": "Instances whose rule applies to posts only",
    "rule_newer_than_comment": "Instances whose rule is newer than the comment",
}
COUNTED_BY_COMMENT = ("repeated_violations", "conflicting_rules")


class Outline(Struct):
    mod_comment_id: str
    split: str | None
    submission_id: str
    rule: str
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    post_only_rule: bool
    rule_newer_than_comment: bool
    violation_utc: int | None

    @property
    def violation(self) -> str:
        return self.violating_thread_ids[-1]


def outlines(workspace: Workspace) -> list[Outline]:
    workspace.require("instances")
    return [row for row in workspace.rows("instances", Outline) if row.split]


def flawed(rows: list[Outline]) -> dict[str, list[Outline]]:
    by_violation = defaultdict(list)
    for row in rows:
        by_violation[row.violation].append(row)
    train = [row for row in rows if row.split == "train"]
    train_submissions, train_violations = {row.submission_id for row in train}, {row.violation for row in train}
    found: dict[str, list[Outline]] = {flaw: [] for flaw in FLAWS}
    for row in rows:
        twins = by_violation[row.violation]
        checks = {
            "submission_in_train": row.split != "train" and row.submission_id in train_submissions,
            "violation_in_train": row.split != "train" and row.violation in train_violations,
            "repeated_violations": len(twins) > 1,
            "conflicting_rules": any(twin.rule != row.rule for twin in twins),
            "compliant_through_violation": any(name in by_violation for name in row.compliant_thread_ids),
            "post_only_rule": row.post_only_rule,
            "rule_newer_than_comment": row.rule_newer_than_comment,
        }
        for flaw in filter(checks.get, checks):
            found[flaw].append(row)
    return found


def find_flaws(workspace: Workspace) -> dict[str, list[str]]:
    return {flaw: [row.mod_comment_id for row in rows] for flaw, rows in flawed(outlines(workspace)).items()}


def audit(workspace: Workspace) -> dict[str, Any]:
    rows = outlines(workspace)
    found = flawed(rows)
    dated = sum(row.violation_utc is not None for row in rows)
    return {
        "instances": len(rows),
        **{
            flaw: len({row.violation for row in having}) if flaw in COUNTED_BY_COMMENT else len(having)
            for flaw, having in found.items()
        },
        "rule_compared_with": {"comment_date": dated, "2023-03-01": len(rows) - dated},
        "ids": {flaw: sorted(row.mod_comment_id for row in having) for flaw, having in found.items()},
    }


def dating_note(result: dict[str, Any]) -> str:
    own, fixed = result["rule_compared_with"].values()
    return (
        f"A rule's date is compared with the comment's own for {own:,} instances, and with 2023-03-01 for {fixed:,} "
        "whose comment is not hydrated. Moderators re-create rules, so a newer rule is no proof of a wrong label."
    )


def audit_text(workspace: Workspace) -> str:
    result = audit(workspace)
    lines = [f"{result['instances']:,} instances"]
    for flaw, meaning in FLAWS.items():
        ids = result["ids"][flaw]
        lines.append(f"{result[flaw]:>7,}  {meaning} ({flaw})")
        lines += [f"{'':>9}{' '.join(ids[:8])}{' ...' if len(ids) > 8 else ''}"] if ids else []
    return "\n".join([*lines, dating_note(result), "--json lists every id."])
