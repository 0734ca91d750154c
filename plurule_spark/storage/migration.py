"""From workspace format 1 to format 2.

The manifest and the ledgers are upgraded as they are read, and stored by the next command that writes them.
No table is rewritten: the columns that format 2 adds are null in older rows.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from plurule_spark import files
from plurule_spark.schema.digest import digest
from plurule_spark.settings import PAPER_METHOD_VERIFIER, SMALL_EMBEDDER
from plurule_spark.storage import delta
from plurule_spark.storage.ledger import SCANNED_TABLES, Ledger
from plurule_spark.storage.manifest import Manifest, StageRecord

# Format 1 ignored the takedown marks that dumps have from 2023-11-01 on.
MARKED_FROM = 1_698_796_800
# Digests of the questions that format 1 put to the verifier and to the naming model.
QUESTIONS = {"verdicts": "2ebf0c324cce7468", "clusters": "db8c265c82c31291"}
QWEN_PROMPT = "Instruct: Which rule is this moderator's comment referring to?\nQuery: "
# How format 1 worked, where today's default is another.
FORMAT_1_SETTINGS = {"candidates.team_notices": False, "candidates.max_discussion_days": None, "match.method": "paper"}


def read(uri: str, columns: list[str], condition: str | None = None) -> Iterator[pa.RecordBatch]:
    """Stream these columns of a table, or nothing if it does not exist."""
    if delta.latest_version(uri) is not None:
        yield from delta.read(delta.open_table(uri), columns, condition)


def upgrade_ledger(ledger: Ledger, table_uri: str) -> None:
    """Mark as up to date the files that gave no record from 2023-11 on. The next scan reads the others again."""
    may_have_marks = set()
    for batch in read(table_uri, ["source"], f"created_utc >= {MARKED_FROM}"):
        may_have_marks.update(batch["source"].unique().to_pylist())
    for source in ledger.files.keys() - may_have_marks:
        if not ends_in_zeros(ledger.files[source].uri):
            ledger.files[source].record_version = 2


def ends_in_zeros(uri: str) -> bool:
    """Whether this is an unfinished download of plain text, which format 1 accepted."""
    if uri.lower().endswith((".zst", ".bz2", ".xz", ".gz")) or not files.exists(uri):
        return False
    system, path = files.locate(uri)
    return bool(system.size(path) > 2 and system.cat_file(path, start=-2) == b"\0\0")


def has_unchecked_instances(workspace_uri: str) -> bool:
    """Whether an instance may hold a comment whose takedown mark format 1 ignored.

    Only the reply and the compliant thread are checked, since no post or violating comment is newer than the reply.
    """
    for batch in read(f"{workspace_uri}/instances", ["mod_comment", "compliant_thread"]):
        for comments in (batch["mod_comment"], batch["compliant_thread"].flatten()):
            if (pc.max(comments.field("created_utc")).as_py() or 0) >= MARKED_FROM:
                return True
    return False


def recover_settings(stages: dict[str, StageRecord]) -> dict[str, Any]:
    """The settings that the tables were made with. After a partial build, the earlier tables are the newer ones."""
    settings: dict[str, Any] = {}
    for record in reversed(stages.values()):
        fingerprint = record.fingerprint
        settings |= {key: value for key, value in fingerprint.items() if "." in key or key == "seed"}
    return settings


def upgrade_matching(stages: dict[str, StageRecord]) -> None:
    """Name the paper's method, and unset the models that were its defaults, so that `cited` can bring its own."""
    for table in stages.keys() & {"candidates", "scores", "matches", "verdicts"}:
        stages[table].fingerprint["match.method"] = "paper"
    for record in stages.values():
        for key, default in (("match.model", SMALL_EMBEDDER), ("verify.model", PAPER_METHOD_VERIFIER)):
            if record.fingerprint.get(key) == default:
                record.fingerprint[key] = None
    if "matches" in stages:
        fingerprint = stages["matches"].fingerprint
        fingerprint["table subreddits"] = stages["scores"].fingerprint["table subreddits"]


def upgrade_manifest(manifest: Manifest, workspace_uri: str, read_ledger: Callable[[str], Ledger]) -> None:
    """Add the remembered settings, and the parts that format 2 adds to the fingerprints."""
    manifest.format = 2
    if manifest.is_imported:
        return
    stages = manifest.stages
    upgrade_matching(stages)
    manifest.settings = (recover_settings(stages) | FORMAT_1_SETTINGS) if stages else {}
    for table in stages.keys() & SCANNED_TABLES:
        scanned = read_ledger(table).files
        stages[table].fingerprint["record version"] = min((file.record_version for file in scanned.values()), default=2)
        stages[table].fingerprint["dumps"] = digest(sorted(scanned))
    for table in stages.keys() & QUESTIONS:
        stages[table].fingerprint["question"] = QUESTIONS[table]
    for table in stages.keys() & {"mod_replies", "candidates"}:
        stages[table].fingerprint["candidates.team_notices"] = False
    if "instances" in stages:
        # It concerns only comments that are marked as removed, and instances with such marks are rebuilt anyway.
        stages["instances"].fingerprint["instances.drop_personal_information"] = True
    if "candidates" in stages:
        stages["candidates"].fingerprint["candidates.allow_unknown_edits"] = False
    if "scores" in stages:
        fingerprint = stages["scores"].fingerprint
        fingerprint["query prompt"] = fingerprint["match.query_prompt"]
        if fingerprint["query prompt"] is None and "qwen3-embedding" in (fingerprint["match.model"] or "").lower():
            fingerprint["query prompt"] = QWEN_PROMPT
    if "images" in stages and "image_gone" in stages["images"].dropped and not manifest.settings["images.folder"]:
        stages["images"].notes["to_retry"] = "all"  # one page in place of an image counted as gone
    if "instances" in stages and has_unchecked_instances(workspace_uri):
        stages["instances"].fingerprint["table comments"] = "unchecked"  # they now count as outdated
