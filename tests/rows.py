"""Rows with ordinary values, for tests that state only what matters to them."""

from msgspec.structs import replace

from plurule_spark.schema.build import Pair
from plurule_spark.schema.reddit import Comment, Submission, Subreddit
from plurule_spark.sources.rules import RuleEntry, numbered_rules


def comment(name, parent=None, post="p1", **fields):
    row = Comment(name, post, parent, "garden", "fern", f"text of {name}", 1000, 1, None, None, False, False, False)
    return replace(row, **fields)


def reply(name, parent, post="p1", **fields):
    return comment(name, parent, post, **{"author": "warden", "distinguished": "moderator"} | fields)


def submission(name="p1", **fields):
    row = Submission(name, "garden", "moss", "Title", "", None, 900, None, None, False, False, False, False, [])
    return replace(row, **fields)


def subreddit(name="garden", rules=("Be kind", "No advertising"), **fields):
    return replace(
        Subreddit(name, "Gardens", "Plants", "en", False, numbered_rules(list(map(RuleEntry, rules)))), **fields
    )


def pair(name, post="p1", **fields):
    threads = {"violating_thread_ids": [f"v{name}"], "compliant_thread_ids": [f"c{name}"], "common_ancestors": 0}
    return replace(Pair(name, "garden", post, f"text of {name}", 1, 0.9, **threads), **fields)
