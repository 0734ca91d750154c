"""The build, from top to bottom. Each stage writes the Delta table of its name."""

from collections.abc import Sequence
from typing import Any

from plurule_spark import files
from plurule_spark.clustering.names import read_overrides
from plurule_spark.config import Settings
from plurule_spark.dumps.find import NAMING, Dump, find_dumps, of_subreddits
from plurule_spark.errors import UserError
from plurule_spark.evaluate.run import refresh_metrics
from plurule_spark.job import Job
from plurule_spark.models.catalog import describe
from plurule_spark.models.weights import folder_revision
from plurule_spark.progress import say
from plurule_spark.reddit.rules import find_rule_files
from plurule_spark.runner import Stage, listing, run_stages
from plurule_spark.stages import dumps as scans
from plurule_spark.stages.candidates import candidates
from plurule_spark.stages.clusters import clusters
from plurule_spark.stages.images import images
from plurule_spark.stages.instances import instances
from plurule_spark.stages.matches import matches
from plurule_spark.stages.pairs import pairs
from plurule_spark.stages.scores import scores
from plurule_spark.stages.subreddits import subreddits
from plurule_spark.stages.threads import threads
from plurule_spark.stages.verdicts import verdicts
from plurule_spark.workspace import TABLES


def recipe(job: Job, dumps: Sequence[Dump], rules: Sequence[files.File], only: Sequence[str]) -> list[Stage]:
    """A stage's function names its input tables as parameters. The rest of its fingerprint is listed here."""
    comments, posts = ([dump for dump in dumps if dump.kind == kind] for kind in ("comments", "submissions"))
    settings, tolerance = job.settings, "scan.max_unreadable_share"
    folder = settings.images.folder if settings.images.enabled else None
    comment_files: dict[str, Any] = {"dumps": listing(dump.file for dump in comments), "--subreddits": only}
    return [
        Stage(
            "mod_replies",
            lambda job: scans.mod_replies(job, comments, only),
            ["candidates.bot_names", tolerance],
            comment_files,
        ),
        Stage(
            "comments",
            lambda job, mod_replies: scans.discussions(job, "comments", comments),
            [tolerance],
            comment_files,
        ),
        Stage(
            "submissions",
            lambda job, mod_replies: scans.discussions(job, "submissions", posts),
            [tolerance],
            {"dumps": listing(dump.file for dump in posts)},
        ),
        Stage("subreddits", lambda job, mod_replies: subreddits(job, rules), ["subreddits"], {"rules": listing(rules)}),
        Stage("candidates", candidates, ["candidates.before", "match.sample_size", "seed"]),
        Stage(
            "scores", scores, ["match.model", "match.query_prompt"], {"model": folder_revision(settings.match.model)}
        ),
        Stage(
            "matches",
            matches,
            ["match.percentile", "match.ambiguous_percentile", "match.min_score", "match.ambiguous_score"],
        ),
        Stage("threads", threads, ["threads"]),
        Stage("pairs", pairs),
        Stage(
            "images",
            images,
            [f"images.{key}" for key in ("enabled", "folder", "max_mb", "max_megapixels", "allow_private_addresses")],
            {"image files": listing(files.list_files([folder])) if folder else None},
        ),
        Stage(
            "verdicts",
            verdicts,
            ["verify"],
            {"model": settings.verify.enabled and describe(settings.verify.model, settings)},
        ),
        cluster_stage(settings),
        Stage("instances", instances, ["instances", "seed"]),
    ]


def cluster_stage(settings: Settings) -> Stage:
    outside = settings.cluster.enabled and {
        "naming model": describe(settings.cluster.naming_model, settings),
        "embedding model": folder_revision(settings.match.model),
        "overrides": read_overrides(settings.cluster.overrides),
    }
    return Stage("clusters", clusters, ["cluster", "match.model", "seed"], outside or {})


def find_inputs(dumps: Sequence[str], rules: Sequence[str], only: Sequence[str], until: str) -> tuple[Any, Any]:
    needed = TABLES[: TABLES.index(until) + 1]
    if not dumps:
        raise UserError("Give --dumps: the files or folders that hold the Reddit dumps.")
    if not rules and "subreddits" in needed:
        raise UserError("Give --rules: the files or folders that hold the subreddits' rules.")
    found, passed_over = find_dumps(dumps)
    rule_files = find_rule_files(rules) if rules else []
    if strays := sorted(set(passed_over) - set(rule_files)):
        say(f"Not read, because the name is not a dump's: {strays[0].uri} ({len(strays):,} such file(s)). {NAMING}")
    found = of_subreddits(found, only)
    for kind in ("comments", "submissions")[: 1 + ("submissions" in needed)]:
        if not any(dump.kind == kind for dump in found):
            among = f" for {', '.join(only)}" if only else ""
            raise UserError(f"No dump of {kind}{among} found in {', '.join(dumps)}. {NAMING}")
    return found, rule_files


def explain_emptiness(job: Job) -> UserError:
    stages = job.workspace.manifest.stages
    table = next(name for name in TABLES if name in stages and not stages[name].kept and stages[name].dropped
                 and name not in ("comments", "submissions", "threads"))  # fmt: skip
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in stages[table].dropped.items())
    cure = "Add dumps, or change the settings behind those reasons; plurule show ID explains one reply."
    if "adult_unknown" in stages[table].dropped:
        cure = 'Give "over18" in the rules, or set subreddits.allow_unknown_adult=true.'
    return UserError(f"No instance is left: {table} dropped every row ({reasons}). {cure}")


def build(
    job: Job,
    dumps: Sequence[str] = (),
    rules: Sequence[str] = (),
    only: Sequence[str] = (),
    until: str = "instances",
    force: Sequence[str] = (),
    dry_run: bool = False,
) -> None:
    if unknown := {until, *force} - set(TABLES):
        raise UserError(f"There is no table {min(unknown)}. The tables are {', '.join(TABLES)}.")
    if job.workspace.is_imported:
        raise UserError(f"{job.workspace.uri} holds an imported release, which a build would replace. Use another.")
    last = job.workspace.manifest
    dumps, rules, only = dumps or last.dumps, rules or last.rules, only or ([] if dumps else last.subreddits)
    stages = recipe(job, *find_inputs(dumps, rules, only, until), only)[: TABLES.index(until) + 1]
    if dry_run:
        run_stages(job, stages, force, dry_run=True)
        return
    job.needs_graphframes = any(stage.table == "threads" for stage in stages)
    with job.writing():
        job.workspace.manifest.dumps = list(map(files.absolute, dumps))
        job.workspace.manifest.rules = list(map(files.absolute, rules))
        job.workspace.manifest.subreddits = list(only)
        job.workspace.save_manifest()
        if "instances" in run_stages(job, stages, force):
            refresh_metrics(job)
    if until == "instances" and not job.workspace.manifest.stages[until].kept:
        raise explain_emptiness(job)
