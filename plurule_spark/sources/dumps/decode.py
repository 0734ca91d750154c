"""Decompressing a file into blocks of whole lines, and detecting a truncated or damaged file."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import Any, BinaryIO

import zstandard
from stringzilla import Str

from plurule_spark import files
from plurule_spark.errors import UserError

BLOCK_BYTES = 1 << 20  # stays in the CPU's cache between decoding and searching
PADDING_BYTES = 16  # the byte filter reads whole words, which can reach past the last line

# zstandard raises no error on a truncated file, nor do bz2 and lzma on a damaged later stream.
# So this mark is appended as one more compressed stream: only a decoder that ended cleanly returns it.
END_MARK = b"\x01end of dump" * 32

# Real dumps have a few NUL bytes before some lines. A download that is unfinished leaves whole disk blocks of them.
UNWRITTEN_BLOCK = bytes(4096)


@cache
def zstd_context() -> zstandard.ZstdDecompressor:
    """The process's one decompressor. Mapping a new 2 GiB window for every file costs more than decoding."""
    return zstandard.ZstdDecompressor(max_window_size=1 << 31)


def open_zstd(source: Any) -> Any:
    return zstd_context().stream_reader(source, read_size=1 << 17, read_across_frames=True, closefd=False)


CODECS: dict[str, tuple[Callable[[Any], Any], bytes]] = {
    "zst": (open_zstd, zstandard.compress(END_MARK)),
    "bz2": (bz2.open, bz2.compress(END_MARK)),
    "xz": (lzma.open, lzma.compress(END_MARK, preset=0)),
    "gz": (gzip.open, gzip.compress(END_MARK)),
}


class MarkedSource:
    """A stream that gives a file's bytes and then the end mark."""

    def __init__(self, stream: BinaryIO, mark: bytes, on_read: Callable[[int], object]) -> None:
        self.stream, self.mark, self.on_read = stream, mark, on_read
        self.failure: OSError | None = None

    def read(self, size: int) -> bytes:
        try:
            data = self.stream.read(size)
        except OSError as error:
            self.failure = error
            raise
        self.on_read(len(data))
        if not data:
            data, self.mark = self.mark[:size], self.mark[size:]
        return data

    def readinto(self, target: memoryview) -> int:
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)


def damaged(uri: str) -> UserError:
    """The error for a truncated or damaged file."""
    return UserError(f"{uri} is cut off or damaged, so none of it was used. Download it again, or move it away.")


def blocks(
    file: files.File, max_line_bytes: int, on_read: Callable[[int], object] = lambda _: None
) -> Generator[tuple[bytearray, int, bool], None, None]:
    """Yield a file as (buffer, length, lacked_newline), where `buffer[:length]` holds whole lines.

    The buffer is reused for the next block. `lacked_newline` is true for a last line that was given its newline
    here. `on_read` is called with the number of compressed bytes of each read.
    """
    open_codec, mark = CODECS.get(file.name.rsplit(".", 1)[-1].lower(), (None, END_MARK))
    if open_codec and not file.size:
        raise damaged(file.uri)
    system, path = files.locate(file.uri)
    source = None
    try:
        with system.open(path, "rb") as stream:
            source = MarkedSource(stream, mark, on_read)
            yield from whole_lines(open_codec(source) if open_codec else source, file.uri, max_line_bytes)
    except (zstandard.ZstdError, lzma.LZMAError, zlib.error, EOFError, OSError) as error:
        if source is None or source.failure or "Allocation error" in str(error):
            raise UserError(f"Cannot read {file.uri}: {error}") from None
        raise damaged(file.uri) from None


def whole_lines(reader: Any, uri: str, max_line_bytes: int) -> Iterator[tuple[bytearray, int, bool]]:
    """Cut a decompressed stream into blocks at line ends, and check that it ends with the end mark."""
    buffer, filled = bytearray(BLOCK_BYTES + PADDING_BYTES), 0
    is_plain = isinstance(reader, MarkedSource)  # no checksum protects an uncompressed file
    while count := reader.readinto(memoryview(buffer)[filled:-PADDING_BYTES]):
        length = buffer.rfind(b"\n", filled, filled + count) + 1
        filled += count
        if is_plain and Str(memoryview(buffer)[:filled]).find(UNWRITTEN_BLOCK) >= 0:
            raise damaged(uri)
        first_line_bytes = buffer.find(b"\n", 0, length) if length else filled - len(END_MARK)
        if first_line_bytes > max_line_bytes:
            if buffer.find(UNWRITTEN_BLOCK, 0, filled) >= 0:
                raise damaged(uri)
            raise UserError(
                f"{uri} has a line of over {max_line_bytes >> 20} MB. "
                "It must hold one JSON record per line; scan.max_line_mb raises the limit."
            )
        if length:
            yield buffer, length, False
            buffer[: filled - length] = buffer[length:filled]
            filled -= length
        elif filled + PADDING_BYTES == len(buffer):
            buffer = buffer + bytes(len(buffer))
    if not buffer.endswith(END_MARK, 0, filled) or buffer.endswith(b"\0\0" + END_MARK, 0, filled):
        raise damaged(uri)
    if length := filled - len(END_MARK):
        buffer[length] = ord("\n")
        yield buffer, length + 1, True
