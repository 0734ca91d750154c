"""Taking account names out of text that is shown to people."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from plurule_spark.dataset.groups import Grouping
from plurule_spark.schema.instance import OTHER, Instance

HIDDEN = "[user]"
CLUSTER_FIELDS = ("subreddit_cluster", "rule_cluster")
# Markdown escapes the underscores in a name, and may stress it.
MENTION = re.compile(r"(?<![a-z0-9])(?:(?:u|user)\\?/[*~`]*[\w\\-]+|(?:u\\?_|@)[\w\\-]{3,})", re.IGNORECASE)
# Latin letters only, since Chinese and Japanese put no space around a name.
WORD = re.compile(r"[0-9A-Za-zÀ-ɏ]+")
GAP_IN_NAME = re.compile(r"[\\_*~`^+ \xa0\u2010-\u2013-]+")
URL_ESCAPE = re.compile(r"%(?:25)*([2-7][0-9a-f])", re.IGNORECASE)
INVISIBLE = re.compile(r"[\xad\u200b-\u200d\u2060\ufeff]")


def profile_owner(subreddit: str) -> str | None:
    """The account whose profile this is, if any. Reddit keeps NAME's profile as the subreddit u_NAME."""
    return subreddit[2:] if subreddit.lower().startswith("u_") else None


def profiles_in(instances: Iterable[Grouping]) -> dict[str, str]:
    """The subreddit of each instance that is on a profile, by the instance's id."""
    return {row.mod_comment_id: row.subreddit for row in instances if profile_owner(row.subreddit)}


def profile_aliases(subreddits: Mapping[str, str]) -> dict[str, str]:
    """A new name for each profile among these instances' subreddits, which are given by the instance's id.

    It is named after its first instance. A hash of its name could be looked up.
    """
    first: dict[str, str] = {}
    return {
        subreddit: f"u_profile_{first.setdefault(subreddit.lower(), instance)}"
        for instance, subreddit in sorted(subreddits.items())
        if profile_owner(subreddit)
    }


def community_name(instance: Instance) -> str:
    return "a user's profile" if profile_owner(instance.subreddit) else f"r/{instance.subreddit}"


def accounts_of(instance: Instance) -> set[str]:
    """The accounts that wrote a part of the instance, and the owner of the profile that it is on."""
    records = [instance.submission, instance.mod_comment, *instance.violating_thread, *instance.compliant_thread]
    names = {record.author for record in records if record} | {profile_owner(instance.subreddit)}
    return {name for name in names if name and not name.startswith("[")}


def decoded(text: str) -> str:
    """Undo HTML entities and URL escapes, and remove invisible characters."""
    text = html.unescape(html.unescape(text))  # the dumps escape what the author had already escaped
    return INVISIBLE.sub("", URL_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))


def hider(accounts: Iterable[str]) -> Callable[[str], str]:
    """A function that replaces every mention, and these accounts' names, with [user].

    A name is matched by its letters and digits, so it is found with spaces, hyphens or Markdown in it too.
    """
    names = {"".join(WORD.findall(account)).lower() for account in accounts} - {""}
    names |= {f"{name}s" for name in names}  # a possessive without its apostrophe
    prefixes = {name[:length] for name in names for length in range(1, len(name) + 1)}

    def end_of_name(text: str, word: re.Match[str] | None) -> int | None:
        """Where the longest name ends that starts with this word."""
        spelt, end = "", None
        while word and (spelt := spelt + word[0].lower()) in prefixes:
            if spelt in names:
                end = word.end()
            gap = GAP_IN_NAME.match(text, word.end())
            word = WORD.match(text, gap.end()) if gap else None
        return end

    def hide(original: str) -> str:
        plain = decoded(original)
        text, parts, done = MENTION.sub(HIDDEN, plain), [], 0
        for word in WORD.finditer(text):
            if word.start() >= done and (end := end_of_name(text, word)):
                parts += [text[done : word.start()], HIDDEN]
                done = end
        text = "".join([*parts, text[done:]])
        return original if text == plain else text

    return hide


def anonymiser(instance: Instance) -> Callable[[str], str]:
    """A `hider` for the accounts of one instance."""
    return hider(accounts_of(instance))


def cluster_aliases(
    instances: Sequence[Instance], accounts: Callable[[Instance], Iterable[str]] = accounts_of
) -> dict[str, str]:
    """A new, distinct name for each cluster that is named after an account of its instances."""
    members: dict[str, set[str]] = defaultdict(set)
    for instance in instances:
        for field in CLUSTER_FIELDS:
            members[getattr(instance, field)].update(accounts(instance))
    owners = set(filter(None, (profile_owner(instance.subreddit) for instance in instances)))
    aliases: dict[str, str] = {}
    for name in sorted(members.keys() - {OTHER}):
        if (hidden := hider(members[name] | owners)(name)) != name:
            alias, number = hidden, 1
            while alias in members or alias in aliases.values():
                number += 1
                alias = f"{hidden} {number}"
            aliases[name] = alias
    return aliases
