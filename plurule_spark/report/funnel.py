"""The build's funnel: a table for each unit that it counts, with each loss in plain words."""

import re
from typing import NamedTuple

from plurule_spark.report.cells import Table
from plurule_spark.report.reasons import explain
from plurule_spark.report.status import finished_stages, state
from plurule_spark.storage.workspace import Workspace


class Unit(NamedTuple):
    """What some stages count, one after the other."""

    name: str
    title: str
    stages: tuple[str, ...]
    note: str


UNITS = (
    Unit("funnel_comments", "Comments", ("mod_replies",), "Every comment of the dumps. Moderators' replies are left."),
    Unit("funnel", "Replies", ("candidates", "matches", "pairs"), "Each reply that is left makes one pair."),
    Unit("funnel_pairs", "Pairs", ("images", "verdicts", "instances"), "Each pair that is left is one instance."),
    Unit("funnel_subreddits", "Subreddits", ("subreddits",), "The communities in which a moderator replied."),
    Unit("funnel_discussions", "Comments of the discussions", ("comments",), "The second pass over the dumps."),
    Unit("funnel_threads", "Comments that can end a thread", ("threads",), "A pair takes its two sides from these."),
    Unit("funnel_posts", "Posts", ("submissions",), "The posts that the discussions belong to."),
)
SETTING = re.compile(r"\b[a-z]+\.[a-z_]{3,}\b")
# The settings behind the reasons whose meanings name none.
OTHER_SETTINGS = {
    "unreadable": ["scan.max_unreadable_share"],
    "ambiguous": ["match.method", "match.min_lead", "match.ambiguous_percentile", "match.ambiguous_score"],
    "below_threshold": ["match.method", "match.percentile", "match.min_score"],
    "not_a_violation": ["verify.enabled", "verify.min_probability"],
    "no_verdict": ["verify.enabled"],
    "image_unnamed": ["images.enabled"],
    "image_gone": ["images.enabled"],
    "image_try_later": ["images.enabled"],
}
IGNORED_BY_METHOD = {
    "cited": ("match.percentile", "match.ambiguous_percentile", "match.min_score", "match.ambiguous_score"),
    "paper": ("match.min_likeness", "match.min_lead"),
}


def settings_behind(workspace: Workspace, reason: str, meaning: str) -> str:
    """The settings that decide a loss, with the values that the tables were made with."""
    used = {key: value for record in workspace.manifest.stages.values() for key, value in record.fingerprint.items()}
    for key in IGNORED_BY_METHOD.get(used.get("match.method", ""), ()):
        used.pop(key, None)
    parts = []
    for key in [*SETTING.findall(meaning), *OTHER_SETTINGS.get(reason, [])]:
        if isinstance(value := used.get(key), list):
            parts.append(f"{key} = a list of {len(value)}")  # it may name accounts, as that of bots does
        elif value is not None:
            parts.append(f"{key} = {str(value).lower() if isinstance(value, bool) else value}")
    return "; ".join(parts)


def unit_table(workspace: Workspace, unit: Unit) -> Table:
    rows: list[list[object]] = []
    left = None
    for table in unit.stages:
        if not (record := workspace.manifest.stages.get(table)):
            continue
        if left != record.rows_in:  # after the first stage, only where one is older than the stage before it
            left = record.rows_in
            rows.append(["At the start.", None, left, None, table, None])
        for reason, count in sorted(record.dropped.items(), key=lambda entry: -entry[1]):
            left -= count
            meaning = explain(table, record, reason) or f"{reason.replace('_', ' ').capitalize()}."
            rows.append([meaning, count, left, settings_behind(workspace, reason, meaning), table, reason])
    header = ["Why", "Lost", "Left", "Setting", "Stage", "Name in plurule status"]
    return Table(unit.name, f"The funnel: {unit.title.lower()}", header, rows, unit.note).without_empty_columns()


def funnel_tables(workspace: Workspace) -> list[Table]:
    """What the build lost and why, and how long each stage took. Imported instances have no funnel."""
    if workspace.is_imported:
        return []
    rows = [[table, record.seconds, state(workspace, table)] for table, record in finished_stages(workspace).items()]
    stages = Table("stages", "The stages", ["Stage", "Seconds", "State"], rows)
    return [*(unit_table(workspace, unit) for unit in UNITS), stages]
