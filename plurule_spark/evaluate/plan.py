"""Choosing a run's instances and levels of context, and giving the run its id."""

from collections.abc import Sequence

import msgspec

from plurule_spark import __version__
from plurule_spark.dataset.flaws import find_flaws
from plurule_spark.dataset.questions import CONTEXTS, AnswerKey
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Description, Method
from plurule_spark.evaluate.results import public_settings
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.progress import say
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SPLITS
from plurule_spark.schema.runs import Run
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace


class Candidate(msgspec.Struct, gc=False):
    """The columns of `instances` that decide whether one is asked."""

    mod_comment_id: str
    has_text: bool


def parse_contexts(given: str | Sequence[str]) -> list[str]:
    """The levels that --context names, in their order."""
    text = given if isinstance(given, str) else ",".join(given)
    names = {name.strip() for name in text.split(",")}
    if unknown := names - {"all", *CONTEXTS}:
        raise UserError(f"There is no context level {min(unknown)!r}. Give all, or some of {', '.join(CONTEXTS)}.")
    return [context for context in CONTEXTS if context in names or "all" in names]


def plan_run(
    workspace: Workspace, settings: Settings, method: Method, description: Description, split: str, limit: int | None
) -> tuple[Run, list[AnswerKey]]:
    """The run, with no level asked yet, and its instances."""
    versions = workspace.require("instances").notes["versions"]
    if split not in versions:
        present = ", ".join(name for name in SPLITS if name in versions) or "none"
        raise UserError(f"{workspace.uri} has no {split} instances. Its splits are: {present}. Choose with --split.")
    if workspace.is_outdated("instances") or workspace.manifest.stages["instances"].interrupted:
        say("These instances are from an earlier build than the tables before them; plurule build updates them.")
    whole_split = workspace.rows("instances", Candidate, split=split)
    excluded_flaws: list[str] = sorted(set(settings.eval.exclude))
    flaws = find_flaws(workspace) if excluded_flaws else {}
    flawed = {name for flaw in excluded_flaws for name in flaws[flaw]}
    included = [instance for instance in whole_split if instance.mod_comment_id not in flawed]
    chosen = usable = [instance for instance in included if instance.has_text or not method.needs_text]
    if not usable:
        cure = "Run plurule hydrate first, or use --model baseline." if included else "Shorten eval.exclude."
        raise UserError(f"No {split} instance can be put to {description.name}: all lack text or are excluded. {cure}")
    if limit is not None:
        chosen = sorted(usable, key=lambda instance: digest([settings.seed, instance.mod_comment_id]))[:limit]
    ids = sorted(instance.mod_comment_id for instance in chosen)
    covered = [versions[split], excluded_flaws, ids]
    used = {key: getattr(settings, key) for key in ("seed", "eval", "engine", "openai")}
    run = Run(
        run_id=digest([description.name, description.identity, covered])[:12],
        model=description.name,
        paper_name=description.paper_name,
        revisions=[],
        split=split,
        contexts=[],
        protocol=description.protocol,
        phrase=description.phrase,
        instances=len(chosen),
        split_instances=len(whole_split),
        lacking_text=len(included) - len(usable),
        excluded=len(whole_split) - len(included),
        excluded_flaws=excluded_flaws,
        limit=limit if len(chosen) < len(usable) else None,
        unanswered=0,
        is_complete=True,
        settings=public_settings(msgspec.to_builtins(used | {"models": description.models})),
        instances_version=versions[split],
        package_version=__version__,
        finished_utc=0,
        wording=description.wording,
        reader_version=READER_VERSION,
    )
    keys = workspace.stream("instances", AnswerKey, among=("mod_comment_id", ids), split=split)
    return run, sorted(keys, key=lambda key: key.mod_comment_id)
