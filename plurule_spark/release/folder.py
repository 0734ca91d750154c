"""What an export finds in its folder: Reddit users' content, a card that denies any, and earlier exports."""

import io
import re

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from plurule_spark import files
from plurule_spark.dataset.prompts import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.release.card import CARD, HOLDS_NO_TEXT, HOLDS_TEXT, SIGNATURE, is_unedited
from plurule_spark.schema.instance import SIDES
from plurule_spark.storage.output_folder import OutputFolder

PROMPTS = "prompts.jsonl"
SPLIT_FILE = re.compile(r"(?P<split>train|val|test)(?:\.parquet|_(?:de)?hydrated_clustered\.json\.zst)")


def packed(document: object) -> bytes:
    return zstandard.ZstdCompressor(write_checksum=True).compress(msgspec.json.encode(document))


def card_says(place: str, sentence: str) -> bool:
    system, path = files.locate(f"{place}/{CARD}")
    return system.isfile(path) and sentence.encode() in system.cat_file(path)


def check_text_may_go(place: str) -> None:
    if card_says(place, HOLDS_NO_TEXT):
        raise UserError(f"{place}/{CARD} says that its folder holds no Reddit users' content. Give another --out.")


def check_holds_no_text(place: str) -> None:
    """Looks one level down too, since a folder is published with all that is in it."""
    names = files.names_in(place)
    private = [name for name in names if "_hydrated" in name or name in ("media", PROMPTS)]
    private += [*OutputFolder(place, "report").listed(), *OutputFolder(place, "annotate").listed()]
    private += [
        name for name in names if files.exists(f"{place}/{name}/{PROMPTS}") or card_says(f"{place}/{name}", HOLDS_TEXT)
    ]
    if private or card_says(place, HOLDS_TEXT):
        held = private[0] if private else "an export"
        raise UserError(f"{place} holds {held}, with Reddit users' content. Give this export a folder of its own.")


def is_as_exported(name: str, data: bytes) -> bool:
    """Whether a file has the marks of our writer, which the authors' files and those saved again lack."""
    try:
        if name.endswith(".parquet"):
            parquet = pq.ParquetFile(io.BytesIO(data))
            return bool(
                parquet.schema_arrow.names[:4] == ["mod_comment_id", "split", "subreddit", "subreddit_title"]
                and not parquet.schema_arrow.metadata
                and parquet.metadata.row_group(0).column(0).compression == "ZSTD"
            )
        if name == PROMPTS:
            lines = msgspec.json.Decoder(dict).decode_lines(data)
            return (
                {tuple(line) for line in lines} == {("mod_comment_id", "side", "context", "content")}
                and len(lines) == len({line["mod_comment_id"] for line in lines}) * len(SIDES) * len(CONTEXTS)
                and msgspec.json.Encoder().encode_lines(lines) == data
            )
        return packed(msgspec.json.decode(zstandard.decompress(data))) == data
    except (pa.ArrowException, OSError, IndexError, zstandard.ZstdError, msgspec.DecodeError):
        return False


def export_folder(place: str) -> OutputFolder:
    """An export without a listing is known by its card and its files. Its images are left as they are."""
    folder = OutputFolder(place, "export")
    if not folder.has_hashes:
        names = [PROMPTS]
        if card_says(place, SIGNATURE):
            names += filter(SPLIT_FILE.fullmatch, files.names_in(place))
        folder.adopt([name for name in names if is_as_exported(name, folder.read(name))])
        if is_unedited(folder.read(CARD).decode(errors="replace")):
            folder.adopt([CARD])
    return folder
