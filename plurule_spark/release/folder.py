"""Checks on an export's folder: what an earlier export wrote there, and whether it holds Reddit users' content."""

import io
import re

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from plurule_spark import files
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.release.card import CARD, HOLDS_NO_TEXT, HOLDS_TEXT, SIGNATURE, is_unedited
from plurule_spark.schema.instance import SIDES
from plurule_spark.storage.output_folder import OutputFolder

PROMPTS = "prompts.jsonl"
FORMAT_1_PROMPT_KEYS = ("mod_comment_id", "side", "context", "content")  # later exports have a listing
SPLIT_FILE = re.compile(r"(?P<split>train|val|test)(?:\.parquet|_(?:de)?hydrated_clustered\.json\.zst)")


def compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(write_checksum=True)


def card_says(place: str, sentence: str) -> bool:
    """Whether the folder has a dataset card that holds this sentence."""
    system, path = files.locate(f"{place}/{CARD}")
    return system.isfile(path) and sentence.encode() in system.cat_file(path)


def check_text_may_go(place: str) -> None:
    """Refuse a folder whose card says that it holds no Reddit users' content."""
    if card_says(place, HOLDS_NO_TEXT):
        raise UserError(f"{place}/{CARD} says that its folder holds no Reddit users' content. Give another --out.")


def check_holds_no_text(place: str) -> None:
    """Refuse a folder with Reddit users' content in it or one level down, as it is published whole."""
    names = files.names_in(place)
    private = [name for name in names if "_hydrated" in name or name in ("media", PROMPTS)]
    private += [*OutputFolder(place, "report").listed(), *OutputFolder(place, "annotate").listed()]
    private += [
        name for name in names if files.exists(f"{place}/{name}/{PROMPTS}") or card_says(f"{place}/{name}", HOLDS_TEXT)
    ]
    if private or card_says(place, HOLDS_TEXT):
        held = private[0] if private else "an export"
        raise UserError(f"{place} holds {held}, with Reddit users' content. Give this export a folder of its own.")


def looks_like_our_export(name: str, data: bytes) -> bool:
    """Whether a file is encoded as `export` encodes it. The authors' files and edited ones are not."""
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
                {tuple(line) for line in lines} == {FORMAT_1_PROMPT_KEYS}
                and len(lines) == len({line["mod_comment_id"] for line in lines}) * len(SIDES) * len(CONTEXTS)
                and msgspec.json.Encoder().encode_lines(lines) == data
            )
        return compressor().compress(msgspec.json.encode(msgspec.json.decode(zstandard.decompress(data)))) == data
    except (pa.ArrowException, OSError, IndexError, zstandard.ZstdError, msgspec.DecodeError):
        return False


def export_folder(place: str) -> OutputFolder:
    """Open an export's folder. Without a listing, recognise an earlier export by its card and encoding.

    The images of such an export are left as they are.
    """
    folder = OutputFolder(place, "export")
    if not folder.has_hashes:
        names = [PROMPTS]
        if card_says(place, SIGNATURE):
            names += filter(SPLIT_FILE.fullmatch, files.names_in(place))
        folder.adopt([name for name in names if looks_like_our_export(name, folder.read(name))])
        if is_unedited(folder.read(CARD).decode(errors="replace")):
            folder.adopt([CARD])
    return folder
