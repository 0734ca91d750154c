"""An export's data files, written piece by piece into a temporary folder."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec
import pyarrow.parquet as pq

from plurule_spark.dataset.prompts import load_template, prompt
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.progress import say
from plurule_spark.release.folder import PROMPTS, compressor
from plurule_spark.release.spool import Outline, Spool
from plurule_spark.release.writing import release_json
from plurule_spark.schema.arrow import ROWS_PER_BATCH, to_table
from plurule_spark.schema.instance import SIDES, SPLITS, Instance
from plurule_spark.settings import Settings
from plurule_spark.sources.rules import MAX_DOCUMENT_BYTES
from plurule_spark.storage.output_folder import Copy

REDDIT_CONTENT = ["mod_comment", "submission", "violating_thread", "compliant_thread", "images"]


def prompt_lines(instances: Iterable[Instance], settings: Settings, context: str) -> Iterator[bytes]:
    """The prompt of each instance and side at this level, with its options and its answer, as JSON lines."""
    ending = settings.eval.phrase if settings.eval.phrase_position == "question" else None
    template = load_template(settings.eval.template)
    system = {"system": settings.eval.system} if settings.eval.system else {}
    for instance in instances:
        for side in SIDES:
            line = {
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
            yield msgspec.json.encode(line) + b"\n"


def write_parquet(file: IO[bytes], spool: Spool, instances: Sequence[Outline], with_text: bool) -> None:
    left_out = ["release_extras", "drop_reason"]
    if not with_text:
        left_out += [*REDDIT_CONTENT, "has_text"]
    schema = to_table([], Instance).drop_columns(left_out).schema
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for start in range(0, len(instances), ROWS_PER_BATCH):
            rows = spool.instances(instances[start : start + ROWS_PER_BATCH])
            writer.write_table(to_table(rows, Instance).drop_columns(left_out))


def write_compressed(file: IO[bytes], pieces: Iterable[bytes]) -> bool:
    """Write a document with zstd. Return whether it is small enough for `import`."""
    with tempfile.TemporaryFile() as plain:
        plain.writelines(pieces)
        size = plain.tell()
        plain.seek(0)
        if size > MAX_DOCUMENT_BYTES:
            compressor().copy_stream(plain, file, size)
            return False
        # In one call, since a stream gives other bytes, which `looks_like_our_export` would not recognise.
        file.write(compressor().compress(plain.read()))
        return True


def data_files(
    folder: str,
    spool: Spool,
    instances: Sequence[Outline],
    settings: Settings,
    form: str,
    made_by: dict[str, Any],
    has_text: bool,
) -> dict[str, Copy]:
    """Write an export's data files into a local folder, and return them by name."""
    if form == "prompts":
        with open(f"{folder}/{PROMPTS}", "wb") as file:
            for context in CONTEXTS:
                file.writelines(prompt_lines(spool.instances(instances), settings, context))
        return {PROMPTS: Copy.of(file.name)}
    ending = ".parquet" if form == "parquet" else f"_{'hydrated' if has_text else 'dehydrated'}_clustered.json.zst"
    written = {}
    for split in SPLITS:
        if not (rows := [row for row in instances if row.split == split]):
            continue
        name = split + ending
        with open(f"{folder}/{name}", "wb") as file:
            if form == "parquet":
                write_parquet(file, spool, rows, has_text)
            elif not write_compressed(file, release_json(spool, rows, made_by, has_text)):
                say(f"{name} holds over 1 GB of JSON, so plurule import will refuse it. Parquet suits this size.")
        written[name] = Copy.of(file.name)
    return written
