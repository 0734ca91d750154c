"""What made a benchmark's labels, as the metadata of its release files records it."""

from msgspec import UNSET, Struct, UnsetType

from plurule_spark.errors import UserError
from plurule_spark.storage.workspace import Workspace


class Provenance(Struct, omit_defaults=True):
    """The authors' files have the first three fields. In the others, None means none, and UNSET not recorded."""

    embedding_model: str | None = None
    gold_threshold: float | None = None
    ambiguous_threshold: float | None = None
    verification_model: str | UnsetType | None = UNSET
    max_per_rule: int | UnsetType | None = UNSET


def build_provenance(workspace: Workspace) -> Provenance:
    """The provenance of a built workspace, from the records of its stages."""
    if workspace.is_outdated("instances"):
        raise UserError("The instances are older than the tables that they come from. Finish plurule build first.")
    stages = workspace.manifest.stages
    thresholds = stages["matches"].notes
    return Provenance(
        embedding_model=stages["scores"].notes["embedding_model"],
        gold_threshold=thresholds["min_score"] if "ambiguous_score" in thresholds else None,
        ambiguous_threshold=thresholds.get("ambiguous_score"),
        verification_model=stages["verdicts"].notes.get("model"),
        max_per_rule=stages["instances"].fingerprint.get("instances.max_per_rule"),
    )
