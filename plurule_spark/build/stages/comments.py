"""`comments`: every comment of the discussions that have a moderator's reply, so that no later setting needs a dump."""

from pyspark.sql import DataFrame

from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.settings import Settings
from plurule_spark.sources.dumps.scan import ID_SCAN_REASONS, Scanner
from plurule_spark.storage.job import Counts


def comments(mod_replies: DataFrame, sources: Sources, scanner: Scanner, settings: Settings) -> Counts:
    discussions = mod_replies.select("submission_id").toArrow()[0]
    dumps, absent = sources.dumps_for("comments"), sources.absent("comments")
    return scanner.scan_for_ids(dumps, "link_id", discussions, settings.scan, absent)


STAGE = Stage(
    table="comments",
    function=comments,
    inputs=["mod_replies"],
    settings=["scan.max_unreadable_share"],
    speed_settings=["scan.max_line_mb", "scan.group_mb"],
    needs=["sources", "scanner"],
    external_inputs=lambda _, sources: sources.describe_dumps("comments") | {"--subreddits": sources.subreddits},
    reasons=ID_SCAN_REASONS,
)
