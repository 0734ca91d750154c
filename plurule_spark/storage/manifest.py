"""The manifest: what a workspace has finished, and what its last build was given."""

from typing import Any

from msgspec import Struct

FORMAT = 2


class StageRecord(Struct):
    """A finished stage."""

    fingerprint: dict[str, Any]  # all that its result depends on
    version: int  # of the Delta table
    token: str  # identifies this result in the fingerprints of later stages
    seconds: float
    kept: int
    dropped: dict[str, int]  # rows by drop reason
    notes: dict[str, Any]  # facts that the stage reports, such as its thresholds
    # Set before the table is written again. Until that ends, `version` is the one to read.
    interrupted: bool = False
    reasons: dict[str, str] = {}  # what each drop reason means, for readers that have no Spark

    @property
    def rows_in(self) -> int:
        return self.kept + sum(self.dropped.values())

    def input_tokens(self) -> dict[str, str]:
        """The token of each table that this one was made from."""
        return {
            key.removeprefix("table "): token for key, token in self.fingerprint.items() if key.startswith("table ")
        }


class Manifest(Struct):
    format: int = FORMAT
    stages: dict[str, StageRecord] = {}  # a build's are in the order of its stages
    # What the last build was given, so that the next one need not repeat it.
    dumps: list[str] = []
    rules: list[str] = []
    subreddits: list[str] = []
    settings: dict[str, Any] = {}  # those that shape the tables, by their dotted keys

    @property
    def is_imported(self) -> bool:
        """Whether the instances come from release files, and not from a build."""
        return "instances" in self.stages and "release" in self.stages["instances"].notes
