"""Ends a vLLM worker when the command that started it has gone. After a kill -9 it would hold its GPU for good.

vLLM imports this module in each worker, before it loads the weights, and its engine ends when a worker does.
"""

import os
import threading
import time
from contextlib import suppress

import psutil


class Extension:
    """What vLLM's `worker_extension_cls` names. The import is all that is wanted."""


def end_with(owner: int) -> None:
    """Wait until the process `owner` has ended, then exit."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


threading.Thread(target=end_with, args=[int(os.environ["PLURULE_OWNER_PID"])], daemon=True).start()
