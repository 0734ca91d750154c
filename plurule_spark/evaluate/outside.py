"""Choosing the method of `eval`: a model by its name, a file of answers, or the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Method
from plurule_spark.storage.job import Job


def choose_method(
    job: Job,
    model: str | Callable[..., Any] | None,
    answers: str | None,
    name: str | None,
    context: str | Sequence[str],
    split: str,
) -> tuple[str | Method, str | Sequence[str]]:
    """The method, and the levels of context to ask it."""
    if not isinstance(model, str):
        raise UserError("Give --model.")
    return model, context
