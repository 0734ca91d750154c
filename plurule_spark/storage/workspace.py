"""A workspace: Delta tables, and a manifest of the finished ones. Reading it needs no JVM."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.schema.arrow import schema_of
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.storage import delta
from plurule_spark.storage.ledger import Ledger
from plurule_spark.storage.manifest import FORMAT, Manifest, StageRecord
from plurule_spark.storage.migration import upgrade_ledger, upgrade_manifest

Among = tuple[str, Collection[str]]  # a column, and the values to look for in it
ROWS_PER_STEP = 500  # as dictionaries, rows take many times the memory that they take in Arrow
# What Spark, Delta and the image store put into the folders that are ours.
OUR_FILES = re.compile(r"_.*|part-.*\.parquet|[0-9a-f]{64}")


class Workspace:
    """The folder or URI that holds one benchmark and its runs. `Job` writes its tables."""

    def __init__(self, uri: str | os.PathLike[str]) -> None:
        self.uri = files.absolute(uri)
        if os.path.isfile(self.uri):
            raise UserError(f"{self.uri} is a file. Give a folder as --workspace.")
        self.media = f"{self.uri}/media"
        self.internal_folder = f"{self.uri}/_plurule"
        self.manifest = self.read_manifest()

    def internal_path(self, name: str) -> str:
        """The place of a file that is not a table."""
        return f"{self.internal_folder}/{name}"

    def table_uri(self, table: str) -> str:
        return f"{self.uri}/{table}"

    def check_is_ours(self, folders: Sequence[str] = (*ROW_TYPES, "media")) -> None:
        """Refuse to put a table among someone else's files, which VACUUM would then delete."""
        names = files.names_in(self.uri)
        for folder in sorted(set(folders).intersection(names)):
            foreign = files.names_in(f"{self.uri}/{folder}")
            cure = "Give a new folder as --workspace."
            if "_plurule" in names:
                foreign = [name for name in foreign if not OUR_FILES.fullmatch(name)]
                cure = f"Move {foreign[0]} away." if foreign else ""
            if foreign:
                raise UserError(
                    f"{self.uri}/{folder} holds {foreign[0]}, which plurule did not write, and a workspace needs "
                    f"that folder for itself. {cure}"
                )

    # The manifest and the ledgers

    def read_manifest(self) -> Manifest:
        """The stored manifest, in the present format."""
        path = self.internal_path("manifest.json")
        try:
            stored = msgspec.json.decode(files.read_bytes(path))
            if stored["format"] > FORMAT:
                raise UserError(
                    f"{self.uri} has workspace format {stored['format']}, and this plurule-spark "
                    f"reads up to format {FORMAT}. Upgrade plurule-spark."
                )
            manifest = msgspec.convert(stored, Manifest)
        except FileNotFoundError:
            return Manifest()
        except (msgspec.MsgspecError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. Restore it, or delete it and build.") from None
        if manifest.format < FORMAT:
            upgrade_manifest(manifest, self.uri, self.ledger)
        return manifest

    def save_manifest(self) -> None:
        content = msgspec.json.format(msgspec.json.encode(self.manifest))
        files.write_bytes(self.internal_path("manifest.json"), content)

    def ledger(self, table: str) -> Ledger:
        """The dump files that a scanned table's rows came from."""
        path = self.internal_path(f"scans/{table}.json")
        if not files.exists(path):
            return Ledger(format=FORMAT)
        ledger = msgspec.json.decode(files.read_bytes(path), type=Ledger)
        if ledger.format < FORMAT:
            upgrade_ledger(ledger, self.table_uri(table))
        return ledger

    def save_ledger(self, table: str, ledger: Ledger) -> None:
        ledger.format = FORMAT
        files.write_bytes(self.internal_path(f"scans/{table}.json"), msgspec.json.encode(ledger))

    def require(self, table: str) -> StageRecord:
        """The record of a table that the command cannot do without."""
        if table not in self.manifest.stages or self.version(table) is None:
            raise UserError(
                f"{self.uri} has no {table} yet. Run plurule build or plurule import, or check --workspace."
            )
        return self.manifest.stages[table]

    @property
    def is_imported(self) -> bool:
        return self.manifest.is_imported

    def is_outdated(self, table: str) -> bool:
        """Whether a table that this one was made from has changed since."""
        stages = self.manifest.stages
        return any(
            name not in stages or stages[name].token != token or self.is_outdated(name)
            for name, token in stages[table].input_tokens().items()
        )

    # Reading tables

    def version(self, table: str) -> int | None:
        """The table's latest Delta version, or None if it does not exist."""
        return delta.latest_version(self.table_uri(table))

    def finished_version(self, table: str) -> int | None:
        """The version that readers see. What an unfinished stage has written does not count."""
        record, latest = self.manifest.stages.get(table), self.version(table)
        if record and record.interrupted and latest is not None:
            return record.version
        return latest

    def batches(
        self, table: str, columns: Sequence[str] | None, *, latest: bool = False, **equal: str
    ) -> Iterator[pa.RecordBatch]:
        """Stream these columns of the rows that have these values. `latest` includes an unfinished stage's rows."""
        version = self.version(table) if latest else self.finished_version(table)
        if version is not None:
            yield from delta.read(delta.open_table(self.table_uri(table), version), columns, delta.equals(equal))

    def arrow(self, table: str, columns: Sequence[str] | None = None, **equal: str) -> pa.Table:
        """These columns of the rows that have these values. The table must exist."""
        if (version := self.finished_version(table)) is None:
            present = ", ".join(name for name in ROW_TYPES if self.version(name) is not None) or "none"
            raise UserError(f"{self.uri} has no table {table}. Its tables are: {present}.")
        return delta.read(delta.open_table(self.table_uri(table), version), columns, delta.equals(equal)).read_all()

    def select(self, table: str, columns: Sequence[str] | None = None, **equal: str) -> list[dict[str, Any]]:
        """These columns of the rows that have these values, as dictionaries. A missing table has no rows."""
        return [row for batch in self.batches(table, columns, latest=False, **equal) for row in batch.to_pylist()]

    def stream[Row](self, table: str, row_type: type[Row], among: Among | None = None, **equal: str) -> Iterator[Row]:
        """The rows that have these values, as Structs, of which only a few are held at a time.

        The fields of `row_type` name the columns to read. `among` gives one of them, with the values to keep.
        """
        fields = msgspec.structs.fields(cast(Any, row_type))
        defaulted = [field.name for field in fields if field.default not in (None, msgspec.NODEFAULT)]
        batches = self.batches(table, schema_of(cast(type, row_type)).names, latest=False, **equal)
        if among:
            column, wanted = among[0], pa.array(list(among[1]), pa.string())
            batches = (batch.filter(pc.is_in(batch[column], wanted)) for batch in batches)
        for batch in batches:
            # A column that is newer than a row is null in it, and then takes its default.
            with_nulls = [name for name in defaulted if name in batch.schema.names and batch[name].null_count]
            for start in range(0, len(batch), ROWS_PER_STEP):
                found = batch.slice(start, ROWS_PER_STEP).to_pylist()
                for name in with_nulls:
                    for row in found:
                        if row[name] is None:
                            del row[name]
                yield from msgspec.convert(found, list[row_type])  # type: ignore[valid-type]

    def rows[Row](self, table: str, row_type: type[Row], among: Among | None = None, **equal: str) -> list[Row]:
        """The rows of `stream` as a list."""
        return list(self.stream(table, row_type, among, **equal))

    def count(self, table: str) -> int:
        """The number of rows in the latest version, from the log alone."""
        return delta.open_table(self.table_uri(table)).count()

    def count_by(self, table: str, column: str, latest: bool = False) -> Counter[Any]:
        """The number of rows that have each value of a column."""
        counts: Counter[Any] = Counter()
        for batch in self.batches(table, [column], latest=latest):
            if batch.num_columns:
                counts.update({row["values"]: row["counts"] for row in batch[0].value_counts().to_pylist()})
            else:
                counts[None] += len(batch)
        return counts
