"""A finished stage as the lines that `build`, `hydrate` and `status` print."""

from plurule_spark.storage.manifest import StageRecord

UNREADABLE_FILES_SHOWN = 10


def stage_lines(table: str, record: StageRecord, remark: str = "") -> list[str]:
    """The stage's counts, drop reasons and notes. Widths are fixed, as stages are printed one at a time."""
    notes = record.notes
    lines = [
        f"{table:<12} {record.rows_in:>14,} in {record.kept:>12,} kept {record.seconds:>8.1f} s  {remark}".rstrip()
    ]
    lines += [f"{'':<12} {count:>14,} {reason}" for reason, count in record.dropped.items()]
    unreadable = sorted(notes.get("unreadable_lines", {}).items(), key=lambda entry: -entry[1])
    details = [f"{count:,} unreadable line(s) in {uri}" for uri, count in unreadable[:UNREADABLE_FILES_SHOWN]]
    if len(unreadable) > UNREADABLE_FILES_SHOWN:
        details.append(f"unreadable lines in {len(unreadable):,} files in all; status --json lists them")
    if "files" in notes:
        details.append(f"read {notes['files_read']:,} of {notes['files']:,} file(s)")
    if "texts_embedded" in notes:
        details.append(f"embedded {notes['texts_embedded']:,} new text(s)")
    if "ambiguous_score" in notes:
        details.append(f"thresholds: match {notes['min_score']:.5f}, ambiguity {notes['ambiguous_score']:.5f}")
    if notes.get("splits"):
        details.append(", ".join(f"{split} {count:,}" for split, count in sorted(notes["splits"].items())))
    return lines + [f"{'':<14}{detail}" for detail in details + notes.get("remarks", [])]
