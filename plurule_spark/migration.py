"""From workspace format 1 to format 2.

A reader upgrades the manifest in memory. The first command that writes stores it, and upgrades the ledgers.
No table is rewritten: the columns that format 2 adds are null in older rows.
"""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from plurule_spark.manifest import SCANNED_TABLES, TABLES, Record, digest

if TYPE_CHECKING:
    from plurule_spark.workspace import Workspace

# Format 1 ignored the takedown marks that dumps have from 2023-11-01 on.
MARKED_FROM = 1_698_796_800
# Digests of the questions that format 1 put to the verifier and to the naming model.
QUESTIONS = {"verdicts": "2ebf0c324cce7468", "clusters": "db8c265c82c31291"}
QWEN_PROMPT = "Instruct: Which rule is this moderator's comment referring to?\nQuery: "


def sources_with_marks(workspace: "Workspace", table: str) -> Iterator[int]:
    """The sources of the rows that may have had a takedown mark. One source can come several times."""
    for part in workspace.parts(table, latest=True):
        column = part.schema.names.index("created_utc")
        for group in range(part.num_row_groups):
            statistics = part.metadata.row_group(group).column(column).statistics
            if statistics and statistics.has_min_max and statistics.max < MARKED_FROM:
                continue
            rows = part.read_row_group(group, ["created_utc", "source"])
            yield from rows.filter(pc.field("created_utc") >= MARKED_FROM)["source"].unique().to_pylist()


def upgrade_ledgers(workspace: "Workspace") -> None:
    """Files that gave no record from 2023-11 on need not be read again."""
    for table in SCANNED_TABLES:
        ledger = workspace.ledger(table)
        if ledger.files:
            for source in ledger.files.keys() - set(sources_with_marks(workspace, table)):
                ledger.files[source].record_version = 2
            workspace.save_ledger(table, ledger)


def has_unchecked_instances(workspace: "Workspace") -> bool:
    """Whether an instance may hold a comment that was taken down. No post or ancestor is newer than these."""
    for batch in workspace.batches(
        "instances", ["mod_comment.created_utc", "compliant_thread.list.element.created_utc"]
    ):
        for comments in (batch["mod_comment"], batch["compliant_thread"].flatten()):
            if (pc.max(comments.field("created_utc")).as_py() or 0) >= MARKED_FROM:
                return True
    return False


def engine_settings(name: str, model_key: str) -> dict[str, Any]:
    """A fingerprint holds these only as part of a digest, so the values that format 1 shipped are tried."""
    backend, _, model_id = name.partition("/")
    for dtype, max_context, split_images in product(["auto", "float32", "bfloat16"], [None, 65536], [True, False]):
        arguments: object = {} if backend == "vllm" else False
        if digest([backend, model_id, None, dtype, max_context, split_images, arguments])[:32] == model_key:
            return {"engine.dtype": dtype, "engine.max_context": max_context, "engine.split_images": split_images}
    return {}


def recover_settings(stages: dict[str, Record]) -> dict[str, Any]:
    """The settings that the tables were made with. After a partial build, the earlier tables are the newer ones."""
    settings: dict[str, Any] = {}
    for table in reversed(TABLES):
        fingerprint = stages[table].fingerprint if table in stages else {}
        settings |= {key: value for key, value in fingerprint.items() if "." in key or key == "seed"}
        for setting, part in (("verify.model", "model"), ("cluster.naming_model", "naming model")):
            if setting in fingerprint and fingerprint.get(part):
                settings |= engine_settings(fingerprint[setting], fingerprint[part])
    return settings


def upgrade_manifest(workspace: "Workspace") -> None:
    manifest = workspace.manifest
    manifest.format = 2
    if workspace.is_imported:
        return
    stages = manifest.stages
    manifest.settings = recover_settings(stages)
    for table in stages.keys() & SCANNED_TABLES:
        must_read_again = next(sources_with_marks(workspace, table), None) is not None
        stages[table].fingerprint["record version"] = 1 if must_read_again else 2
        stages[table].fingerprint["dumps"] = digest(sorted(workspace.ledger(table).files))
    for table in stages.keys() & QUESTIONS:
        stages[table].fingerprint["question"] = QUESTIONS[table]
    if "scores" in stages:
        fingerprint = stages["scores"].fingerprint
        fingerprint["query prompt"] = fingerprint["match.query_prompt"]
        if fingerprint["query prompt"] is None and "qwen3-embedding" in fingerprint["match.model"].lower():
            fingerprint["query prompt"] = QWEN_PROMPT
    if "verdicts" in stages and manifest.settings["verify.model"].startswith("openai/"):
        stages["verdicts"].fingerprint["question"] = None  # its replies were read by a looser rule
    if "images" in stages and "image_gone" in stages["images"].dropped and not manifest.settings["images.folder"]:
        stages["images"].notes["to_retry"] = "all"  # one page in place of an image counted as gone
    if "instances" in stages and has_unchecked_instances(workspace):
        stages["instances"].fingerprint["table comments"] = "unchecked"  # they now count as outdated
