"""The build, from top to bottom. Each stage writes the Delta table of its name."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from plurule_spark import files, remembered
from plurule_spark.clustering import names
from plurule_spark.config import Settings
from plurule_spark.dumps.find import NAMING, Dump, find_dumps, of_subreddits
from plurule_spark.dumps.records import RECORD_VERSION
from plurule_spark.errors import UserError
from plurule_spark.evaluate.run import refresh_metrics
from plurule_spark.job import Job
from plurule_spark.manifest import SCANNED_TABLES, TABLES, digest
from plurule_spark.models.catalog import describe
from plurule_spark.models.embedder import query_prompt
from plurule_spark.models.weights import folder_revision
from plurule_spark.progress import say
from plurule_spark.reddit.rules import find_rule_files
from plurule_spark.rollback import undone_if_refused
from plurule_spark.runner import Stage, fingerprint, listing, run_stages
from plurule_spark.stages import dumps as scans
from plurule_spark.stages.candidates import candidates
from plurule_spark.stages.clusters import clusters
from plurule_spark.stages.images import images
from plurule_spark.stages.instances import instances
from plurule_spark.stages.matches import matches
from plurule_spark.stages.pairs import pairs
from plurule_spark.stages.scan import must_read_again
from plurule_spark.stages.scores import scores
from plurule_spark.stages.subreddits import subreddits
from plurule_spark.stages.threads import threads
from plurule_spark.stages.verdicts import question_version, verdicts
from plurule_spark.workspace import Workspace


class Inputs(NamedTuple):
    dumps: Sequence[Dump]
    absent: dict[str, set[int]]  # by table, the scanned files that are no longer there and keep their rows
    rules: Sequence[files.File]
    subreddits: Sequence[str]

    def dumps_for(self, table: str) -> list[Dump]:
        kind = "submissions" if table == "submissions" else "comments"
        return [dump for dump in self.dumps if dump.kind == kind]


def scanned_files(workspace: Workspace, inputs: Inputs, table: str) -> dict[str, Any]:
    """A scan's part of the fingerprint. A file's absence changes it only once the file has missed a scan."""
    ledger = workspace.ledger(table)
    sources = [dump.source for dump in inputs.dumps_for(table)]
    sources += [-source if ledger.files[source].is_incomplete else source for source in inputs.absent[table]]
    return {"dumps": digest(sorted(sources)), "record version": RECORD_VERSION}


def recipe(job: Job, inputs: Inputs) -> list[Stage]:
    """A stage's function names its input tables as parameters. The rest of its fingerprint is listed here."""
    settings, tolerance, rules, only = job.settings, "scan.max_unreadable_share", inputs.rules, inputs.subreddits
    folder = settings.images.folder if settings.images.enabled else None
    workspace, absent = job.workspace, inputs.absent
    return [
        Stage(
            "mod_replies",
            lambda job: scans.mod_replies(job, inputs.dumps_for("mod_replies"), absent["mod_replies"], only),
            ["candidates.bot_names", tolerance],
            lambda: scanned_files(workspace, inputs, "mod_replies") | {"--subreddits": only},
        ),
        Stage(
            "comments",
            lambda job, mod_replies: scans.discussions(
                job, "comments", inputs.dumps_for("comments"), absent["comments"]
            ),
            [tolerance],
            lambda: scanned_files(workspace, inputs, "comments") | {"--subreddits": only},
        ),
        Stage(
            "submissions",
            lambda job, mod_replies: scans.discussions(
                job, "submissions", inputs.dumps_for("submissions"), absent["submissions"]
            ),
            [tolerance],
            lambda: scanned_files(workspace, inputs, "submissions"),
        ),
        Stage(
            "subreddits",
            lambda job, mod_replies: subreddits(job, rules),
            ["subreddits"],
            lambda: {"rules": listing(rules)},
        ),
        Stage("candidates", candidates, ["candidates.before", "match.sample_size", "seed"]),
        Stage(
            "scores",
            scores,
            ["match.model", "match.query_prompt"],
            lambda: {"model": folder_revision(settings.match.model), "query prompt": query_prompt(settings.match)},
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
            lambda: {"image files": listing(files.list_files([folder])) if folder else None},
        ),
        Stage(
            "verdicts",
            verdicts,
            ["verify"],
            lambda: {
                "model": settings.verify.enabled and describe(settings.verify.model, settings),
                "question": question_version(),
            },
        ),
        cluster_stage(settings),
        Stage("instances", instances, ["instances", "seed"]),
    ]


def cluster_stage(settings: Settings) -> Stage:
    outside = settings.cluster.enabled and {
        "naming model": describe(settings.cluster.naming_model, settings),
        "embedding model": folder_revision(settings.match.model),
        "question": names.question_version(),
        "overrides": names.read_overrides(settings.cluster.overrides),
    }
    return Stage("clusters", clusters, ["cluster", "match.model", "seed"], lambda: outside or {})


def find_inputs(
    workspace: Workspace, dumps: Sequence[str], rules: Sequence[str], only: Sequence[str], until: str, keep_absent: bool
) -> Inputs:
    needed = TABLES[: TABLES.index(until) + 1]
    if not dumps:
        raise UserError("Give --dumps: the files or folders that hold the Reddit dumps.")
    if not rules and "subreddits" in needed:
        raise UserError("Give --rules: the files or folders that hold the subreddits' rules.")
    places = list(filter(files.exists, dumps)) if keep_absent else dumps
    found, passed_over = find_dumps(places, may_be_none=keep_absent)
    rule_files = find_rule_files(rules) if rules else []
    if strays := sorted(set(passed_over) - set(rule_files)):
        say(f"Not read, because the name is not a dump's: {strays[0].uri} ({len(strays):,} such file(s)). {NAMING}")
    present = {dump.file.uri for dump in found}
    absent = {
        table: {
            source for source, file in workspace.ledger(table).files.items() if keep_absent and file.uri not in present
        }
        for table in SCANNED_TABLES
    }
    if count := len(absent["mod_replies"] | absent["submissions"]):
        say(f"{count:,} scanned file(s) are absent, and keep their rows. To drop those, give --dumps.")
    inputs = Inputs(of_subreddits(found, only), absent, rule_files, only)
    if "comments" in needed and (unscanned := absent["mod_replies"] - absent["comments"]):
        raise must_read_again(workspace.ledger("mod_replies").files[min(unscanned)])
    for kind, table in (("comments", "mod_replies"), ("submissions", "submissions")):
        if table in needed and not inputs.dumps_for(table) and not absent[table]:
            among = f" for {', '.join(only)}" if only else ""
            raise UserError(f"No dump of {kind}{among} found in {', '.join(dumps)}. {NAMING}")
    return inputs


def only_adds_to_scan(job: Job, inputs: Inputs) -> bool:
    """Whether the scans will keep every row that they have, so that hours of them need not be undone."""
    workspace = job.workspace
    if workspace.ledger("mod_replies").selection_key != scans.selection_key(
        job.settings.candidates.bot_names, inputs.subreddits
    ):
        return False
    sources = {dump.source for dump in inputs.dumps}
    return all(workspace.ledger(table).files.keys() <= sources | inputs.absent[table] for table in SCANNED_TABLES)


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
    given_settings: Collection[str] = (),
    reset_settings: bool = False,
) -> None:
    workspace = job.workspace
    if unknown := {until, *force} - set(TABLES):
        raise UserError(f"There is no table {min(unknown)}. The tables are {', '.join(TABLES)}.")
    if workspace.is_imported:
        raise UserError(f"{workspace.uri} holds an imported release, which a build would replace. Use another.")
    workspace.check_is_ours()
    last, keep_absent = workspace.manifest, not dumps
    taken = {"--dumps": [] if dumps else last.dumps, "--rules": [] if rules else last.rules}
    taken["--subreddits"] = [] if dumps or only else last.subreddits
    if listed := "; ".join(f"{option} {shortened(values)}" for option, values in taken.items() if values):
        say(f"Taken over from the last build: {listed}")
    dumps, rules, only = dumps or taken["--dumps"], rules or taken["--rules"], only or taken["--subreddits"]
    job.settings = remembered.take_over(job.settings, given_settings, {} if reset_settings else last.settings)
    job.settings = remembered.with_absolute_paths(job.settings)
    inputs = find_inputs(workspace, dumps, rules, only, until, keep_absent)
    for table in set(force).intersection(SCANNED_TABLES):
        if inputs.absent[table]:
            raise must_read_again(workspace.ledger(table).files[min(inputs.absent[table])])
    every_stage = recipe(job, inputs)
    stages = every_stage[: TABLES.index(until) + 1]
    if dry_run:
        run_stages(job, stages, force, dry_run=True)
        return
    for stage in stages:
        fingerprint(job, stage)  # an unknown model or an absent folder is refused before any work
    job.needs_graphframes = any(stage.table == "threads" for stage in stages)
    with job.writing():
        had_instances = "instances" in workspace.manifest.stages and workspace.manifest.stages["instances"].kept > 0
        with undone_if_refused(job, keep=SCANNED_TABLES if only_adds_to_scan(job, inputs) else ()):
            manifest = workspace.manifest
            manifest.dumps, manifest.rules = list(map(files.absolute, dumps)), list(map(files.absolute, rules))
            manifest.subreddits = list(only)
            manifest.settings = remembered.to_remember(
                job.settings, [key for stage in every_stage for key in stage.settings]
            )
            workspace.save_manifest()
            made = run_stages(job, stages, force)
            is_empty = until == "instances" and not manifest.stages[until].kept
            if is_empty and had_instances:
                raise UserError(f"{explain_emptiness(job)} The earlier benchmark is kept.")
        if "instances" in made:
            refresh_metrics(job)
        for table in set(made).intersection(SCANNED_TABLES):
            workspace.delete_history(table)
    if is_empty:
        raise explain_emptiness(job)


def shortened(values: Sequence[str]) -> str:
    more = f" and {len(values) - 5:,} more" if len(values) > 5 else ""
    return ", ".join(values[:5]) + more
