"""The settings that a build remembers: those that shape its tables, and so never a secret."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from plurule_spark import config, files
from plurule_spark.config import Change, Settings
from plurule_spark.models.catalog import answer_arguments
from plurule_spark.progress import say

# These decide a model's answers. The other engine and openai settings decide only its speed.
MODEL_SETTINGS = (
    "engine.dtype",
    "engine.max_context",
    "engine.split_images",
    "openai.api",
    "openai.can_continue",
    "openai.image_detail",
)
PATH_SETTINGS = ("images.folder", "cluster.overrides")


def by_key(settings: Settings) -> dict[str, Any]:
    return dict(config.flatten(msgspec.to_builtins(settings), "the settings"))


def with_absolute_paths(settings: Settings) -> Settings:
    """So that a build from another folder means the same files."""
    values = by_key(settings)
    changes = [Change(key, files.absolute(values[key]), "the settings") for key in PATH_SETTINGS if values[key]]
    return config.apply_changes(changes, settings)


def to_remember(settings: Settings, declared: Collection[str]) -> dict[str, Any]:
    """`declared` has the keys and whole sections that the stages read."""
    values, wanted = by_key(settings), {*declared, *MODEL_SETTINGS}
    kept = {key: value for key, value in values.items() if key in wanted or key.partition(".")[0] in wanted}
    used = {settings.verify.model, settings.cluster.naming_model}
    kept["models"] = {name: entry for name, entry in values["models"].items() if name in used}
    kept["engine.vllm"] = answer_arguments(settings.engine.vllm)
    return kept


def take_over(settings: Settings, given: Collection[str], remembered: Mapping[str, Any]) -> Settings:
    """The settings, with the remembered value of each one that the user has not given now. Says which those are."""
    now, defaults, changes = by_key(settings), by_key(config.load()), []
    for key, value in remembered.items():
        if key in config.OPEN_SECTIONS:
            value = {
                name: entry
                for name, entry in value.items()
                if now[key].get(name) == defaults[key].get(name) != entry and f"{key}.{name}" not in given
            }
            if value:
                changes.append(Change(key, value, "the last build"))
        elif key not in given and now[key] == defaults[key] != value:
            changes.append(Change(key, value, "the last build"))
    if changes:
        listed = ", ".join(f"{key}={msgspec.json.encode(value).decode()}" for key, value, _ in changes)
        say(f"Settings taken over from the last build (--reset-settings drops them): {listed}")
    return config.apply_changes(changes, settings)
