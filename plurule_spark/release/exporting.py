"""`export`: the benchmark as the authors' files, as Parquet or as prompts."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from plurule_spark import files
from plurule_spark.dataset.counts import dataset_counts
from plurule_spark.dataset.groups import groupings
from plurule_spark.dataset.paper_release import is_paper_release
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.release.card import CARD, own_card, release_card
from plurule_spark.release.data_files import data_files
from plurule_spark.release.folder import (
    SPLIT_FILE,
    check_holds_no_text,
    check_text_may_go,
    export_folder,
)
from plurule_spark.release.profiles import profile_renamer
from plurule_spark.release.provenance import Provenance, build_provenance
from plurule_spark.release.spool import Outline, Spool, outline_of
from plurule_spark.release.writing import media_paths
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SPLITS, Instance
from plurule_spark.settings import Settings
from plurule_spark.storage.output_folder import Copy, OutputFolder
from plurule_spark.storage.workspace import Workspace

FORMATS = ("release", "hydrated", "parquet", "prompts")


def provenances(instances: Sequence[Outline], made_by: dict[str, Any]) -> dict[str, Provenance]:
    """How each split's labels were made: as its imported file says, or else as the build does."""
    headers = {row.split: made_by for row in instances}
    headers |= {row.split: row.header for row in instances if row.header}
    return {split: msgspec.convert(header, Provenance, strict=False) for split, header in headers.items()}


def read_instances(
    workspace: Workspace, spool: Spool, split: str | None, has_text: bool
) -> tuple[list[Outline], list[str]]:
    """Put the instances to export into the spool. Return the outlines and the digests of those of every split."""
    rename = profile_renamer([] if has_text else groupings(workspace))
    outlines, digests = [], []
    for row in workspace.stream("instances", Instance):
        if not row.split:
            continue
        digests.append(digest(row))
        instance = rename(row)
        outlines.append(outline := outline_of(instance))
        if split in (None, row.split):
            spool.add(instance, outline)
    return outlines, digests


def image_files(workspace: Workspace, instances: Iterable[Instance], form: str) -> dict[str, Copy]:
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


def card_of(
    workspace: Workspace,
    settings: Settings,
    names: Sequence[str],
    everything: Sequence[Outline],
    made_by: dict[str, Any],
    has_text: bool,
) -> str:
    """The card of a folder that holds the files of these names."""
    present = {name: found["split"] for name in names if (found := SPLIT_FILE.fullmatch(name))}
    counts = [row for row in dataset_counts(workspace, settings) if row.split in present.values()]
    as_parquet = [name for name in SPLITS if f"{name}.parquet" in present]
    if is_paper_release(workspace):
        return release_card(counts, has_text, as_parquet)
    covered = [row for row in everything if row.split in present.values()]
    return own_card(covered, provenances(covered, made_by), counts, has_text, as_parquet)


def export(workspace: Workspace, settings: Settings, out: str, form: str, split: str | None, with_text: bool) -> None:
    """Write the instances to the folder `out` in one of `FORMATS`, with a dataset card."""
    if form not in FORMATS or (with_text and form == "release"):
        raise UserError(f"The formats are {', '.join(FORMATS)}. --with-text goes with parquet; release has no text.")
    workspace.require("instances")
    out, made_by = files.absolute(out), {}
    if not workspace.is_imported:  # an import keeps its files' metadata
        made_by = msgspec.to_builtins(build_provenance(workspace))
    has_text = with_text or form in ("hydrated", "prompts")
    if has_text:
        check_text_may_go(out.rpartition("/")[0])
    else:
        check_holds_no_text(out)
    if form == "prompts":  # the other formats replace the card
        check_text_may_go(out)
    folder = export_folder(out)
    with tempfile.TemporaryDirectory(prefix="plurule-") as scratch:
        with tempfile.TemporaryFile() as file:
            spool = Spool(file)
            everything, digests = read_instances(workspace, spool, split, has_text)
            instances = [row for row in everything if split in (None, row.split)]
            usable = [row for row in instances if row.has_text or form != "prompts"]
            if not usable:
                raise UserError(
                    f"There is no {split or ''} instance to export. For prompts, run plurule hydrate first."
                )
            written: dict[str, bytes | Copy] = {**data_files(scratch, spool, usable, settings, form, made_by, has_text)}
            with_images = spool.instances(row for row in usable if row.has_images)
            images = image_files(workspace, with_images, form) if has_text else {}
        version = digest([sorted(digests), made_by])
        kept = files_to_keep(folder, version, form)
        if form != "prompts":
            for name in filter(SPLIT_FILE.fullmatch, files.names_in(out)):
                if name not in folder.own and name not in written:
                    raise folder.refusal(name)  # the card would pass it off as ours
            card = card_of(workspace, settings, [*kept, *written], everything, made_by, has_text)
            written = {CARD: card.encode(), **written}
        # The card goes first, so that a killed export never leaves text beside a card that says there is none.
        removed = folder.write({**written, **images}, set(kept), version)
    say(f"Wrote {len(usable):,} instances to {out}: {', '.join(written)}")
    if removed:
        say(f"Removed {len(removed):,} file(s) of an earlier export, such as {removed[0]}.")
    if has_text and (without := sum(not row.has_text for row in instances)):
        say(f"{without:,} instances lack text, and are {'left out' if form == 'prompts' else 'marked'}.")
