"""`export`: the benchmark as the authors' files, as Parquet or as prompts."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow.parquet as pq

from plurule_spark import files
from plurule_spark.dataset.counts import dataset_counts
from plurule_spark.dataset.paper_release import is_paper_release
from plurule_spark.dataset.prompts import load_template, prompt
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.release.card import CARD, own_card, release_card
from plurule_spark.release.folder import (
    PROMPTS,
    SPLIT_FILE,
    check_holds_no_text,
    check_text_may_go,
    export_folder,
    packed,
)
from plurule_spark.release.profiles import without_profile_names
from plurule_spark.release.provenance import Provenance, build_provenance
from plurule_spark.release.writing import extras_of, media_paths, release_json
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, SPLITS, Instance
from plurule_spark.settings import Settings
from plurule_spark.storage.output_folder import Copy, OutputFolder
from plurule_spark.storage.workspace import Workspace

FORMATS = ("release", "hydrated", "parquet", "prompts")
REDDIT_CONTENT = ["mod_comment", "submission", "violating_thread", "compliant_thread", "images"]


def provenances(instances: Sequence[Instance], made_by: dict[str, Any]) -> dict[str | None, Provenance]:
    """How each split's labels were made: as its imported file says, or else as the build does."""
    headers = {row.split: made_by for row in instances}
    headers |= {row.split: header for row in instances if (header := extras_of(row).get("file"))}
    return {split: msgspec.convert(header, Provenance, strict=False) for split, header in headers.items()}


def prompt_lines(instances: Sequence[Instance], settings: Settings) -> bytes:
    """The prompt of each instance, side and context level, with its options and its answer, as JSON lines."""
    ending = settings.eval.phrase if settings.eval.phrase_position == "question" else None
    template = load_template(settings.eval.template)
    system = {"system": settings.eval.system} if settings.eval.system else {}
    return msgspec.json.Encoder().encode_lines(
        {
            "mod_comment_id": instance.mod_comment_id,
            "side": side,
            "context": context,
            "split": instance.split,
            **system,
            "content": [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part.name}
                for part in prompt(question_of(instance, side, context), ending, template)
            ],
            "options": instance.options(side),
            "answer": instance.answer(side),
        }
        for context in CONTEXTS
        for instance in instances
        for side in SIDES
    )


def parquet_bytes(instances: Sequence[Instance], with_text: bool) -> bytes:
    left_out = ["release_extras", "drop_reason"]
    if not with_text:
        left_out += [*REDDIT_CONTENT, "has_text"]
    stream = io.BytesIO()
    pq.write_table(to_table(instances, Instance).drop_columns(left_out), stream, compression="zstd")
    return stream.getvalue()


def data_files(
    instances: Sequence[Instance], settings: Settings, form: str, made_by: dict[str, Any], has_text: bool
) -> dict[str, bytes]:
    """The content of an export's data files, by name."""
    if form == "prompts":
        return {PROMPTS: prompt_lines(instances, settings)}
    written = {}
    for split in SPLITS:
        if not (rows := [row for row in instances if row.split == split]):
            continue
        if form == "parquet":
            written[f"{split}.parquet"] = parquet_bytes(rows, has_text)
        else:
            name = f"{split}_{'hydrated' if has_text else 'dehydrated'}_clustered.json.zst"
            written[name] = packed(release_json(rows, made_by, has_text))
    return written


def image_files(workspace: Workspace, instances: Sequence[Instance], form: str) -> dict[str, Copy]:
    """The images to copy into an export, by their path in it."""
    return {
        picture.name if form == "prompts" else path: Copy(f"{workspace.media}/{picture.sha256}", picture.sha256)
        for row in instances
        for picture, path in zip(row.images, media_paths(row), strict=True)
    }


def files_to_keep(folder: OutputFolder, version: str, form: str) -> list[str]:
    """The files of other splits and formats, if they were exported from the same instances."""
    if folder.listing.version != version:
        return []
    if form == "prompts":  # the images at the top went with the earlier prompts
        return [name for name in folder.own if name == CARD or SPLIT_FILE.fullmatch(name) or name.startswith("media/")]
    return list(folder.own)


def export(workspace: Workspace, settings: Settings, out: str, form: str, split: str | None, with_text: bool) -> None:
    """Write the instances to the folder `out` in one of `FORMATS`, with a dataset card."""
    if form not in FORMATS or (with_text and form == "release"):
        raise UserError(f"The formats are {', '.join(FORMATS)}. --with-text goes with parquet; release has no text.")
    workspace.require("instances")
    out, made_by = files.absolute(out), {}
    if not workspace.is_imported:  # an import keeps its files' metadata
        made_by = msgspec.to_builtins(build_provenance(workspace))
    has_text = with_text or form in ("hydrated", "prompts")
    everything = [row for row in workspace.rows("instances", Instance) if row.split]
    version = digest([sorted(map(digest, everything)), made_by])
    if not has_text:
        everything = without_profile_names(everything)
    instances = [row for row in everything if split in (None, row.split)]
    usable = [row for row in instances if row.has_text or form != "prompts"]
    if not usable:
        raise UserError(f"There is no {split or ''} instance to export. For prompts, run plurule hydrate first.")
    if has_text:
        check_text_may_go(out.rpartition("/")[0])
    else:
        check_holds_no_text(out)
    if form == "prompts":  # the other formats replace the card
        check_text_may_go(out)
    folder = export_folder(out)
    kept, written = files_to_keep(folder, version, form), data_files(usable, settings, form, made_by, has_text)
    if form != "prompts":
        for name in filter(SPLIT_FILE.fullmatch, files.names_in(out)):
            if name not in folder.own and name not in written:
                raise folder.refusal(name)  # the card would pass it off as ours
        present = {name: found["split"] for name in [*kept, *written] if (found := SPLIT_FILE.fullmatch(name))}
        counts = [row for row in dataset_counts(workspace, settings) if row.split in present.values()]
        as_parquet = [name for name in SPLITS if f"{name}.parquet" in present]
        if is_paper_release(workspace):
            card = release_card(counts, has_text, as_parquet)
        else:
            covered = [row for row in everything if row.split in present.values()]
            card = own_card(covered, provenances(covered, made_by), counts, has_text, as_parquet)
        written = {CARD: card.encode(), **written}
    images = image_files(workspace, usable, form) if has_text else {}
    # The card goes first, so that a killed export never leaves text beside a card that says there is none.
    removed = folder.write({**written, **images}, kept, version)
    say(f"Wrote {len(usable):,} instances to {out}: {', '.join(written)}")
    if removed:
        say(f"Removed {len(removed):,} file(s) of an earlier export, such as {removed[0]}.")
    if has_text and (without := sum(not row.has_text for row in instances)):
        say(f"{without:,} instances lack text, and are {'left out' if form == 'prompts' else 'marked'}.")
