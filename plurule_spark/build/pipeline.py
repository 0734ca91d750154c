"""The build, from top to bottom. Each stage makes the Delta table of its name, and has a file in `stages/`."""

from collections.abc import Collection, Sequence

from plurule_spark import files
from plurule_spark.build import remembered, runner
from plurule_spark.build.rollback import WouldEmptyError, undone_if_refused
from plurule_spark.build.sources import find_sources
from plurule_spark.build.stages import (
    candidates,
    clusters,
    comments,
    images,
    instances,
    matches,
    mod_replies,
    pairs,
    scores,
    submissions,
    subreddits,
    threads,
    verdicts,
)
from plurule_spark.errors import UserError
from plurule_spark.spark.session import check_has_graphframes
from plurule_spark.storage.job import Job
from plurule_spark.storage.ledger import SCANNED_TABLES
from plurule_spark.storage.manifest import Manifest

STAGES = (
    mod_replies.STAGE,  # the first pass over the dumps: replies by human moderators
    comments.STAGE,  # the second pass: every comment of their discussions
    submissions.STAGE,  # and the posts
    subreddits.STAGE,  # their communities' rules
    candidates.STAGE,  # the filters that need no model
    scores.STAGE,  # each reply's likeness to each rule
    matches.STAGE,  # the rule that a reply cites
    threads.STAGE,  # the comment trees
    pairs.STAGE,  # a compliant thread for each violating one
    images.STAGE,  # the posts' images
    verdicts.STAGE,  # a verifier checks each match
    clusters.STAGE,  # subreddits and rules by topic
    instances.STAGE,  # the benchmark, with its text, options and splits
)
TABLES = [stage.table for stage in STAGES]


def build(
    job: Job,
    dumps: Sequence[str] = (),
    rules: Sequence[str] = (),
    subreddits: Sequence[str] = (),
    until: str = "instances",
    force: Sequence[str] = (),
    dry_run: bool = False,
    given_settings: Collection[str] = (),
    reset_settings: bool = False,
) -> list[str]:
    """Bring the tables up to `until` up to date, and return those that were made.

    What is left out is taken over from the last build: the inputs, and the settings not among `given_settings`.
    """
    workspace = job.workspace
    if unknown := {until, *force} - set(TABLES):
        raise UserError(f"There is no table {min(unknown)}. The tables are {', '.join(TABLES)}.")
    if workspace.is_imported:
        raise UserError(f"{workspace.uri} holds an imported release, which a build would replace. Use another.")
    workspace.check_is_ours()
    stages = STAGES[: TABLES.index(until) + 1]
    tables = [stage.table for stage in stages]

    keep_absent = not dumps
    dumps, rules, subreddits = remembered.take_over_inputs(workspace.manifest, dumps, rules, subreddits)
    last = Manifest() if reset_settings else workspace.manifest
    job.settings = remembered.take_over_settings(job.settings, given_settings, last)
    sources = find_sources(workspace, dumps, rules, subreddits, tables, keep_absent)
    sources.check_absent_files(tables, force)
    sources.check_parquet(tables, job.settings.candidates.allow_unknown_edits)
    if dry_run:
        runner.print_plan(job, stages, sources, force)
        return []

    for stage in stages:
        stage.external_inputs(job.settings, sources)  # an unknown model or an absent folder is refused before any work
    if job.compute.is_provided and "threads" in tables:
        check_has_graphframes(job.compute.spark)
    with job.writing():
        had_instances = has_instances(workspace.manifest)
        with undone_if_refused(job, TABLES):
            remember(job, dumps, rules, subreddits)
            made = runner.run_stages(job, stages, sources, force)
            is_empty = "instances" in tables and not has_instances(workspace.manifest)
            if is_empty and had_instances:
                raise WouldEmptyError(f"{why_empty(workspace.manifest)} The earlier benchmark is kept.")
        for table in SCANNED_TABLES:
            job.delete_history(table)
    if is_empty:
        raise UserError(why_empty(workspace.manifest))
    return made


def remember(job: Job, dumps: Sequence[str], rules: Sequence[str], subreddits: Sequence[str]) -> None:
    """Store what this build was given, so that a bare `build` resumes or repeats it."""
    manifest = job.workspace.manifest
    manifest.dumps, manifest.rules = list(map(files.absolute, dumps)), list(map(files.absolute, rules))
    manifest.subreddits = list(subreddits)
    declared = [key for stage in STAGES for key in stage.settings]
    manifest.settings = remembered.to_remember(job.settings, [*declared, *matches.DESCRIBED_SETTINGS])
    job.workspace.save_manifest()


def has_instances(manifest: Manifest) -> bool:
    return "instances" in manifest.stages and manifest.stages["instances"].kept > 0


def why_empty(manifest: Manifest) -> str:
    """Name the first stage that dropped every moderator's reply, with its reasons and a cure."""
    records = {table: manifest.stages[table] for table in TABLES if table not in ("comments", "submissions", "threads")}
    table, record = next((table, record) for table, record in records.items() if record.dropped and not record.kept)
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in record.dropped.items())
    cure = "Add dumps, or change the settings behind those reasons; plurule show ID explains one reply."
    if "adult_unknown" in record.dropped:
        cure = 'Give "over18" in the rules, or set subreddits.allow_unknown_adult=true.'
    return f"No instance is left: {table} dropped every row ({reasons}). {cure}"
