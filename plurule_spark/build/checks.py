"""Checks that more than one stage makes. A check is a Column that holds for the rows to drop, under its reason."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

COMMENT_REASONS = {
    "comment_missing": "The comment that was answered is not in the dumps.",
    "comment_gone": "The comment, or its author, is removed or deleted.",
    "comment_has_media": "The comment holds an image or a video.",
    "comment_by_moderator": "The comment is itself a moderator's.",
}
THREAD_REASONS = {
    "ancestor_missing": "A comment higher in the thread is not in the dumps.",
    "ancestor_gone": "A comment higher in the thread, or its author, is removed or deleted.",
    "ancestor_removed": "A comment higher in the thread was later removed by a moderator.",
    "ancestor_has_media": "A comment higher in the thread holds an image or a video.",
    "ancestor_by_moderator": "A comment higher in the thread is a moderator's.",
    "thread_cycle": "The thread's parents form a loop.",
    "thread_too_deep": "The thread is deeper than threads.max_depth.",
}


def kept(table: DataFrame) -> DataFrame:
    """The rows that their stage did not drop."""
    return table.where("drop_reason IS NULL")


def first_failure(checks: dict[str, Column]) -> Column:
    """The name of the first check that holds, or null."""
    return F.coalesce(*(F.when(holds, F.lit(reason)) for reason, holds in checks.items()))


def comment_checks(comment: Column, role: str) -> dict[str, Column]:
    """Why a comment cannot be part of a clean thread. Each reason starts with `role`."""
    return {
        f"{role}_missing": comment.id.isNull(),
        f"{role}_gone": comment.is_gone,
        f"{role}_has_media": comment.has_media,
        f"{role}_by_moderator": comment.distinguished == "moderator",
    }


def matched_rule() -> Column:
    """The entry of a row's `rules` that its `rule_index` names."""
    return F.get("rules", F.col("rule_index").cast("int") - 1)


def month_number(seconds: str) -> Column:
    """The UTC month of a time, counted from January 1970. The session's time zone plays no part."""
    day = F.date_from_unix_date(F.floor(F.col(seconds) / 86_400).cast("int"))
    return ((F.year(day) - 1970) * 12 + F.month(day) - 1).cast("long")
