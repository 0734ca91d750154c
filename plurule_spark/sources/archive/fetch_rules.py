"""`fetch-rules` from the archive, saved as the `NAME/about.json` and `NAME/rules.json` that `--rules` reads."""

import json
import time
from collections.abc import Sequence
from contextlib import closing

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say
from plurule_spark.settings import ArchiveSettings
from plurule_spark.sources.archive.client import Archive, Record
from plurule_spark.sources.dumps.records import UNREADABLE, Parser
from plurule_spark.sources.reddit.api import FROM_ARCHIVE, saved_rules
from plurule_spark.sources.reddit.text import check_subreddit_names
from plurule_spark.sources.rules import Entry

NAMES_PER_REQUEST = 250  # the API takes 1,000, but servers refuse an address of over 8 kB


def save(uri: str, record: Record) -> None:
    files.write_bytes(uri, json.dumps(record).encode())


def checked(archive: Archive, line: Record) -> Entry:
    """The line as a build will read it. One that a build would refuse is not saved."""
    try:
        return Parser(Entry)(json.dumps(line).encode())
    except UNREADABLE as error:
        raise archive.unexpected(f"rules that cannot be read ({str(error)[:100]})") from None


def save_rules(archive: Archive, names: Sequence[str], folder: str) -> None:
    """Save the latest rules that the archive has of each subreddit. One that it lacks gets no file."""
    for batch, lines in archive.in_batches("/api/subreddits/rules", "subreddits", names, NAMES_PER_REQUEST):
        for line in lines:
            entry = checked(archive, line)
            if str(entry.subreddit).lower() not in batch or entry.rules is None:
                raise archive.unexpected("something other than these subreddits' rules")
        for line in sorted(lines, key=lambda line: float(line.get("retrieved_on") or 0)):
            save(f"{folder}/{line['subreddit'].lower()}/rules.json", line | FROM_ARCHIVE)


def save_details(archive: Archive, name: str, folder: str) -> None:
    """Save a subreddit's title, description, language and adult flag, if the archive has them."""
    for _, lines in archive.in_batches("/api/subreddits/search", "subreddit", [name], largest=1):
        for line in lines:
            if checked(archive, line).display_name is None:
                raise archive.unexpected("something other than a subreddit's details")
            if line["display_name"].lower() == name:
                save(f"{folder}/{name}/about.json", line)


def age_sentence(saved: Sequence[Record]) -> str:
    """When these rules were taken from Reddit."""
    times = [float(record["retrieved_on"]) for record in saved if record.get("retrieved_on")]
    if not times:
        return "The archive does not say when it took these rules from Reddit."
    first, last = (time.strftime("%Y-%m-%d", time.gmtime(second)) for second in (min(times), max(times)))
    when = f"on {first}" if first == last else f"between {first} and {last}"
    days = (time.time() - min(times)) // 86_400
    return f"These rules were taken from Reddit {when}, so they are up to {days:,.0f} days old and may have changed."


def fetch_rules(settings: ArchiveSettings, names: Sequence[str], folder: str) -> None:
    """Fetch the rules and details that the folder lacks, and say how old they are."""
    check_subreddit_names(names)

    def has_rules(name: str) -> bool:
        return "rules" in (saved_rules(folder, name) or {})

    def needs_rules(name: str) -> bool:
        saved = saved_rules(folder, name)
        return saved is None or ("reason" in saved and "rules" not in saved)  # Reddit refused

    with closing(Archive(settings)) as archive:
        save_rules(archive, list(filter(needs_rules, names)), folder)
        found = list(filter(has_rules, names))
        todo = [name for name in found if not files.exists(f"{folder}/{name}/about.json")]
        with bar("details", len(todo), " subreddits") as progress:
            for name in todo:
                save_details(archive, name, folder)
                progress.update()
    lacking = sorted(set(names) - set(found))
    if not found:
        raise UserError(f"The archive has no rules of r/{lacking[0]} or any other that was asked for. Check the names.")
    say(f"{folder}: the rules of {len(found):,} of {len(names):,} subreddit(s).")
    say(age_sentence([saved_rules(folder, name) or {} for name in found]))
    if lacking:
        say(f"No rules for {len(lacking):,}, such as r/{lacking[0]}. You can write those into a rules file yourself.")
    if unflagged := [name for name in found if not has_adult_flag(f"{folder}/{name}/about.json")]:
        say(
            f"The archive does not know whether {len(unflagged):,} are adult, such as r/{unflagged[0]}. "
            "A build drops those unless you set subreddits.allow_unknown_adult=true."
        )


def has_adult_flag(uri: str) -> bool:
    about = json.loads(files.read_bytes(uri)) if files.exists(uri) else {}
    return about.get("data", about).get("over18") is not None
