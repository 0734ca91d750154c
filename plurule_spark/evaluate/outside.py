"""Choosing the method of `eval`: a model by its name, a file of answers, or the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Method
from plurule_spark.evaluate.methods.function import Function
from plurule_spark.evaluate.plan import parse_contexts
from plurule_spark.storage.job import Job


def choose_method(
    job: Job,
    model: str | Callable[..., Any] | None,
    answers: str | None,
    name: str | None,
    context: str | Sequence[str],
    split: str,
) -> tuple[str | Method, str | Sequence[str]]:
    """The method, and the levels of context to ask it. For a file, "all" means the levels that it has."""
    if answers and model is None:
        from plurule_spark.evaluate.methods.answers import AnswersFile

        method = AnswersFile(job.workspace, answers, split, name)
        if method.contexts and parse_contexts(context) == list(CONTEXTS):
            return method, method.contexts
        return method, context
    if answers or model is None:
        raise UserError("Give either --model or --answers.")
    if isinstance(model, str):
        return model, context
    if not name:
        raise UserError('Give a function\'s run a name, as in evaluate(function, name="mine").')
    return Function(model, name), context
