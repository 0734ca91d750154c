"""Sparing Spark's Python workers the chores that they repeat between tasks."""

import gc
import os
import sys
from zipimport import zipimporter


def freeze_libraries() -> None:
    """Call as a task starts. Spark collects garbage after each, and need not walk through what was imported.

    Frozen cycles are never freed, so this acts once, and is not for tasks that load models.
    """
    if not gc.get_freeze_count():
        gc.freeze()


def forget_archives() -> None:
    """Call as a task ends. It saves the worker's next task a third of a second, which is most of a small one.

    Spark invalidates the import caches, and before Python 3.13 each cached importer then reads its
    archive's index again. Every jar has one. An import that needs an importer makes a new one.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


def visible_gpus() -> list[str]:
    """Empty when no GPU is picked out."""
    return [address.strip() for address in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if address.strip()]
