"""`export`: the benchmark as the authors' files, as Parquet or as prompts."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow.parquet as pq
import zstandard

from plurule_spark import files
from plurule_spark.config import Settings
from plurule_spark.errors import UserError
from plurule_spark.evaluate.prompts import CONTEXTS, prompt
from plurule_spark.instance import SIDES, SPLITS, Instance
from plurule_spark.progress import say
from plurule_spark.release.card import HOLDS_TEXT, SIGNATURE, card
from plurule_spark.release.writing import media_paths, release_json
from plurule_spark.report.dataset import dataset_counts
from plurule_spark.rows import to_table
from plurule_spark.workspace import Workspace

FORMATS = ("release", "hydrated", "parquet", "prompts")
REDDIT_CONTENT = ["mod_comment", "submission", "violating_thread", "compliant_thread", "images"]


def provenance(workspace: Workspace) -> dict[str, Any]:
    stages = workspace.manifest.stages
    if workspace.is_imported:
        return {}
    if workspace.is_outdated("instances"):
        raise UserError("The instances are older than the tables that they come from. Finish plurule build first.")
    return {
        "embedding_model": stages["scores"].notes["embedding_model"],
        "gold_threshold": stages["matches"].notes["min_score"],
        "ambiguous_threshold": stages["matches"].notes["ambiguous_score"],
        "verification_model": stages["verdicts"].notes.get("model"),
    }


def origin_sentence(workspace: Workspace, made_by: dict[str, Any]) -> str:
    if workspace.is_imported:
        return "The labels are those of the imported release files."
    verifier = made_by["verification_model"]
    return (
        f"This is not the authors' release. It is model-labelled: `{made_by['embedding_model']}` matched replies to "
        f"rules at {made_by['gold_threshold']:.5f}, and {f'`{verifier}`' if verifier else 'no model'} verified them."
    )


def prompt_lines(instances: Sequence[Instance], settings: Settings) -> bytes:
    ending = settings.eval.phrase if settings.eval.phrase_position == "question" else None
    return msgspec.json.Encoder().encode_lines(
        {
            "mod_comment_id": instance.mod_comment_id,
            "side": side,
            "context": context,
            "content": [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part.name}
                for part in prompt(instance, side, context, ending)
            ],
        }
        for context in CONTEXTS
        for instance in instances
        for side in SIDES
    )


def parquet_bytes(instances: Sequence[Instance], with_text: bool) -> bytes:
    left_out = ["release_extras", "drop_reason", *([] if with_text else [*REDDIT_CONTENT, "has_text"])]
    pq.write_table(to_table(instances, Instance).drop_columns(left_out), stream := io.BytesIO(), compression="zstd")
    return stream.getvalue()


def export(workspace: Workspace, settings: Settings, out: str, form: str, split: str | None, with_text: bool) -> None:
    if form not in FORMATS or (with_text and form == "release"):
        raise UserError(f"The formats are {', '.join(FORMATS)}. --with-text goes with parquet; release has no text.")
    workspace.require("instances")
    out, made_by, has_text = files.absolute(out), provenance(workspace), with_text or form in ("hydrated", "prompts")
    instances = [row for row in workspace.rows("instances", Instance) if row.split and split in (None, row.split)]
    usable = [row for row in instances if row.has_text or form != "prompts"]
    if not usable:
        raise UserError(f"There is no {split or ''} instance to export. For prompts, run plurule hydrate first.")
    readme = f"{out}/README.md"
    if form != "prompts" and files.exists(readme) and SIGNATURE.encode() not in files.read_bytes(readme):
        raise UserError(f"The dataset card would replace {readme}. Give another --out.")
    if not has_text and (
        private := [name for name in files.names_in(out) if "_hydrated" in name or name in ("media", "prompts.jsonl")]
    ):
        raise UserError(f"{out} holds {private[0]}, with Reddit users' content. Give this export a folder of its own.")
    if not has_text and files.exists(readme) and HOLDS_TEXT.encode() in files.read_bytes(readme):
        raise UserError(f"{out} holds an export with Reddit users' content. Give this export a folder of its own.")
    written = {}
    for name in SPLITS if form != "prompts" else []:
        if not (own := [row for row in usable if row.split == name]):
            continue
        if form == "parquet":
            written[f"{name}.parquet"] = parquet_bytes(own, with_text)
        else:
            document = msgspec.json.encode(release_json(own, made_by, has_text))
            packed = zstandard.ZstdCompressor(write_checksum=True).compress(document)
            written[f"{name}_{'hydrated' if has_text else 'dehydrated'}_clustered.json.zst"] = packed
    if form == "prompts":
        written["prompts.jsonl"] = prompt_lines(usable, settings)
    else:
        counts = [row for row in dataset_counts(workspace, settings) if row.split in {row.split for row in usable}]
        written["README.md"] = card(counts, origin_sentence(workspace, made_by), has_text, form == "parquet").encode()
    for row in usable if has_text else []:
        for picture, path in zip(row.images, media_paths(row), strict=True):
            image = files.read_bytes(f"{workspace.media}/{picture.sha256}")
            files.write_bytes(f"{out}/{picture.name if form == 'prompts' else path}", image)
    for name, content in written.items():
        files.write_bytes(f"{out}/{name}", content)
    say(f"Wrote {len(usable):,} instances to {out}: {', '.join(written)}")
    if has_text and (without := sum(not row.has_text for row in instances)):
        say(f"{without:,} instances lack text, and are {'left out' if form == 'prompts' else 'marked'}.")
