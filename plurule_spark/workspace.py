"""A workspace: Delta tables, and a manifest of the finished ones. Reading it needs no JVM."""

import hashlib
import os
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
from msgspec import Struct

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.rows import schema_of

FORMAT = 1
# The tables of a build, in order.
TABLES = (
    "mod_replies", "comments", "submissions", "subreddits", "candidates", "scores", "matches",
    "threads", "pairs", "images", "verdicts", "clusters", "instances",
)  # fmt: skip
Row = TypeVar("Row")


class Record(Struct):
    """A finished stage."""

    fingerprint: dict[str, Any]
    version: int  # of the Delta table
    token: str  # what later stages hold in their fingerprints
    seconds: float
    kept: int
    dropped: dict[str, int]
    notes: dict[str, Any]
    # Set before the table is written again. Until that ends, `version` is the one to read.
    interrupted: bool = False


class Manifest(Struct):
    format: int = FORMAT
    stages: dict[str, Record] = {}
    # What the last build was given, so that the next one need not repeat it.
    dumps: list[str] = []
    rules: list[str] = []
    subreddits: list[str] = []


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()


class Workspace:
    def __init__(self, uri: str | os.PathLike[str]) -> None:
        self.uri = files.absolute(uri)
        system, path = files.locate(self.uri)
        self.is_local = files.is_local(system)
        if self.is_local and system.isfile(path):
            raise UserError(f"{self.uri} is a file. Give a folder as --workspace.")
        self.media = f"{self.uri}/media"
        self.manifest = self.read_manifest()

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
