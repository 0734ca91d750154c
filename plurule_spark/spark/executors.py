"""Two gaps in Spark's cluster managers: finding a pod's GPUs, and giving up on executors that cannot start."""

import re
import threading
import time
from contextlib import suppress
from typing import Any

from plurule_spark.errors import EXECUTORS_DYING

DISCOVERY_SCRIPT = "spark.executor.resource.gpu.discoveryScript"
SHIPPED_SCRIPT = "./find-gpus.sh"
IMAGE_SCRIPT = "/opt/spark/examples/src/main/scripts/getGpusResources.sh"
MAX_FAILED_STARTS = 5
NO_FAULT = re.compile("killed by driver|decommission|worker lost|worker shutting down", re.I)


def gpu_discovery(given: dict[str, str]) -> dict[str, str]:
    """The Spark options that make a Kubernetes pod use the GPU discovery script in Spark's image.

    A pod looks for its GPUs before it fetches `spark.files`, so it cannot run the script that we ship.
    """
    if given.get("spark.master", "").startswith("k8s://") and given.get(DISCOVERY_SCRIPT) == SHIPPED_SCRIPT:
        return {DISCOVERY_SCRIPT: IMAGE_SCRIPT}
    return {}


def failed_starts(context: Any) -> list[str]:
    """Where and why executors died before their first task. `context` is the JVM's."""
    executors, failures = context.statusStore().executorList(False).iterator(), []
    while executors.hasNext():
        executor = executors.next()
        reason = executor.removeReason()
        if reason.isDefined() and not executor.totalTasks() and not NO_FAULT.search(reason.get()):
            failures.append(f"{executor.hostPort()}: {' '.join(reason.get().split())[:200]}")
    return failures


def watch_executors(context: Any) -> None:
    """Cancel every job once too many executors have failed to start.

    A standalone master forgets earlier failures whenever a new executor's process is launched, so it
    replaces for ever those that die while they fetch the job's files.
    """
    from py4j.protocol import Py4JError

    def watch() -> None:
        with suppress(Py4JError, OSError):  # the JVM has ended
            while not context.isStopped():
                if len(failures := failed_starts(context)) >= MAX_FAILED_STARTS:
                    for job in context.statusTracker().getActiveJobIds():
                        context.cancelJob(job, f"{EXECUTORS_DYING} One was at {failures[-1]}")
                time.sleep(5)

    threading.Thread(target=watch, daemon=True).start()
