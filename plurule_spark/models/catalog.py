"""From a model's name to its `Model`."""

import difflib

from plurule_spark.errors import UserError
from plurule_spark.models.backends import BACKENDS
from plurule_spark.models.backends.base import Model
from plurule_spark.models.backends.vllm.arguments import answer_arguments
from plurule_spark.settings import NamedModel, Settings

__all__ = ["Model", "answer_arguments", "describe", "look_up", "resolve"]


def look_up(name: str, settings: Settings) -> Model:
    """Find a model by `PREFIX/ID` or by its name under `models`, with no network and no heavy import.

    The result lacks what `resolve` adds, such as its revision on the hub.
    """
    entry = settings.models.get(name, NamedModel(name))
    prefix, _, model_id = entry.id.partition("/")
    if prefix not in BACKENDS or not model_id:
        nearest = difflib.get_close_matches(name, [*settings.models, "baseline"], 1)
        hint = f" Did you mean {nearest[0]}?" if nearest else ""
        forms = ", ".join(f"{known}/ID" for known in BACKENDS)
        raise UserError(f"Unknown model {entry.id}.{hint} Give {forms}, or one of: {', '.join(settings.models)}.")
    return BACKENDS[prefix](name, entry, settings)


def describe(name: str, settings: Settings) -> str:
    """The model's key without its revision on the hub, for a stage's fingerprint."""
    return look_up(name, settings).key


def resolve(name: str, settings: Settings) -> Model:
    """Find a model and complete its description, so that it is ready to be asked."""
    model = look_up(name, settings)
    model.resolve()
    return model
