"""The three scanned tables: `mod_replies`, then the `comments` and `submissions` of their discussions."""

import hashlib
from collections.abc import Sequence

from plurule_spark.dumps.find import Dump, Kind
from plurule_spark.dumps.read import ModeratorReplies, WantedIds
from plurule_spark.dumps.search import IdSearch, Keys
from plurule_spark.job import Job
from plurule_spark.stages.scan import keys_in, scan
from plurule_spark.workspace import digest

# Raise this when a record's fields or their meaning change, so that every dump is read again.
RECORD_VERSION = 1


def purpose(*selection: object) -> str:
    return digest([RECORD_VERSION, *selection])


def mod_replies(job: Job, dumps: Sequence[Dump], subreddits: Sequence[str]) -> dict[str | None, int]:
    bot_names = job.settings.candidates.bot_names
    selection = ModeratorReplies(bot_names, subreddits)
    counts = scan(job, "mod_replies", "comments", dumps, selection, purpose(bot_names, subreddits))
    if subreddits and (
        silent := set(subreddits) - job.workspace.count_by("mod_replies", "subreddit", latest=True).keys()
    ):
        job.notes["remarks"] = [f"no moderator's reply in: {', '.join(sorted(silent))}"]
    return counts


def scan_for(
    job: Job, kind: Kind, dumps: Sequence[Dump], field: str, keys: Keys, keep_absent: bool = False
) -> dict[str | None, int]:
    wanted = purpose(field, hashlib.sha256(keys.tobytes()).hexdigest())
    return scan(job, kind, kind, dumps, WantedIds(IdSearch(field, keys)), wanted, keep_absent)


def discussions(job: Job, kind: Kind, dumps: Sequence[Dump]) -> dict[str | None, int]:
    """Every discussion with a human moderator's reply, so that no later setting needs a dump again."""
    keys = keys_in(job.workspace, "mod_replies", "submission_id")
    job.notes["discussions"] = len(keys)
    return scan_for(job, kind, dumps if len(keys) else [], "link_id" if kind == "comments" else "id", keys)
