"""`hydrate`: the text and images of an imported release, from the dumps that can hold them."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from plurule_spark.dataset.counts import dataset_text
from plurule_spark.dataset.images import ImageStore, Post, gather_images
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say
from plurule_spark.release.importing import best_by_id, known_records, save_release
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.reddit import Comment, Submission
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.sources.dumps.find import Dump, Kind, find_dumps
from plurule_spark.sources.dumps.month_index import AFTER, MonthIndex
from plurule_spark.sources.dumps.records import RECORD_VERSION, TAKEDOWNS_MARKED_FROM
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.job import Job

KINDS: tuple[Kind, Kind] = ("comments", "submissions")


def wanted_ids(instances: Sequence[Instance], kind: Kind) -> dict[str, str]:
    """The ids of the instances' comments or submissions, each with its subreddit."""
    if kind == "submissions":
        return {row.submission_id: row.subreddit.lower() for row in instances}
    return {
        name: row.subreddit.lower()
        for row in instances
        for name in (row.mod_comment_id, *row.violating_thread_ids, *row.compliant_thread_ids)
    }


def still_needed(wanted: Mapping[str, str], records: Mapping[str, Any]) -> dict[str, str]:
    """The wanted ids that have no record yet, or whose record another dump could change."""
    return {name: subreddit for name, subreddit in wanted.items() if name not in records or could_change(records[name])}


def could_change(record: Comment | Submission) -> bool:
    """Whether another copy could have the text that this one lacks, or show that it was taken down."""
    if record.takedown == "withdrawn":
        return False
    return record.is_gone or record.created_utc >= TAKEDOWNS_MARKED_FROM


def plan_lines(kind: Kind, wanted: Mapping[str, str], month_index: MonthIndex) -> list[str]:
    """The lines of `--dry-run`: the files that are needed, and those that are missing."""
    likely, possible = (month_index.files_for(wanted, likely_only) for likely_only in (True, False))
    gaps, prefix = month_index.gaps(wanted), "RC" if kind == "comments" else "RS"
    lines = [
        f"{len(wanted):,} {kind} are wanted, and {len(possible):,} of {len(month_index.dumps):,} files can hold some."
    ]
    lines += [
        f"  needed   {dump.file.uri}{'' if dump in likely else ' (only if records are still lacking)'}"
        for dump in possible
    ]
    # Only a scan tells whether the newest ids lie in the last month or after it.
    open_end = {month for months in gaps.values() for month in months if month.startswith(AFTER)}
    lines += [f"  missing  {subreddit}_{kind}.zst" for subreddit in sorted(gaps) if gaps[subreddit] - open_end]
    if months := sorted(set().union(*gaps.values()) - open_end):
        lines.append(f"  or, in place of those, monthly {prefix} files: {', '.join(months)}")
    lines += [
        f"  perhaps  monthly {prefix} files {end}, if records are still lacking after hydrating" for end in open_end
    ]
    return lines


def scan_into_table(job: Job, kind: Kind, dumps: Sequence[Dump], wanted: Mapping[str, str]) -> None:
    """Scan these dumps for the wanted ids, into the table named `kind`."""
    _, started = job.compute.spark, time.monotonic()
    from plurule_spark.sources.dumps.scan import ID_SCAN_REASONS, Scanner

    job.begin(kind)
    scanner = Scanner(job, kind, notes={})
    # Rows from other files stay, unless their takedown marks were not read.
    earlier = {source for source, file in scanner.ledger.files.items() if file.record_version == RECORD_VERSION}
    counts = scanner.scan_for_ids(dumps, "id", wanted, job.settings.scan, earlier - {dump.source for dump in dumps})
    record = job.finish(kind, started, scanner.notes, counts=counts, reasons=ID_SCAN_REASONS)
    job.delete_history(kind)
    say("\n".join(stage_lines(kind, record)))


def find_records(
    job: Job, kind: Kind, wanted: dict[str, str], records: dict[str, Any], month_index: MonthIndex
) -> dict[str, Any]:
    """Add the wanted records to `records`. Scan the likely files, then the others if some are still needed."""
    read: list[Dump] = []
    for likely_only in (True, False):
        chosen = month_index.files_for(still_needed(wanted, records), likely_only)
        if not (new := [dump for dump in chosen if dump not in read]):
            continue
        read += new
        scan_into_table(job, kind, read, wanted)
        records = best_by_id([*job.workspace.rows(kind, ROW_TYPES[kind]), *records.values()])
    return records


def add_images(job: Job, instances: Sequence[Instance]) -> Counter[str]:
    """Add the instances' missing images, and count the failures by status. No instance is dropped."""
    posts = {
        row.submission_id: Post(row.submission_id, row.subreddit, row.submission.image_urls if row.submission else [])
        for row in instances
        if len(row.images) < row.num_images and not (row.submission and row.submission.takedown)
    }
    with bar("images", len(posts), " posts") as progress:
        results = gather_images(
            ImageStore.of(job.workspace), job.settings.images, list(posts.values()), progress.update
        )
    for row in instances:
        stored = [result.picture for result in results.get(row.submission_id, []) if result.status == "ok"]
        row.images = max(row.images, stored[: row.num_images], key=len)
    return Counter(result.status for own in results.values() for result in own if result.status != "ok")


def hydrate(job: Job, places: Sequence[str], dry_run: bool = False) -> None:
    """Fill in an imported release's text and images. With `dry_run`, only list the dumps that are needed."""
    started, workspace = time.monotonic(), job.workspace
    if not workspace.is_imported:
        raise UserError(f"{workspace.uri} holds no imported release. Run plurule import first, or check --workspace.")
    dumps = find_dumps(places, may_be_none=dry_run)[0]
    with nullcontext() if dry_run else job.writing():
        instances = workspace.rows("instances", Instance)
        before = digest(instances)
        records: dict[Kind, Any] = dict(zip(KINDS, known_records(instances), strict=True))
        for kind in KINDS:
            wanted = wanted_ids(instances, kind)
            todo = still_needed(wanted, records[kind])
            of_kind = [dump for dump in dumps if dump.kind == kind and todo]
            month_index = MonthIndex(of_kind, job.settings.scan.max_line_mb << 20)
            if dry_run:
                say("\n".join(plan_lines(kind, todo, month_index)))
            else:
                records[kind] = find_records(job, kind, wanted, records[kind], month_index)
        if dry_run:
            return
        for instance in instances:
            instance.fill(records["comments"], records["submissions"])
        failures = add_images(job, instances)
        if digest(instances) != before:
            save_release(job, instances, started, workspace.manifest.stages["instances"].notes)
    say(dataset_text(workspace, job.settings))
    if failures:
        say(f"Images: {failures['gone']:,} gone, and {failures['try_later']:,} that the next hydrate tries again.")
    if not any(records.values()):
        raise UserError("These dumps hold none of the release's records. --dry-run lists the files that are needed.")
    if without := sum(not instance.has_text for instance in instances):
        say(f"{without:,} instances lack text, and eval leaves them out. --dry-run lists the dumps that may hold it.")
