"""`subreddits`: the communities whose moderators replied, with their rules."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from plurule_spark import files
from plurule_spark.config import Subreddits
from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.progress import bar
from plurule_spark.reddit.rules import Subreddit, read_rules


def drop_reason(subreddit: Subreddit, settings: Subreddits) -> str | None:
    if subreddit.rules is None:
        return subreddit.drop_reason or "no_rules"
    if subreddit.over18:
        return "adult"
    if len(subreddit.rules) < settings.min_rules:
        return "too_few_rules"
    if subreddit.over18 is None and not settings.allow_unknown_adult:
        return "adult_unknown"
    return None


def subreddits(job: Job, sources: Sequence[files.File]) -> DataFrame:
    replies = job.workspace.count_by("mod_replies", "subreddit")
    if not replies:
        raise UserError("The dumps hold no reply to a comment by a human moderator. Add dumps, or check --subreddits.")
    with bar("rules", sum(file.size for file in sources), "B") as progress:
        rows = read_rules(sources, replies, progress.update)
    if not any(row.rules for row in rows):
        names = ", ".join(sorted(replies, key=lambda name: (-replies[name], name))[:5])
        raise UserError(f"No rules were found for any scanned subreddit ({names}). Give --rules a file that has them.")
    for row in rows:
        row.drop_reason = drop_reason(row, job.settings.subreddits)
    return job.frame(rows, Subreddit)
