"""Helpers that run inside tasks, mostly to cut the overhead of Spark's Python workers."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from zipimport import zipimporter


def freeze_libraries() -> None:
    """Exempt the imported libraries from the garbage collection that Spark runs after each task.

    Call it as a task starts. Frozen cycles are never freed, so it acts only after new imports, and is not for tasks
    that load models.
    """
    freeze_once(len(sys.modules))


@cache
def freeze_once(modules: int) -> None:
    gc.freeze()


@contextmanager
def paused_gc() -> Iterator[None]:
    """Collect no garbage during the block. That speeds up work whose objects all stay, such as importing torch."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def forget_archives() -> None:
    """Drop the cached zip importers, which saves the worker's next task a third of a second.

    Call it as a task ends. Spark invalidates the import caches between tasks, and before Python 3.13 the importer
    of every jar then reads its archive's index again. An import that needs an importer makes a new one.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


def visible_gpus() -> list[str]:
    """The GPU addresses in CUDA_VISIBLE_DEVICES. Empty if it is not set."""
    return [address.strip() for address in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if address.strip()]
