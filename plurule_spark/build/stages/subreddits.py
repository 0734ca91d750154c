"""`subreddits`: the communities whose moderators replied, with their rules."""

from pyspark.sql import DataFrame

from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage, listing_digest
from plurule_spark.errors import UserError
from plurule_spark.progress import bar
from plurule_spark.schema.reddit import Subreddit
from plurule_spark.settings import Settings, Subreddits
from plurule_spark.sources.rules import read_rules
from plurule_spark.spark.compute import Compute


def subreddits(mod_replies: DataFrame, sources: Sources, compute: Compute, settings: Settings) -> DataFrame:
    replies = {row["subreddit"]: row["count"] for row in mod_replies.groupBy("subreddit").count().collect()}
    if not replies:
        raise UserError("The dumps hold no reply to a comment by a human moderator. Add dumps, or check --subreddits.")
    with bar("rules", sum(file.size for file in sources.rules), "B") as progress:
        rows = read_rules(sources.rules, replies, progress.update)
    if not any(row.rules for row in rows):
        names = ", ".join(sorted(replies, key=lambda name: (-replies[name], name))[:5])
        raise UserError(f"No rules were found for any scanned subreddit ({names}). Give --rules a file that has them.")
    for row in rows:
        row.drop_reason = drop_reason(row, settings.subreddits)
    return compute.frame(rows, Subreddit)


def drop_reason(subreddit: Subreddit, settings: Subreddits) -> str | None:
    if subreddit.rules is None:
        # A saved refusal says why Reddit gave no rules.
        return subreddit.drop_reason if subreddit.drop_reason in STAGE.reasons else "no_rules"
    if subreddit.over18:
        return "adult"
    if len(subreddit.rules) < settings.min_rules:
        return "too_few_rules"
    if subreddit.over18 is None and not settings.allow_unknown_adult:
        return "adult_unknown"
    return None


STAGE = Stage(
    table="subreddits",
    function=subreddits,
    inputs=["mod_replies"],
    settings=["subreddits"],
    needs=["sources", "compute"],
    external_inputs=lambda _, sources: {"rules": listing_digest(sources.rules)},
    reasons={
        "no_rules": "No rules were found for the subreddit.",
        "adult": "The subreddit is marked adult.",
        "adult_unknown": "It is not known whether the subreddit is adult (subreddits.allow_unknown_adult).",
        "too_few_rules": "The subreddit has too few rules (subreddits.min_rules).",
        **{
            refusal: f"Reddit did not give the subreddit's rules: {refusal}."
            for refusal in ("private", "banned", "quarantined", "gated", "not_found", "failed_for_now")
        },
    },
)
