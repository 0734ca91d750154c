"""The three scanned tables: `mod_replies`, then the `comments` and `submissions` of their discussions."""

import hashlib
from collections.abc import Collection, Sequence

from plurule_spark.dumps.find import Dump, Kind
from plurule_spark.dumps.read import ModeratorReplies, WantedIds
from plurule_spark.dumps.search import IdSearch, Keys
from plurule_spark.errors import UserError
from plurule_spark.job import Job
from plurule_spark.stages.scan import keys_in, scan
from plurule_spark.workspace import digest


def selection_key(*selection: object) -> str:
    return digest([1, *selection])  # the 1 is in every key that a ledger holds


def mod_replies(
    job: Job, dumps: Sequence[Dump], absent: Collection[int], subreddits: Sequence[str]
) -> dict[str | None, int]:
    bot_names = job.settings.candidates.bot_names
    selection = ModeratorReplies(bot_names, subreddits)
    counts = scan(job, "mod_replies", "comments", dumps, selection, selection_key(bot_names, subreddits), absent)
    earlier = job.workspace.manifest.stages.get("mod_replies")
    found = job.workspace.count_by("mod_replies", "subreddit", latest=True) if subreddits else {}
    if silent := sorted(set(subreddits) - found.keys()):
        # A misspelt name must not cost an earlier scan the subreddit that was meant.
        if not found or (earlier and not set(silent) <= set(earlier.fingerprint["--subreddits"])):
            raise UserError(f"The dumps hold no moderator's reply in {', '.join(silent)}. Check --subreddits.")
        job.notes["remarks"] = [f"no moderator's reply in: {', '.join(silent)}"]
    if earlier and earlier.kept and not counts[None]:
        raise UserError("These dumps hold no reply to a comment by a human moderator. Check --dumps.")
    return counts


def scan_for(
    job: Job, kind: Kind, dumps: Sequence[Dump], field: str, keys: Keys, absent: Collection[int] = ()
) -> dict[str | None, int]:
    wanted = selection_key(field, hashlib.sha256(keys.tobytes()).hexdigest())
    return scan(job, kind, kind, dumps, WantedIds(IdSearch(field, keys)), wanted, absent)


def discussions(job: Job, kind: Kind, dumps: Sequence[Dump], absent: Collection[int]) -> dict[str | None, int]:
    """Every discussion with a human moderator's reply, so that no later setting needs a dump again."""
    keys = keys_in(job.workspace, "mod_replies", "submission_id")
    job.notes["discussions"] = len(keys)
    return scan_for(job, kind, dumps if len(keys) else [], "link_id" if kind == "comments" else "id", keys, absent)
