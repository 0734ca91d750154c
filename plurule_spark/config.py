"""Loading the settings. They come from `conf/local.yaml`, then a settings file, then `--set`."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.settings import Settings

# Sections whose keys are chosen by the user.
OPEN_SECTIONS = ("models", "engine.vllm")
# Settings that --set never parses as YAML, which would read a phrase with a colon as a mapping.
TEXT_SETTINGS = (
    "eval.phrase",
    "eval.system",
    "eval.template",
    "judge.base",
    "match.query_prompt",
    "match.corrections",
    "images.folder",
    "cluster.overrides",
)
# Only the paper's method reads these.
THRESHOLD_SETTINGS = ("match.percentile", "match.ambiguous_percentile", "match.min_score", "match.ambiguous_score")


class UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class TextLoader(UniqueKeyLoader):
    """A YAML loader that reads every scalar as a string."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # so that a name such as No or 1984 stays text


def parse_yaml(text: str, origin: str, as_text: bool = False) -> Any:
    """Parse YAML, and name `origin` in any error. With `as_text`, every scalar stays a string."""
    try:
        return yaml.load(text, TextLoader if as_text else UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{origin}, line {line}: {error.problem}. Mend the YAML; indent with spaces.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{origin} is not valid YAML in UTF-8: {error}") from None


def bundled(name: str) -> str | None:
    """The text of `conf/NAME.yaml`, or None. The folder is inside the package in a wheel, beside it in a checkout."""
    for folder in (resources.files("plurule_spark") / "conf", Path(__file__).parent.parent / "conf"):
        if (folder / f"{name}.yaml").is_file():
            return (folder / f"{name}.yaml").read_text("utf-8")
    return None


def flatten(tree: Any, origin: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each setting in nested dictionaries."""
    if not isinstance(tree, dict | None):
        raise UserError(f"{origin} must hold settings as `key: value` lines.")
    for key, value in (tree or {}).items():
        path = f"{prefix}{key}"
        if isinstance(value, dict) and path not in OPEN_SECTIONS:
            yield from flatten(value, origin, f"{path}.")
        else:
            yield path, value


def assign(tree: dict[str, Any], key: str, value: Any, origin: str) -> None:
    """Set a dotted key in nested dictionaries. Refuse a key that is not a setting."""
    known = [path for path, _ in flatten(tree, origin)]
    section = next((name for name in OPEN_SECTIONS if f"{key}.".startswith(f"{name}.")), None)
    if value is None and (key == section or isinstance(tree.get(key), dict)):
        return  # a section whose lines are all commented out
    if key not in known and section is None:
        nearest = difflib.get_close_matches(key, known, 1, cutoff=0)[0]
        raise UserError(f"Unknown setting {key!r} in {origin}. Did you mean {nearest}?")
    *parents, last = key.split(".")
    if section == "models":
        # A model's name can hold dots.
        name = max((name for name in tree["models"] if key.startswith(f"models.{name}.")), key=len, default="")
        if name:
            parents = ["models", name, *key.removeprefix(f"models.{name}.").split(".")[:-1]]
    for parent in parents:
        tree = tree.setdefault(parent, {})
        if not isinstance(tree, dict):
            raise UserError(f"Setting {key} in {origin}: {parent} has no parts.")
    tree[last] = tree[last] | value if key == section and isinstance(value, dict) else value


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Parse the `key=value` of one `--set`."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UserError(f"--set takes key=value, not {assignment}.")
    key = key.strip()
    # An unset shell variable gives this, and it must not lift a cap or a filter.
    if not text.strip():
        raise UserError(f"--set {key}= has no value. Give one, or write {key}=null to unset it.")
    if key in TEXT_SETTINGS and text != "null":
        return key, text
    return key, parse_yaml(text, f"--set {key}")


class Change(NamedTuple):
    """A setting that the user gave, and the file or option that it came from."""

    key: str
    value: Any
    origin: str


def read_changes(conf: str | None, overrides: Sequence[str] | Mapping[str, Any]) -> list[Change]:
    """Read the settings that a file gives, followed by those of `--set`."""
    changes = []
    if conf:
        text = None if os.path.isfile(conf) or "/" in conf else bundled(conf.removesuffix(".yaml"))
        if text is None and not files.exists(conf):
            raise UserError(f"No settings file {conf}. Give a path, or one of: local, paper, demo.")
        text = text or files.read_text(conf)
        changes += [Change(key, value, conf) for key, value in flatten(parse_yaml(text, conf), conf)]
        changes += implied_method(changes)
        if dict(flatten(parse_yaml(text, conf, as_text=True) or {}, conf)).get("eval.max_cost") == "":
            raise UserError(f"eval.max_cost in {conf} has no value. Give an amount, or null for no cap.")
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(parse_assignment, overrides)
    assigned = [Change(key, value, "--set") for key, value in pairs]
    return changes + assigned + implied_method(assigned)


def implied_method(changes: Sequence[Change]) -> list[Change]:
    """A threshold or a percentile selects `match.method=paper`, unless the same file or command names a method."""
    thresholds = [change for change in changes if change.key in THRESHOLD_SETTINGS and change.value is not None]
    method = {key: value for key, value, _ in changes}.get("match.method")
    if thresholds and method is None:
        return [Change("match.method", "paper", thresholds[0].origin)]
    if thresholds and method == "cited":
        defaults = dict(flatten(yaml.safe_load(bundled("local") or ""), "the defaults"))
        for key, value, origin in thresholds:
            if value != defaults[key]:
                raise UserError(f"{key} in {origin} applies only to match.method=paper. Leave one of the two out.")
    return []


def apply_changes(changes: Sequence[Change], base: Settings | None = None) -> Settings:
    """Apply the changes to `base`, or to the defaults, and validate the result."""
    tree = msgspec.to_builtins(base) if base else yaml.safe_load(f"{bundled('local')}\n{bundled('models')}")
    for change in changes:
        assign(tree, *change)
    try:
        # Not strict, because YAML reads 1e-3 as text.
        settings = msgspec.convert(tree, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        key = path.rstrip("`")
        origin = next((change.origin for change in reversed(changes) if key.startswith(change.key)), "the settings")
        hint = " Write a date as 2023-03-01." if key in ("candidates.after", "candidates.before") else ""
        raise UserError(f"Setting {key} in {origin} is wrong: {problem}.{hint}") from None
    if settings.cluster.min_clusters > settings.cluster.max_clusters:
        raise UserError("Setting cluster.min_clusters must not be above cluster.max_clusters.")
    after, before = settings.candidates.after, settings.candidates.before
    if after and before and after >= before:
        raise UserError(f"No reply can be from candidates.after={after} on and before candidates.before={before}.")
    return settings


def load(conf: str | None = None, overrides: Sequence[str] | Mapping[str, Any] = ()) -> Settings:
    """Load the defaults, with a settings file and then the overrides applied."""
    return apply_changes(read_changes(conf, overrides))
