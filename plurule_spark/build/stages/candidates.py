"""`candidates`: every human moderator reply, with the filters that need no model applied first."""

import calendar
import datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from plurule_spark.build.checks import COMMENT_REASONS, comment_checks, first_failure
from plurule_spark.build.stage import Stage
from plurule_spark.build.stages.subreddits import STAGE as SUBREDDITS
from plurule_spark.build.tasks.cleaning import clean_texts, make_templates
from plurule_spark.schema.build import Candidate
from plurule_spark.settings import Settings
from plurule_spark.sources.reddit.text import TEAM_SUFFIX
from plurule_spark.spark.compute import Compute, spark_schema


def submission_checks(post: Column) -> dict[str, Column]:
    return {
        "submission_missing": post.id.isNull(),
        "submission_gone": post.is_gone,
        "submission_adult": post.over_18,
        "submission_crosspost": post.is_crosspost,
        "submission_video": post.is_video,
        "submission_by_staff": post.distinguished.isin("moderator", "admin"),
    }


def date_checks(after: datetime.date | None, before: datetime.date | None) -> dict[str, Column]:
    checks = {}
    if after:
        checks["before_start"] = F.col("created_utc") < calendar.timegm(after.timetuple())
    if before:
        checks["after_cut_off"] = F.col("created_utc") >= calendar.timegm(before.timetuple())
    return checks


def age_checks(post: Column, max_days: int | None) -> dict[str, Column]:
    if max_days is None:
        return {}
    return {"discussion_too_old": F.col("created_utc") - post.created_utc > max_days * 86_400}


def is_by_team() -> Column:
    return F.col("author").rlike(f"(?i){TEAM_SUFFIX}$")  # Spark's `lower` takes two seconds to set up


def is_notice_without_removal(target: Column) -> Column:
    """Whether a team account answered a comment that stood when it was fetched again. Removals get overturned."""
    return is_by_team() & target.has_meta & ~target.takedown.eqNullSafe("removed")


def threshold_sample(replies: DataFrame, size: int, seed: int) -> DataFrame:
    """Ids of up to `size` replies, each as likely to be drawn as any other.

    The sample is stratified by text, so that each stock notice gets its true share. In a plain random
    sample, luck with the most common notices would move the percentiles.
    """
    notices = replies.select("id", F.xxhash64(F.lit(seed), "subreddit", "body").alias("notice"))
    copies = Window.partitionBy("notice")
    offset = F.pmod("notice", F.lit(2**32)) / 2**32
    turn = (F.row_number().over(copies.orderBy("id")) - offset) / F.count("*").over(copies)
    size = min(size, replies.count())  # Spark sets memory aside for the whole limit
    return notices.select("id", turn.alias("turn")).orderBy("turn", "id").limit(size).select("id")


def candidates(
    mod_replies: DataFrame,
    comments: DataFrame,
    submissions: DataFrame,
    subreddits: DataFrame,
    compute: Compute,
    settings: Settings,
) -> DataFrame:
    replies = mod_replies.join(subreddits.select("subreddit", F.col("drop_reason").alias("unusable")), "subreddit")
    is_withdrawn = F.col("takedown").eqNullSafe("withdrawn")
    is_usable = F.col("unusable").isNull() & ~is_withdrawn
    marks = ["is_gone", "has_media", "distinguished", "is_edited", "edits_unknown", "has_meta", "takedown"]
    answered = compute.narrow(comments, mod_replies.select(F.col("parent_id").alias("id")))
    targets = answered.select(
        "submission_id",
        F.col("id").alias("parent_id"),
        F.struct("id", "author", "body", *marks).alias("target"),
    )
    posts = submissions.select(
        F.col("id").alias("submission_id"),
        F.struct("id", "is_gone", "over_18", "is_crosspost", "is_video", "distinguished", "title", "created_utc").alias(
            "post"
        ),
    )
    checks = {
        "reply_withdrawn": is_withdrawn,
        **date_checks(settings.candidates.after, settings.candidates.before),
        **age_checks(F.col("post"), settings.candidates.max_discussion_days),
        **comment_checks(F.col("target"), "comment"),
        "comment_not_removed": is_notice_without_removal(F.col("target")) & F.lit(settings.candidates.team_notices),
        "comment_edited": F.col("target.is_edited"),
        "comment_edits_unknown": F.col("target.edits_unknown") & F.lit(not settings.candidates.allow_unknown_edits),
        **submission_checks(F.col("post")),
    }
    reason = F.coalesce(F.concat(F.lit("subreddit_"), "unusable"), first_failure(checks))
    joined = replies.join(targets, ["submission_id", "parent_id"], "left").join(posts, "submission_id", "left")
    columns = {
        "mod_comment_id": F.col("id"),
        "subreddit": F.col("subreddit"),
        "submission_id": F.col("submission_id"),
        "comment_id": F.col("parent_id"),
        "created_utc": F.col("created_utc"),
        "text": F.when(is_usable, F.col("body")),
        "in_sample": F.lit(False),
        "numbers": F.lit(None).cast("array<string>"),
        "is_removal": is_by_team() | F.col("target.takedown").eqNullSafe("removed"),
        "drop_reason": reason,
    }
    if settings.match.method == "cited":
        offence = F.concat_ws("\n", "target.body", "post.title")  # a notice may quote the title too
        columns |= {"offence": offence, "names": F.array_compact(F.array("target.author", "author"))}
        prepare = make_templates
    else:
        sample = threshold_sample(replies.where(is_usable), settings.match.sample_size, settings.seed)
        joined = joined.join(sample.withColumn("drawn", F.lit(True)), "id", "left")
        in_sample = F.col("drawn").isNotNull()
        columns |= {"text": F.when(in_sample | reason.isNull(), F.col("body")), "in_sample": in_sample}
        prepare = clean_texts
    marked = joined.select(*(column.alias(name) for name, column in columns.items()))
    return marked.mapInArrow(prepare, spark_schema(Candidate))


STAGE = Stage(
    table="candidates",
    function=candidates,
    inputs=["mod_replies", "comments", "submissions", "subreddits"],
    settings=[
        "candidates.after",
        "candidates.before",
        "candidates.max_discussion_days",
        "candidates.team_notices",
        "candidates.allow_unknown_edits",
        "match.method",
        "match.sample_size",
        "seed",
    ],
    needs=["compute"],
    reasons={
        **{f"subreddit_{reason}": meaning for reason, meaning in SUBREDDITS.reasons.items()},
        "reply_withdrawn": "The moderator or Reddit later deleted the reply.",
        "before_start": "The reply was made before candidates.after.",
        "after_cut_off": "The reply was made on or after candidates.before.",
        "discussion_too_old": "The reply came more than candidates.max_discussion_days after the post.",
        **COMMENT_REASONS,
        "comment_not_removed": "A team account answered a comment that the dump shows as not removed after all.",
        "comment_edited": "The comment was edited, so it may no longer say what the moderator saw.",
        "comment_edits_unknown": "The comment's dump cannot show an edit (candidates.allow_unknown_edits).",
        "submission_missing": "The submission is not in the dumps.",
        "submission_gone": "The submission's title, text or author is removed or deleted.",
        "submission_adult": "The submission is marked adult.",
        "submission_crosspost": "The submission is a crosspost.",
        "submission_video": "The submission is a video hosted by Reddit.",
        "submission_by_staff": "The submission is marked as a moderator's or an admin's.",
    },
)
