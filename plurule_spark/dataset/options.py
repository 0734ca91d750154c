"""The answer options of a question."""

import hashlib
import random

from plurule_spark.schema.instance import NO_RULE, Side


def shuffled_options(rule_names: list[str], mod_comment_id: str, side: Side) -> list[str]:
    """The rule names and "No rules broken", shuffled as the release has them for this reply and side."""
    options = [*filter(None, rule_names), NO_RULE]
    seed = int(mod_comment_id, 36) + int.from_bytes(hashlib.sha256(f"{mod_comment_id}_{side}".encode()).digest())
    random.Random(seed).shuffle(options)
    return options


def is_answerable(rule_name: str, rule_names: list[str]) -> bool:
    """Whether just one option is right on each side. A rule with no name is no option, and a repeated one is two."""
    return bool(rule_name) and rule_names.count(rule_name) == 1 and NO_RULE not in rule_names
