"""Paths and URIs, treated alike."""

import os
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from plurule_spark.errors import UserError


class File(NamedTuple):
    uri: str
    size: int
    stamp: str  # changes when the content does

    @property
    def name(self) -> str:
        return self.uri.rsplit("/", 1)[-1]


def locate(uri: str | os.PathLike[str]) -> tuple[Any, str]:
    """The file system of a path or URI, and the path on it."""
    text = os.fspath(uri)
    try:
        # Another process may have written since this one last looked.
        options = {"use_listings_cache": False} if text.startswith("s3") else {}
        system, path = fsspec.core.url_to_fs(text, **options)
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot open {text}: {error}. For s3:// install the s3 extra.") from None
    return system, path


def is_local(system: Any) -> bool:
    return isinstance(system, LocalFileSystem)


def absolute(uri: str | os.PathLike[str]) -> str:
    system, path = locate(uri)
    return str(path if is_local(system) else system.unstrip_protocol(path)).rstrip("/") or "/"


def list_files(places: Sequence[str]) -> list[File]:
    """The files at or under these places, at any depth, each once. Hidden ones are passed over."""
    found = {}
    for place in places:
        system, root = locate(place)
        if not system.exists(root):
            raise UserError(f"{place} does not exist. Check the path.")
        for file in walk_local(root) if is_local(system) else walk_remote(system, root):
            found[file.uri] = file
    return sorted(found.values())


def walk_local(root: str) -> Iterator[File]:
    paths = [root]
    if os.path.isdir(root):
        paths, seen = [], set()
        for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
            seen.add(os.path.realpath(folder))
            # Archives are often linked together from several disks, and links can loop.
            folders[:] = [
                name
                for name in folders
                if not name.startswith(".") and os.path.realpath(f"{folder}/{name}") not in seen
            ]
            paths += [f"{folder}/{name}" for name in names if not name.startswith(".")]
    for path in paths:
        status = os.stat(path)
        yield File(path, status.st_size, str(status.st_mtime_ns))


def refuse(error: OSError) -> None:
    raise error


def walk_remote(system: Any, root: str) -> Iterator[File]:
    entries = {root: system.info(root)} if system.isfile(root) else system.find(root, detail=True)
    for path, info in entries.items():
        if info["type"] == "file" and not path.rsplit("/", 1)[-1].startswith("."):
            marks = (info.get(key) for key in ("ETag", "etag", "blob_id", "mtime", "last_modified"))
            yield File(system.unstrip_protocol(path), info["size"] or 0, str(next(filter(None, marks), "")))


def read_bytes(uri: str) -> bytes:
    system, path = locate(uri)
    return bytes(system.cat_file(path))


def write_bytes(uri: str, data: bytes) -> None:
    """Readers see the old content or the new, whenever the writer dies."""
    system, path = locate(uri)
    if not is_local(system):
        system.pipe_file(path, data)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{os.path.dirname(path)}/.{uuid.uuid4().hex}"
    try:
        system.pipe_file(partial, data)
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def create(uri: str, data: bytes) -> None:
    """Raises FileExistsError for all but one of the processes that try."""
    system, path = locate(uri)
    if not is_local(system):
        try:
            system.pipe_file(path, data, mode="create")
        except OSError as error:
            # Servers other than Amazon's word the failed condition in their own ways.
            raise (FileExistsError(uri) if system.exists(path) else error) from None
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as file:
        file.write(data)


def exists(uri: str) -> bool:
    system, path = locate(uri)
    return bool(system.exists(path))


def names_in(folder: str) -> list[str]:
    system, path = locate(folder)
    try:
        names = [entry.rsplit("/", 1)[-1] for entry in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(name for name in names if name and not name.startswith("."))


def remove(uri: str) -> None:
    system, path = locate(uri)
    if not is_local(system):
        if paths := system.find(path):
            system.rm(paths)
    elif os.path.lexists(path):
        system.rm([path], recursive=True)


def read_text(uri: str) -> str:
    """A file that a person wrote."""
    try:
        return read_bytes(uri).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{uri} is not UTF-8 text. Save it again as UTF-8.") from None
    except FileNotFoundError:
        raise UserError(f"{uri} does not exist. Check the path.") from None
