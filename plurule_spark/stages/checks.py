"""Drop reasons that more than one stage uses."""

from pyspark.sql import Column
from pyspark.sql import functions as F


def first_failure(checks: dict[str, Column]) -> Column:
    """The name of the first check that holds, or null."""
    return F.coalesce(*(F.when(holds, F.lit(reason)) for reason, holds in checks.items()))


def comment_checks(comment: Column, role: str) -> dict[str, Column]:
    """Why a comment cannot be part of a clean thread."""
    return {
        f"{role}_missing": comment.id.isNull(),
        f"{role}_gone": comment.is_gone,
        f"{role}_has_media": comment.has_media,
        f"{role}_by_moderator": comment.distinguished == "moderator",
    }


def ancestor_checks(comment: Column) -> dict[str, Column]:
    """Why no thread through this comment is clean. A removed comment may only end a violating thread."""
    return comment_checks(comment, "ancestor") | {"ancestor_removed": comment.takedown == "removed"}
