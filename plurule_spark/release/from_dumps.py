"""Finding a release's records in the dumps that can hold them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from plurule_spark.progress import say
from plurule_spark.release.importing import best_by_id
from plurule_spark.release.wanted import still_needed
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.sources.dumps.find import Dump, Kind
from plurule_spark.sources.dumps.month_index import AFTER, MonthIndex
from plurule_spark.sources.dumps.records import RECORD_VERSION
from plurule_spark.sources.dumps.wanted import Wanted
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.job import Job

FILES_NAMED = 3


def dumps_plan(kind: Kind, wanted: Mapping[str, str], month_index: MonthIndex, full_list: bool) -> list[str]:
    """The lines of `--dry-run`: the files that are needed, and those that are missing."""
    likely, possible = (month_index.files_for(wanted, likely_only) for likely_only in (True, False))
    gaps, prefix = month_index.gaps(wanted), "RC" if kind == "comments" else "RS"
    # Only a scan tells whether the newest ids lie in the last month or after it.
    open_end = {month for months in gaps.values() for month in months if month.startswith(AFTER)}
    lists = {
        "needed": [dump.file.uri for dump in likely],
        "needed only if records are still lacking": [dump.file.uri for dump in possible if dump not in likely],
        "missing": [f"{subreddit}_{kind}.zst" for subreddit in sorted(gaps) if gaps[subreddit] - open_end],
        f"or, in place of those, monthly {prefix} files": sorted(set().union(*gaps.values()) - open_end),
        f"perhaps needed too, monthly {prefix} files": sorted(open_end),
    }
    lines = [
        f"{len(wanted):,} {kind} are wanted, and {len(possible):,} of {len(month_index.dumps):,} files can hold some."
    ]
    for title, entries in lists.items():
        if full_list:
            lines += [f"  {title}: {entry}" for entry in entries]
        elif len(entries) > FILES_NAMED:
            lines.append(
                f"  {title}: {', '.join(entries[:FILES_NAMED])} and {len(entries) - FILES_NAMED:,} more (--full-list)"
            )
        elif entries:
            lines.append(f"  {title}: {', '.join(entries)}")
    return lines


def scan_into_table(job: Job, kind: Kind, dumps: Sequence[Dump], wanted: Mapping[str, str]) -> None:
    """Scan these dumps for the wanted ids, into the table named `kind`."""
    _, started = job.compute.spark, time.monotonic()
    from plurule_spark.sources.dumps.scan import ID_SCAN_REASONS, Scanner

    job.begin(kind)
    scanner = Scanner(job, kind, notes={})
    # Rows from other files stay, unless their takedown marks were not read.
    earlier = {source for source, file in scanner.ledger.files.items() if file.record_version == RECORD_VERSION}
    absent = earlier - {dump.source for dump in dumps}
    counts = scanner.scan_for_ids(dumps, Wanted.of("id", wanted), job.settings.scan, absent)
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
