"""File operations that work on local paths and on URIs alike."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from plurule_spark.errors import UserError

WORKSPACE_FOLDERS = ("_plurule", "judges", "media", "report")  # beside its Delta tables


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
    if "://" not in text and not text.startswith(("file:", "dbfs:")):
        return LocalFileSystem(), os.path.abspath(os.path.expanduser(text))  # fsspec would split a path at "::"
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
    """The absolute path or full URI, without a trailing slash."""
    system, path = locate(uri)
    return str(path if is_local(system) else system.unstrip_protocol(path)).rstrip("/") or "/"


def list_files(places: Sequence[str]) -> list[File]:
    """List the files at or under these paths, at any depth, each once. Skip hidden files."""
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
        for folder, folders, names in os.walk(root, onerror=reraise, followlinks=True):
            seen.add(os.path.realpath(folder))
            # Archives are often linked together from several disks, and links can loop.
            folders[:] = [
                name
                for name in folders
                if not name.startswith(".") and os.path.realpath(f"{folder}/{name}") not in seen
            ]
            folders[:] = [name for name in folders if not is_workspace_part(folder, name)]
            paths += [f"{folder}/{name}" for name in names if not name.startswith(".")]
    for path in paths:
        status = os.stat(path)
        yield File(path, status.st_size, str(status.st_mtime_ns))


def is_workspace_part(parent: str, name: str) -> bool:
    """Whether a folder belongs to a workspace. A workspace inside an input folder is not an input."""
    if not os.path.isdir(f"{parent}/_plurule"):
        return False
    return name in WORKSPACE_FOLDERS or os.path.isdir(f"{parent}/{name}/_delta_log")


def reraise(error: OSError) -> None:
    raise error


def walk_remote(system: Any, root: str) -> Iterator[File]:
    entries = {root: system.info(root)} if system.isfile(root) else system.find(root, detail=True)
    workspaces = [path.partition("/_plurule/")[0] for path in entries if "/_plurule/" in path]
    tables = {path.partition("/_delta_log/")[0] + "/" for path in entries if "/_delta_log/" in path}
    skipped = (*(f"{folder}/{name}/" for folder in set(workspaces) for name in WORKSPACE_FOLDERS), *tables)
    for path, info in entries.items():
        if path.startswith(skipped):
            continue
        if info["type"] == "file" and not path.rsplit("/", 1)[-1].startswith("."):
            stamps = (info.get(key) for key in ("ETag", "etag", "blob_id", "mtime", "last_modified"))
            yield File(system.unstrip_protocol(path), info["size"] or 0, str(next(filter(None, stamps), "")))


def read_bytes(uri: str) -> bytes:
    system, path = locate(uri)
    return bytes(system.cat_file(path))


def write_bytes(uri: str, data: bytes) -> None:
    """Write a file atomically: readers see the old content or the new, even if the writer dies."""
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
    """Create a new file. If several processes try at once, all but one get FileExistsError."""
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
    """The sorted names in a folder, without hidden ones. A missing folder has none."""
    system, path = locate(folder)
    try:
        names = [entry.rsplit("/", 1)[-1] for entry in system.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(name for name in names if name and not name.startswith("."))


def remove(uri: str) -> None:
    """Delete a file or a folder, if it exists."""
    system, path = locate(uri)
    if not is_local(system):
        for found in system.find(path):
            system.rm_file(found)  # `rm` would take a name such as run[1] for a pattern
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def read_text(uri: str) -> str:
    """Read a UTF-8 file that the user wrote, with or without a byte order mark."""
    try:
        return read_bytes(uri).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{uri} is not UTF-8 text. Save it again as UTF-8.") from None
    except FileNotFoundError:
        raise UserError(f"{uri} does not exist. Check the path.") from None
