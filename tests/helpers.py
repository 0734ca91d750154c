import bz2
import gzip
import json
import lzma
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard

ROOT = Path(__file__).parent.parent
PLURULE = str(Path(sys.executable).with_name("plurule"))


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs the public test data at ../shared/{name}")
    return path


def comment(name, parent=None, post="p1", **fields):
    return {
        "id": name,
        "link_id": f"t3_{post}",
        "parent_id": f"t1_{parent}" if parent else f"t3_{post}",
        "subreddit": "Garden",
        "author": "fern",
        "body": f"text of {name}",
        "created_utc": 1_600_000_000,
        "score": 1,
        "distinguished": None,
        "edited": False,
    } | fields


def reply(name, parent, post="p1", **fields):
    return comment(name, parent, post, **{"author": "warden", "distinguished": "moderator"} | fields)


def json_lines(records, **options):
    return "".join(json.dumps(record, **{"separators": (",", ":")} | options) + "\n" for record in records).encode()


def wide_window(data):
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=31)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    packed = stream.compress(data) + stream.flush()
    assert zstandard.get_frame_parameters(packed).window_size == 2**31
    return packed


PACKERS = {".zst": wide_window, ".bz2": bz2.compress, ".xz": lzma.compress, ".gz": gzip.compress, ".jsonl": bytes}


def write_dump(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(PACKERS[path.suffix](records if isinstance(records, bytes) else json_lines(records)))
    return path


def read_zst(path):
    with zstandard.ZstdDecompressor(max_window_size=2**31).stream_reader(path.open("rb")) as stream:
        return stream.read()


def plurule(*arguments, **options):
    return subprocess.run([PLURULE, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def kept(workspace, table, columns=None):
    rows = workspace.select(table, columns and [*columns, "drop_reason"])
    rows = [row for row in rows if row.pop("drop_reason") is None]
    return sorted(rows, key=lambda row: row["mod_comment_id"])
