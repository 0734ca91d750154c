"""A workspace: Delta tables, and a manifest of the finished ones. Reading it needs no JVM."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plurule_spark import files, migration
from plurule_spark.errors import UserError
from plurule_spark.ledger import Ledger, read_ledger, write_ledger
from plurule_spark.manifest import ALL_TABLES, FORMAT, Manifest, Record
from plurule_spark.manifest import digest as digest
from plurule_spark.rows import schema_of

Row = TypeVar("Row")
# What Spark, Delta and the image store put into the folders that are ours.
OUR_FILES = re.compile(r"_.*|part-.*\.parquet|[0-9a-f]{64}")


class Workspace:
    def __init__(self, uri: str | os.PathLike[str]) -> None:
        self.uri = files.absolute(uri)
        system, path = files.locate(self.uri)
        self.is_local = files.is_local(system)
        if self.is_local and system.isfile(path):
            raise UserError(f"{self.uri} is a file. Give a folder as --workspace.")
        self.media = f"{self.uri}/media"
        self.manifest = self.read_manifest()
        if self.manifest.format < FORMAT:
            migration.upgrade_manifest(self)

    def check_is_ours(self) -> None:
        """Refuses a folder in which a table would land among someone else's files, which VACUUM would delete."""
        names = files.names_in(self.uri)
        for folder in sorted({*ALL_TABLES, "media"}.intersection(names)):
            foreign = files.names_in(f"{self.uri}/{folder}")
            if "_plurule" in names:
                foreign = [name for name in foreign if not OUR_FILES.fullmatch(name)]
            if foreign:
                raise UserError(
                    f"{self.uri}/{folder} holds {foreign[0]}, which plurule did not write, and a workspace needs "
                    f"that folder for itself. Give a new folder as --workspace, or move {folder} away."
                )

    def reopen_for_writing(self) -> None:
        """Reads the manifest again, now that nobody else can write it, and stores it in the present format."""
        self.manifest = self.read_manifest()
        if self.manifest.format < FORMAT:
            migration.upgrade_ledgers(self)
            migration.upgrade_manifest(self)
        self.save_manifest()

    def ledger(self, table: str) -> Ledger:
        return read_ledger(self.own(f"scans/{table}.json"))

    def save_ledger(self, table: str, ledger: Ledger) -> None:
        write_ledger(self.own(f"scans/{table}.json"), ledger)

    def own(self, name: str) -> str:
        """The place of a file that is not a table."""
        return f"{self.uri}/_plurule/{name}"

    def read_manifest(self) -> Manifest:
        try:
            stored = msgspec.json.decode(files.read_bytes(self.own("manifest.json")))
            if stored["format"] > FORMAT:
                raise UserError(
                    f"{self.uri} has workspace format {stored['format']}, and this plurule-spark "
                    f"reads up to format {FORMAT}. Upgrade plurule-spark."
                )
            return msgspec.convert(stored, Manifest)
        except FileNotFoundError:
            return Manifest()
        except (msgspec.MsgspecError, KeyError, TypeError):
            raise UserError(f"{self.own('manifest.json')} is damaged. Restore it, or delete it and build.") from None

    def save_manifest(self) -> None:
        files.write_bytes(self.own("manifest.json"), msgspec.json.format(msgspec.json.encode(self.manifest)))

    def require(self, table: str) -> Record:
        if table not in self.manifest.stages or self.version(table) is None:
            raise UserError(
                f"{self.uri} has no {table} yet. Run plurule build or plurule import, or check --workspace."
            )
        return self.manifest.stages[table]

    @property
    def is_imported(self) -> bool:
        return "instances" in self.manifest.stages and "release" in self.manifest.stages["instances"].notes

    def is_outdated(self, table: str) -> bool:
        """Whether a table that this one was made from has changed since."""
        stages = self.manifest.stages
        return any(
            name not in stages or stages[name].token != token or self.is_outdated(name)
            for key, token in stages[table].fingerprint.items()
            if (name := key.removeprefix("table ")) != key
        )

    def version(self, table: str) -> int | None:
        names = files.names_in(f"{self.uri}/{table}/_delta_log")
        return max((int(name[:20]) for name in names if name[20:] == ".json"), default=None)

    def data_files(self, table: str, latest: bool = False) -> list[str]:
        from deltalake import DeltaTable

        if self.version(table) is None:
            return []
        record = self.manifest.stages.get(table)
        version = record.version if record and record.interrupted and not latest else None
        endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
        options = {"allow_http": "true"} if endpoint.startswith("http:") and not self.is_local else None
        place = f"{self.uri}/{table}"
        address = Path(place).as_uri() if self.is_local else place
        paths = pa.table(DeltaTable(address, version, options).get_add_actions())["path"].to_pylist()
        return sorted(f"{place}/{unquote(path)}" for path in paths)

    def delete_history(self, table: str) -> None:
        """Deletes the files of the table's earlier versions, which can hold text that has since been withdrawn."""
        current = set(self.data_files(table, latest=True))
        for name in files.names_in(f"{self.uri}/{table}"):
            if name.startswith("part-") and (uri := f"{self.uri}/{table}/{name}") not in current:
                files.remove(uri)

    def parts(self, table: str, latest: bool = False) -> Iterator[pq.ParquetFile]:
        for uri in self.data_files(table, latest):
            system, path = files.locate(uri)
            with system.open(path, "rb") as stream:
                yield pq.ParquetFile(stream)

    def batches(self, table: str, columns: Sequence[str], latest: bool = False) -> Iterator[pa.RecordBatch]:
        for part in self.parts(table, latest):
            yield from part.iter_batches(1 << 14, columns=columns, use_threads=False)

    def rows(self, table: str, row_type: type[Row], **equal: str) -> list[Row]:
        """The columns that the type names, of the rows that have these values."""
        found = self.select(table, schema_of(cast(type, row_type)).names, **equal)
        # A column that is newer than a row is null in it, and then takes its default.
        for field in msgspec.structs.fields(cast(Any, row_type)):
            if field.default not in (None, msgspec.NODEFAULT):
                for row in found:
                    if row.get(field.name, "") is None:
                        del row[field.name]
        return msgspec.convert(found, list[row_type])  # type: ignore[valid-type]

    def select(self, table: str, columns: Sequence[str] | None = None, **equal: str) -> list[dict[str, Any]]:
        found = []
        for part in self.parts(table):
            for group in range(part.num_row_groups):
                # The keys first, so that looking up one row does not decode the text of all.
                keys = part.read_row_group(group, list(equal), use_threads=False)
                masks = [pc.is_in(keys[column], pa.array([value])) for column, value in equal.items()]
                mask = reduce(pc.and_, masks) if masks else None
                if mask is None or pc.any(mask).as_py():
                    rows = part.read_row_group(group, columns, use_threads=False)
                    found += (rows if mask is None else rows.filter(mask)).to_pylist()
        return found

    def count_by(self, table: str, column: str, latest: bool = False) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for batch in self.batches(table, [column], latest):
            counts.update(
                {row["values"]: row["counts"] for row in batch[0].value_counts().to_pylist()}
                if batch.num_columns
                else {None: len(batch)}
            )
        return counts
