"""Errors that the user can fix, each with a one-line message."""

import re
from collections.abc import Iterable
from importlib.util import find_spec

# The libraries that these extras of pyproject.toml add, by the names that they are imported as.
EXTRAS = {
    "local": ("pyspark",),
    "models": ("torch", "transformers", "sentence_transformers", "numba", "hdbscan"),
}
EXECUTORS_DYING = (
    "Executors keep dying before their first task, as they do on a full disk. Free some space under the "
    "workers' work and temporary folders, then repeat the command: finished work is kept."
)


class UserError(Exception):
    """The message names the file or setting, and the cure."""

    def __init__(self, message: str) -> None:
        # One line, so that it can be found again in the trace that Spark wraps around it.
        super().__init__(" ".join(message.split()))


class UnansweredError(UserError):
    """Some requests failed and can be tried again later. Other requests may still succeed."""


def plain_cause(error: BaseException) -> str | None:
    """The short cause of an error, which may have come through a Spark task. None for a bug."""
    if isinstance(error, UserError):
        return str(error)
    text = str(error)
    if found := re.search(r"plurule_spark\.errors\.(?:User|Unanswered)Error: (.+)", text):
        return found[1]
    if found := re.search(re.escape(EXECUTORS_DYING) + ".*?(?= SQLSTATE|$)", text, re.M):
        return found[0]
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return (
            "The disk is full. Free some space under the workspace and Spark's temporary folder, "
            "then repeat the command: finished work is kept."
        )
    if "java.lang.OutOfMemoryError" in text:
        return "Spark ran out of memory. Raise spark.memory (on a cluster, the executors' memory) and repeat."
    if isinstance(error, OSError):
        return text
    return None


def missing_extra(what: str, extra: str) -> UserError:
    """The error for a library that comes with an optional extra, with the command that installs it."""
    return UserError(f"{what} is not installed. In the checkout of plurule-spark, run: pip install '.[{extra}]'")


def require_extra(extra: str) -> None:
    """Raise `missing_extra` unless the extra's libraries are installed. It imports none of them, so it is quick."""
    require(EXTRAS[extra], extra)


def require(libraries: Iterable[str], extra: str) -> None:
    """The same for only these libraries of the extra."""
    for library in libraries:
        if find_spec(library) is None:
            raise missing_extra(library, extra)
