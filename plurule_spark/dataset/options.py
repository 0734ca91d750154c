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
