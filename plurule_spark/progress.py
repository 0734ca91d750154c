"""Messages and progress bars, for work on the driver and for work inside tasks."""

import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from plurule_spark import files

REPORT_SECONDS = 2


def say(message: str) -> None:
    """Print a message without breaking a progress bar."""
    tqdm.write(message, file=sys.stdout)
    sys.stdout.flush()


def bar(label: str, total: int, unit: str) -> "tqdm[Any]":
    """A progress bar. It appears only once the work has lasted a while, and is seldom redrawn in a log file."""
    on_screen = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        leave=False,
        smoothing=0,
        delay=1 if on_screen else 10,
        mininterval=0.2 if on_screen else 10,
    )


class Meter:
    """Reports a task's progress to the driver through a file. An accumulator reports only when the task ends."""

    def __init__(self, folder: str) -> None:
        self.uri = f"{folder}/{uuid.uuid4().hex}"
        self.done = 0
        self.reported = time.monotonic()

    def add(self, amount: int) -> None:
        self.done += amount
        if time.monotonic() - self.reported > REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        self.reported = time.monotonic()
        with suppress(Exception):  # a failed progress report must not fail the task
            files.write_bytes(self.uri, str(self.done).encode())


@contextmanager
def watching(folder: str, progress: "tqdm[Any]", amount: int) -> Iterator[None]:
    """Advance the bar as the meters in `folder` report. When the block ends, it has advanced by `amount`."""
    start, ended = progress.n, threading.Event()

    def poll() -> None:
        while not ended.wait(REPORT_SECONDS):
            with suppress(Exception):
                done = sum(int(files.read_bytes(f"{folder}/{name}")) for name in files.names_in(folder))
                progress.update(max(0, start + min(done, amount) - progress.n))

    watcher = threading.Thread(target=poll, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    progress.update(start + amount - progress.n)
