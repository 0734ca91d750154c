"""Taking account names out of text that is shown to people."""

import re
from collections.abc import Callable

from plurule_spark.instance import Instance

MENTION = re.compile(r"(?<![a-z0-9])(?:u|user)\\?/[\w\\-]+", re.IGNORECASE)
# Markdown escapes the underscores in a name.
WORD = re.compile(r"[\w\\-]+")
HIDDEN = "[user]"


def community_name(instance: Instance) -> str:
    return "a user's profile" if instance.subreddit.startswith("u_") else f"r/{instance.subreddit}"


def anonymiser(instance: Instance) -> Callable[[str], str]:
    """Hides any u/name, and the bare name of anyone who wrote a part of this instance."""
    records = [instance.submission, instance.mod_comment, *instance.violating_thread, *instance.compliant_thread]
    names = {record.author.lower() for record in records if record}

    def hide(word: re.Match[str]) -> str:
        return HIDDEN if word[0].replace("\\", "").lower() in names else word[0]

    return lambda text: WORD.sub(hide, MENTION.sub(HIDDEN, text))
