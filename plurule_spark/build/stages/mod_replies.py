"""`mod_replies`: the first pass over the dumps, which finds every reply to a comment by a human moderator."""

from typing import Any

from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.errors import UserError
from plurule_spark.settings import Settings
from plurule_spark.sources.dumps.scan import SCAN_REASONS, Scanner
from plurule_spark.sources.dumps.selections import ModeratorReplies
from plurule_spark.sources.dumps.wanted import selection_key
from plurule_spark.storage.job import Counts


def mod_replies(sources: Sources, scanner: Scanner, notes: dict[str, Any], settings: Settings) -> Counts:
    bot_names, subreddits, earlier = settings.candidates.bot_names, sources.subreddits, scanner.earlier_record
    team_notices = settings.candidates.team_notices
    # A scan without team notices has the key that it had in format 1, so its files are not read again.
    key = selection_key(bot_names, subreddits, "team notices") if team_notices else selection_key(bot_names, subreddits)
    counts = scanner.scan_for_replies(
        sources.dumps_for("mod_replies"),
        ModeratorReplies(bot_names, subreddits, team_notices),
        key,
        settings.scan,
        sources.absent("mod_replies"),
    )
    found = scanner.subreddits_found() if subreddits else set()
    if silent := sorted(set(subreddits) - found):
        # A misspelt name must not cost an earlier scan the subreddit that was meant.
        if not found or (earlier and not set(silent) <= set(earlier.fingerprint["--subreddits"])):
            raise UserError(f"The dumps hold no moderator's reply in {', '.join(silent)}. Check --subreddits.")
        notes.setdefault("remarks", []).append(f"no moderator's reply in: {', '.join(silent)}")
    if earlier and earlier.kept and not counts[None]:
        raise UserError("These dumps hold no reply to a comment by a human moderator. Check --dumps.")
    return counts


STAGE = Stage(
    table="mod_replies",
    function=mod_replies,
    settings=["candidates.bot_names", "candidates.team_notices", "scan.max_unreadable_share"],
    speed_settings=["scan.max_line_mb", "scan.group_mb"],
    needs=["sources", "scanner", "notes"],
    external_inputs=lambda _, sources: sources.describe_dumps("mod_replies") | {"--subreddits": sources.subreddits},
    reasons={
        "not_a_moderator": "The comment is not marked as a moderator's.",
        "not_a_reply": "The moderator answered the post, not a comment.",
        "author_gone": "The moderator's account is deleted.",
        "bot": "The account's name is a bot's (candidates.bot_names and candidates.team_notices).",
        "other_subreddit": "The subreddit is not among --subreddits.",
        **SCAN_REASONS,
    },
)
