"""Finding a release's records in the archive."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.progress import bar
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.sources.archive.client import Archive
from plurule_spark.sources.archive.records import IDS_PER_REQUEST, fetch_by_id
from plurule_spark.sources.dumps.find import Kind
from plurule_spark.storage.journal import read_journal, write_entries
from plurule_spark.storage.workspace import Workspace


class ArchiveJournal:
    """The archive's records of one kind that are not yet in `instances`, and the ids of those that are.

    That the archive lacks a record is never stored, so the next `hydrate` asks for it again.
    """

    def __init__(self, workspace: Workspace, kind: Kind) -> None:
        self.kind = kind
        self.folder = workspace.internal_path(f"journal/archive/{kind}")
        self.ids_path = workspace.internal_path(f"journal/archive/{kind}.json")

    def records(self) -> list[Any]:
        return read_journal(self.folder, ROW_TYPES[self.kind])

    def answered(self) -> set[str]:
        """The ids of every record that the archive has given."""
        stored = msgspec.json.decode(files.read_bytes(self.ids_path)) if files.exists(self.ids_path) else []
        return {*stored, *(record.id for record in self.records())}

    def to_ask(self, needed: Collection[str], records: Mapping[str, Any]) -> list[str]:
        """The needed ids, less those whose record is had and came from the archive."""
        answered = self.answered()
        return sorted(name for name in needed if name not in records or name not in answered)

    def fetch(self, archive: Archive, ids: list[str]) -> None:
        """Ask for these records, and save each reply as it comes."""
        with bar(self.kind, len(ids), " ids") as progress:
            for asked, records in fetch_by_id(archive, self.kind, ids):
                write_entries(self.folder, records)
                progress.update(asked)

    def keep_only_ids(self, saved: Collection[str]) -> None:
        """Drop the text of the records with these ids, which `instances` now has."""
        if earlier := files.names_in(self.folder):
            files.write_bytes(self.ids_path, msgspec.json.encode(sorted(self.answered())))
            write_entries(self.folder, [record for record in self.records() if record.id not in saved])
            for name in earlier:
                files.remove(f"{self.folder}/{name}")


def archive_plan(ids: Mapping[Kind, list[str]], requests_per_second: float, full_list: bool) -> list[str]:
    """The lines of `--dry-run`: what would be asked of the archive."""
    requests = sum(math.ceil(len(own) / IDS_PER_REQUEST) for own in ids.values())
    seconds = requests / requests_per_second
    lines = [
        f"{len(ids['comments']):,} comments and {len(ids['submissions']):,} submissions are wanted.",
        f"That takes {requests:,} request(s) to the archive, and at least {seconds:,.0f} seconds.",
    ]
    if not full_list:
        return [*lines, "--full-list prints every id."]
    return [*lines, *(f"  t1_{name}" for name in ids["comments"]), *(f"  t3_{name}" for name in ids["submissions"])]
