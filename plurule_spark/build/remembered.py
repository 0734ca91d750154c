"""What a build takes over from the last one: its inputs, and the settings that shape its tables."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import msgspec

from plurule_spark import config, files
from plurule_spark.config import Change
from plurule_spark.errors import UserError
from plurule_spark.models.catalog import answer_arguments, describe
from plurule_spark.progress import say
from plurule_spark.settings import PAPER_METHOD_VERIFIER, Settings
from plurule_spark.storage.manifest import Manifest

# These decide a model's answers. The other engine and openai settings decide only its speed.
# With each are the values that a format-1 workspace is likely to have been built with.
MODEL_SETTINGS: dict[str, list[Any]] = {
    "engine.dtype": ["auto", "float32", "bfloat16"],
    "engine.max_context": [None, *(2**power for power in range(10, 19))],
    "engine.split_images": [True, False],
    "openai.api": ["auto", "responses", "chat"],
    "openai.can_continue": [False, True],
    "openai.image_detail": ["low", "high", "auto"],
}
PATH_SETTINGS = ("images.folder", "cluster.overrides", "match.corrections")


def by_key(settings: Settings) -> dict[str, Any]:
    return dict(config.flatten(msgspec.to_builtins(settings), "the settings"))


def with_absolute_paths(settings: Settings) -> Settings:
    """The settings with absolute paths, so that a build from another folder means the same files."""
    values = by_key(settings)
    changes = [Change(key, files.absolute(values[key]), "the settings") for key in PATH_SETTINGS if values[key]]
    return config.apply_changes(changes, settings)


def to_remember(settings: Settings, declared: Collection[str]) -> dict[str, Any]:
    """The settings that shape the tables, and no secret. `declared` has the keys and sections that stages read."""
    values, wanted = by_key(settings), {*declared, *MODEL_SETTINGS}
    kept = {key: value for key, value in values.items() if key in wanted or key.partition(".")[0] in wanted}
    used = {settings.verify.model, settings.cluster.naming_model}
    kept["models"] = {name: entry for name, entry in values["models"].items() if name in used}
    kept["engine.vllm"] = answer_arguments(settings.engine.vllm)
    return kept


def take_over_settings(settings: Settings, given: Collection[str], last: Manifest) -> Settings:
    """The settings, with the remembered value of each one that the user has not given now. Says which those are."""
    now, defaults, changes = by_key(settings), by_key(config.load()), []
    for key, value in last.settings.items():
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
    if last.settings and "engine.dtype" not in last.settings:
        changes += recover_model_settings(config.apply_changes(changes, settings), given, last)
    if changes:
        listed = ", ".join(f"{key}={msgspec.json.encode(value).decode()}" for key, value, _ in changes)
        say(f"Settings taken over from the last build (--reset-settings drops them): {listed}")
    return with_absolute_paths(config.apply_changes(changes, settings))


def recover_model_settings(settings: Settings, given: Collection[str], last: Manifest) -> list[Change]:
    """The values that give the models' keys in a format-1 manifest, which holds those settings only as a digest."""
    keys = {}
    for table, setting, part in (
        ("verdicts", "verify.model", "model"),
        ("clusters", "cluster.naming_model", "naming model"),
    ):
        if table in last.stages and last.stages[table].fingerprint.get(part):
            fingerprint = last.stages[table].fingerprint
            keys[fingerprint[setting] or PAPER_METHOD_VERIFIER] = fingerprint[part]
    now = by_key(settings)
    choices = [[now[key]] if key in given else [now[key], *values] for key, values in MODEL_SETTINGS.items()]
    for values in product(*map(dict.fromkeys, choices)):
        pairs = zip(MODEL_SETTINGS, values, strict=True)
        changes = [Change(key, value, "the last build") for key, value in pairs if value != now[key]]
        trial = config.apply_changes(changes, settings)
        if all(describe(name, trial) == key for name, key in keys.items()):
            return changes
    raise UserError(
        f"The last build's settings for {' and '.join(keys)} are not known, and other ones would ask them again. Give "
        "its --conf, --set and OPENAI_BASE_URL once more, or give the settings that you want with --reset-settings."
    )


def take_over_inputs(
    last: Manifest, dumps: Sequence[str], rules: Sequence[str], subreddits: Sequence[str]
) -> tuple[Sequence[str], Sequence[str], Sequence[str]]:
    """The dumps, rules and subreddits, with those of the last build where they are left out. Says which those are."""
    taken = {}
    if not dumps and not subreddits:
        subreddits = taken["--subreddits"] = last.subreddits
    if not dumps:
        dumps = taken["--dumps"] = last.dumps
    if not rules:
        rules = taken["--rules"] = last.rules
    if listed := "; ".join(f"{option} {shortened(values)}" for option, values in taken.items() if values):
        say(f"Taken over from the last build: {listed}")
    return dumps, rules, subreddits


def shortened(values: Sequence[str]) -> str:
    more = f" and {len(values) - 5:,} more" if len(values) > 5 else ""
    return ", ".join(values[:5]) + more
