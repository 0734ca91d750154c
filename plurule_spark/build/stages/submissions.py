"""`submissions`: the post of each discussion that has a moderator's reply."""

from pyspark.sql import DataFrame

from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.settings import Settings
from plurule_spark.sources.dumps.scan import ID_SCAN_REASONS, Scanner
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.storage.job import Counts


def submissions(mod_replies: DataFrame, sources: Sources, scanner: Scanner, settings: Settings) -> Counts:
    discussions = mod_replies.select("submission_id").distinct().toArrow()[0]
    dumps, absent = sources.dumps_for("submissions"), sources.absent("submissions")
    return scanner.scan_for_ids(dumps, Wanted.of("id", discussions), settings.scan, absent)


STAGE = Stage(
    table="submissions",
    function=submissions,
    inputs=["mod_replies"],
    settings=["scan.max_unreadable_share"],
    speed_settings=["scan.max_line_mb", "scan.group_mb"],
    needs=["sources", "scanner"],
    external_inputs=lambda _, sources: sources.describe_dumps("submissions"),
    reasons=ID_SCAN_REASONS,
)
