"""The files that a build reads: found, checked, and compared with those that it has scanned before."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.schema.digest import digest
from plurule_spark.sources.dumps.find import NAMING, Dump, find_dumps, of_subreddits
from plurule_spark.sources.dumps.parquet.checks import check_can_build
from plurule_spark.sources.dumps.records import RECORD_VERSION
from plurule_spark.sources.dumps.scan_plan import must_read_again
from plurule_spark.sources.rules import find_rule_files
from plurule_spark.storage.ledger import SCANNED_TABLES, ScannedFile
from plurule_spark.storage.workspace import Workspace


@dataclass
class Sources:
    """What `--dumps`, `--rules` and `--subreddits` stand for."""

    workspace: Workspace
    dumps: Sequence[Dump] = ()
    rules: Sequence[files.File] = ()
    subreddits: Sequence[str] = ()
    # Set where --dumps is left out. A scanned file that is not among these then keeps its rows.
    present_uris: Collection[str] | None = field(default=None, repr=False)

    def dumps_for(self, table: str) -> list[Dump]:
        kind = "submissions" if table == "submissions" else "comments"
        return [dump for dump in self.dumps if dump.kind == kind]

    def absent(self, table: str) -> dict[int, ScannedFile]:
        """The table's scanned files that are no longer there and keep their rows, by their source."""
        if self.present_uris is None:
            return {}
        scanned = self.workspace.ledger(table).settled(self.workspace.version(table)).files
        return {source: file for source, file in scanned.items() if file.uri not in self.present_uris}

    def describe_dumps(self, table: str) -> dict[str, Any]:
        """A scan's part of the fingerprint. A file's absence changes it only once the file has missed a scan."""
        sources = [dump.source for dump in self.dumps_for(table)]
        sources += [-source if file.is_incomplete else source for source, file in self.absent(table).items()]
        return {"dumps": digest(sorted(sources)), "record version": RECORD_VERSION}

    def check_absent_files(self, tables: Collection[str], force: Collection[str]) -> None:
        """Refuse a build of these tables that would have to read an absent file."""
        absent = {table: self.absent(table) for table in SCANNED_TABLES}
        needed = [file for table in absent if table in force for file in absent[table].values()]
        if "comments" in tables:
            needed += [file for source, file in absent["mod_replies"].items() if source not in absent["comments"]]
        if needed:
            raise must_read_again(needed[0])
        if count := len(absent["mod_replies"]) + len(absent["submissions"]):
            say(f"{count:,} scanned file(s) are absent, and keep their rows. To drop those, give --dumps.")

    def check_parquet(self, tables: Collection[str], allow_unknown_edits: bool) -> None:
        """Refuse Parquet that lacks a column which a build of these tables needs."""
        for table in ("mod_replies", "submissions"):
            if table in tables:
                check_can_build(self.dumps_for(table), allow_unknown_edits)


def find_sources(
    workspace: Workspace,
    dumps: Sequence[str],
    rules: Sequence[str],
    subreddits: Sequence[str],
    tables: Collection[str],
    keep_absent: bool,
) -> Sources:
    """List the files at these places, and refuse a set from which `tables` cannot be built."""
    if not dumps:
        raise UserError("Give --dumps: the files or folders that hold the Reddit dumps.")
    if not rules and "subreddits" in tables:
        raise UserError("Give --rules: the files or folders that hold the subreddits' rules.")
    places = list(filter(files.exists, dumps)) if keep_absent else dumps
    found, passed_over = find_dumps(places, may_be_none=keep_absent)
    rule_files = find_rule_files(rules) if rules else []
    if strays := sorted(set(passed_over) - set(rule_files)):
        say(f"Not read, because the name is not a dump's: {strays[0].uri} ({len(strays):,} such file(s)). {NAMING}")
    sources = Sources(workspace, of_subreddits(found, subreddits), rule_files, subreddits)
    if keep_absent:
        sources.present_uris = {dump.file.uri for dump in found}
    for kind, table in (("comments", "mod_replies"), ("submissions", "submissions")):
        if table in tables and not sources.dumps_for(table) and not sources.absent(table):
            among = f" for {', '.join(subreddits)}" if subreddits else ""
            raise UserError(f"No dump of {kind}{among} found in {', '.join(dumps)}. {NAMING}")
    return sources
