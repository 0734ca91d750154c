"""One writer per workspace, on a disk or an object store.

A writer takes the lease by creating the next numbered file, which only one can do, and
rewrites it while it lives. A lease whose holder has died is taken over.
"""

import os
import socket
import threading
import time
from contextlib import suppress

import msgspec
import psutil

from plurule_spark import files
from plurule_spark.errors import UserError

RENEW_SECONDS = 15
EXPIRY_SECONDS = 120


class Holder(msgspec.Struct):
    """The content of a lease file: the process that holds it, and when it was last renewed."""

    host: str
    pid: int
    renewed: float

    def is_alive(self) -> bool:
        if time.time() - self.renewed > EXPIRY_SECONDS:
            return False
        try:
            return self.host != socket.gethostname() or psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class Lease:
    """A context manager that holds a workspace's write lock, and renews it in the background."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.name = ""
        self.released = threading.Event()
        self.renewer = threading.Thread(target=self.keep_renewing, daemon=True)

    def __enter__(self) -> "Lease":
        earlier = files.names_in(self.folder)
        if earlier and (holder := self.holder(earlier[-1])) and holder.is_alive():
            raise self.busy_error(f" (process {holder.pid} on {holder.host})")
        number = int(earlier[-1]) + 1 if earlier else 1
        self.name = f"{number:012}"
        try:
            files.create(f"{self.folder}/{self.name}", self.lease_content(time.time()))
        except FileExistsError:
            raise self.busy_error("") from None
        self.check()
        for name in earlier:
            files.remove(f"{self.folder}/{name}")
        self.renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.released.set()
        self.renewer.join()
        with suppress(Exception):  # on a full disk the lease ends with this process
            files.write_bytes(f"{self.folder}/{self.name}", self.lease_content(0))

    def holder(self, name: str) -> Holder | None:
        """Read a lease file. Return None if it is missing or incomplete."""
        for _ in range(2):
            try:
                return msgspec.json.decode(files.read_bytes(f"{self.folder}/{name}"), type=Holder)
            except (msgspec.DecodeError, FileNotFoundError):
                time.sleep(0.5)  # it is being created, or its creator died doing so
        return None

    def check(self) -> None:
        """Raise if another command has taken the lease over, as after a long pause. Call it before each commit."""
        if files.names_in(self.folder)[-1:] != [self.name]:
            raise self.busy_error("")

    def keep_renewing(self) -> None:
        while not self.released.wait(RENEW_SECONDS):
            with suppress(Exception):  # an object store's client has errors of its own; the next try may work
                files.write_bytes(f"{self.folder}/{self.name}", self.lease_content(time.time()))

    @staticmethod
    def lease_content(renewed: float) -> bytes:
        return msgspec.json.encode(Holder(socket.gethostname(), os.getpid(), renewed))

    @staticmethod
    def busy_error(who: str) -> UserError:
        return UserError(
            f"Another command{who} is writing to this workspace. Wait for it to end. "
            f"If it has died, the workspace is free within {EXPIRY_SECONDS // 60} minutes."
        )
