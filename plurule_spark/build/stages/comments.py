"""`comments`: every comment of the discussions that have a moderator's reply, in one more pass over the dumps."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.settings import Settings
from plurule_spark.sources.dumps.scan import ID_SCAN_REASONS, Scanner
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.storage.job import Counts


def comments(mod_replies: DataFrame, sources: Sources, scanner: Scanner, settings: Settings) -> Counts:
    discussions = mod_replies.groupBy("submission_id").agg(F.min("created_utc").alias("first_reply")).toArrow()
    since = None
    if (days := settings.candidates.max_discussion_days) is not None:
        # A discussion that has a comment from before this time is too old for every one of its replies.
        since = discussions["first_reply"].to_numpy() - days * 86_400
    wanted = Wanted.of("link_id", discussions["submission_id"], since)
    dumps, absent = sources.dumps_for("comments"), sources.absent("comments")
    return scanner.scan_for_ids(dumps, wanted, settings.scan, absent)


STAGE = Stage(
    table="comments",
    function=comments,
    inputs=["mod_replies"],
    settings=["candidates.max_discussion_days", "scan.max_unreadable_share"],
    speed_settings=["scan.max_line_mb", "scan.group_mb"],
    needs=["sources", "scanner"],
    external_inputs=lambda _, sources: sources.describe_dumps("comments") | {"--subreddits": sources.subreddits},
    reasons=ID_SCAN_REASONS,
)
