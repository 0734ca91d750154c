"""A folder that a command writes into, and that may hold the user's own files too."""

import hashlib
import os
import uuid
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec import Struct

from plurule_spark import files
from plurule_spark.errors import UserError

BLOCK_BYTES = 1 << 20


class Copy(NamedTuple):
    """A file to copy. It is read a block at a time, since it need not fit in memory."""

    uri: str
    sha256: str

    @classmethod
    def of(cls, uri: str) -> "Copy":
        system, path = files.locate(uri)
        sha256 = hashlib.sha256()
        with system.open(path, "rb") as file:
            while block := file.read(BLOCK_BYTES):
                sha256.update(block)
        return cls(uri, sha256.hexdigest())


class Listing(Struct):
    """The content of the hidden file that lists what a command wrote: each file's hashes, by its name."""

    # While a file is being replaced it has two hashes, so that it is still ours if the command is killed.
    sha256: dict[str, list[str]]
    version: str = ""


def sha256_of(content: bytes | Copy) -> str:
    return content.sha256 if isinstance(content, Copy) else hashlib.sha256(content).hexdigest()


class OutputFolder:
    """Writes a command's files without touching the user's.

    A file belongs to the command as long as its hash is the one in the command's hidden listing.
    """

    def __init__(self, place: str, command: str) -> None:
        self.uri, self.command = files.absolute(place), command
        self.system, self.path = files.locate(self.uri)
        self.listing_name = f".plurule-{command}.json"
        self.listing = Listing({})
        if self.system.isfile(f"{self.path}/{self.listing_name}"):
            try:
                found = msgspec.json.decode(self.read(self.listing_name), type=Listing | list[str])
            except msgspec.DecodeError:
                raise UserError(
                    f"{self.uri}/{self.listing_name} is damaged. Delete it, or give another --out."
                ) from None
            # A report of format 1 listed only names.
            self.listing = Listing({name: [] for name in found}) if isinstance(found, list) else found

    @property
    def has_hashes(self) -> bool:
        return any(self.listing.sha256.values())

    def exists(self, name: str) -> bool:
        return self.is_link(name) or self.system.exists(f"{self.path}/{name}")

    def is_link(self, name: str) -> bool:
        return files.is_local(self.system) and os.path.islink(f"{self.path}/{name}")

    def read(self, name: str) -> bytes:
        """Read a file of the folder. A missing file gives empty bytes."""
        return files.read_bytes(f"{self.uri}/{name}") if self.system.isfile(f"{self.path}/{name}") else b""

    def hash_of(self, name: str) -> str:
        """The hash of what `read` would give."""
        is_file = self.system.isfile(f"{self.path}/{name}")
        return sha256_of(Copy.of(f"{self.uri}/{name}") if is_file else b"")

    def listed(self) -> list[str]:
        """The listed files that are still there, changed or not."""
        return [name for name in self.listing.sha256 if ".." not in name.split("/") and self.exists(name)]

    def adopt(self, names: Collection[str]) -> None:
        """Treat these files as the command's own. They were written before listings had hashes."""
        self.own.update({name: self.hash_of(name) for name in names if not self.is_link(name)})

    @cached_property
    def own(self) -> dict[str, str]:
        """The hashes, by name, of the files that the command wrote and that are unchanged since."""
        now = {name: self.hash_of(name) for name in self.listed() if not self.is_link(name)}
        return {name: sha256 for name, sha256 in now.items() if sha256 in self.listing.sha256[name]}

    def refusal(self, name: str) -> UserError:
        """The error for a file that is in the way and is not the command's own."""
        return UserError(
            f"{self.uri}/{name} was not written by plurule {self.command}, or has been changed since. "
            "Nothing was written. Move it away, or give another --out."
        )

    def check_folders(self, names: Collection[str]) -> None:
        """Refuse if a file stands where one of these names needs a folder."""
        if not files.is_local(self.system):
            return
        parents = {parent for name in names for parent in PurePosixPath(f"{self.path}/{name}").parents}
        for parent in sorted(map(str, parents)):
            if os.path.lexists(parent) and not os.path.isdir(parent):
                raise UserError(f"{parent} is not a folder. Nothing was written. Move it away, or give another --out.")

    def write(self, contents: Mapping[str, bytes | Copy], keep: Collection[str] = (), version: str = "") -> list[str]:
        """Write `contents` in order, or refuse and write nothing if a user's file is in the way.

        Delete the command's other files, except those in `keep`, and return their names.
        """
        self.check_folders(contents)
        new = {}
        for name, content in contents.items():
            if name in self.own or not self.exists(name):
                new[name] = sha256_of(content)
            elif self.hash_of(name) != sha256_of(content):  # an equal file will do, and stays the user's
                raise self.refusal(name)
        stale = [name for name in self.own if name not in contents and name not in keep]
        old_and_new = {name: [sha256] for name, sha256 in self.own.items()}
        for name, sha256 in new.items():
            old_and_new.setdefault(name, []).append(sha256)
        self.save(Listing(old_and_new))
        for name in stale:
            files.remove(f"{self.uri}/{name}")
            del self.own[name]
        for name, sha256 in new.items():
            if self.own.get(name) != sha256:
                content = contents[name]
                if isinstance(content, Copy):
                    self.copy(content.uri, name)
                else:
                    files.write_bytes(f"{self.uri}/{name}", content)
                self.own[name] = sha256
        self.save(Listing({name: [sha256] for name, sha256 in self.own.items()}, version))
        return stale

    def copy(self, uri: str, name: str) -> None:
        """Copy a file into the folder. It gets its name only once it is whole."""
        system, path = files.locate(uri)
        target = f"{self.path}/{name}"
        if not files.is_local(self.system):
            if files.is_local(system):
                self.system.put_file(path, target)
            else:  # an image, from one store to another
                self.system.pipe_file(target, files.read_bytes(uri))
            return
        os.makedirs(os.path.dirname(target), exist_ok=True)
        partial = f"{self.path}/.{uuid.uuid4().hex}"
        try:
            system.get_file(path, partial)
            os.replace(partial, target)
        finally:
            files.remove(partial)

    def save(self, listing: Listing) -> None:
        files.write_bytes(f"{self.uri}/{self.listing_name}", msgspec.json.encode(listing))
        self.listing = listing
