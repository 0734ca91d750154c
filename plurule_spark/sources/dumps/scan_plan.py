"""Deciding from a table's ledger which files a scan reads, and whose rows stay."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from plurule_spark.errors import UserError
from plurule_spark.settings import Scan
from plurule_spark.sources.dumps.extents import IdRanges
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.records import RECORD_VERSION
from plurule_spark.sources.dumps.scan_tasks import Reading
from plurule_spark.sources.dumps.selections import is_too_unreadable
from plurule_spark.sources.dumps.wanted import Change
from plurule_spark.storage.ledger import Ledger, ScannedFile


class Plan(NamedTuple):
    kept: dict[int, ScannedFile]  # the files whose rows stay
    readings: list[Reading]


def must_read_again(file: ScannedFile) -> UserError:
    return UserError(
        f"{file.uri} must be read again for this build, and it is absent. "
        "Put it back, or give --dumps to build from the files that are left."
    )


def plan_scan(
    ledger: Ledger,
    dumps: Sequence[Dump],
    absent: Collection[int],
    selection_key: str,
    change: Change | None,
    last_times: Mapping[int, int | None],
    limits: Scan,
) -> Plan:
    """Plan the scan that brings the ledger's table to what a first scan of `dumps` would give.

    Without a `change`, another selection key means that every file is read anew. The `absent` files keep their rows.
    """
    present, kept, gaining = {dump.source for dump in dumps}, {}, set()
    for source, file in ledger.files.items():
        is_reusable = file.record_version == RECORD_VERSION and not is_too_unreadable(file.counts, limits)
        effect = "none"
        if selection_key != ledger.selection_key:
            effect = change.effect_on(file) if change else "loses"
        if source in absent:
            if not is_reusable:
                raise must_read_again(file)
            kept[source] = replace(file, is_incomplete=file.is_incomplete or effect != "none")
        elif source in present and is_reusable and not file.is_incomplete and effect != "loses":
            if last_times.get(source, file.last_time) != file.last_time:
                continue  # it was searched for other ids than its time now allows
            kept[source] = file
            if effect == "gains":
                gaining.add(source)
    if any(file.overlaps for source, file in ledger.files.items() if source not in kept):
        kept = {source: file for source, file in kept.items() if source in absent or not file.overlaps}
    readings = []
    for dump in dumps:
        if dump.source not in kept:
            readings.append(Reading(dump, last_times.get(dump.source)))
        elif dump.source in gaining:
            readings.append(Reading(dump, kept[dump.source].last_time, ledger.selection_key))
    return Plan(kept, readings)


def added_up(earlier: ScannedFile | None, new: ScannedFile) -> ScannedFile:
    """A file's entry in the ledger, once a reading has added to what an earlier one kept."""
    if earlier is None:
        return new
    # Both readings went over the same lines, and kept different ones.
    counts = earlier.counts | {name: max(count, earlier.counts.get(name, 0)) for name, count in new.counts.items()}
    counts["kept"] = earlier.counts.get("kept", 0) + new.counts.get("kept", 0)
    kept_ids = None
    if earlier.kept_ids is not None and new.kept_ids is not None:
        both = IdRanges()
        both.widen(earlier.kept_ids)
        both.widen(new.kept_ids)
        kept_ids = both.result()
    is_checked = earlier.is_checked and not new.counts.get("kept")
    return replace(earlier, counts=counts, searched_ids=new.searched_ids, kept_ids=kept_ids, is_checked=is_checked)
