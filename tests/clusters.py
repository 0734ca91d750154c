"""A standalone cluster on loopback, and the demo's build as a command."""

import json
import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyspark

from plurule_spark.demo.sample import load_sample
from plurule_spark.schema.instance import Instance
from plurule_spark.storage.workspace import Workspace
from tests.helpers import ROOT
from tests.servers import free_port

SPARK_BIN = Path(pyspark.__file__).parent / "bin"
# The workers' GPUs do not exist, and a task refuses one that it cannot use. Spark still schedules by them.
DAEMON_WITHOUT_GPUS = """
from pyspark import TaskContext, daemon

TaskContext.resources = lambda self: {}
daemon.manager()
"""


def demo_settings(sample):
    return ["--conf", "demo", "--set", f"images.folder={sample}/images"]


def demo_build(sample, workspace):
    inputs = ["--dumps", f"{sample}/dumps", "--rules", f"{sample}/rules.jsonl"]
    return [
        *inputs,
        "--subreddits",
        ",".join(load_sample().subreddits),
        "--workspace",
        str(workspace),
        *demo_settings(sample),
    ]


def instances_in(workspace):
    return sorted(Workspace(workspace).rows("instances", Instance), key=lambda row: row.mod_comment_id)


def wait_until(condition, seconds=300, step=0.1):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(step)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, **options):
    """Ends the process, and all that it started, on the way out."""
    with (
        open(log, "a") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            process.kill()


def python_without_checkout(folder, has_libraries):
    """The editable install is a .pth file among the libraries, which it does not read."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "daemon_without_gpus.py").write_text(DAEMON_WITHOUT_GPUS)
    if has_libraries:
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    # A module, because an editable install leaves a folder of the package's name that holds only conf/.
    probe = subprocess.run([python, "-I", "-c", "import plurule_spark.errors"], capture_output=True, text=True)
    assert "ModuleNotFoundError" in probe.stderr
    return python


@contextmanager
def standalone(folder, size=2, has_libraries=True):
    """A master and its workers, each with one core and one declared GPU, of which Python tasks are not told."""
    subprocess.run(["make", "-s", "-C", ROOT, "wheel"], check=True)
    python, port = python_without_checkout(folder / "python", has_libraries), free_port()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "PYSPARK"))}
    env |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(SPARK_BIN.parent), "PYSPARK_PYTHON": str(python)}
    env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"  # five JVMs would spend two cores on compiling
    if not has_libraries:
        env["PYSPARK_DRIVER_PYTHON"] = sys.executable
    master, workers = f"spark://127.0.0.1:{port}", []
    (folder / "events").mkdir()

    def daemon(name, role, *arguments, options=""):
        command = [SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{role.lower()}.{role}", "--host", "127.0.0.1"]
        own = env | {"SPARK_DAEMON_JAVA_OPTS": f"-Dspark.master.rest.enabled=false {options}"}
        return running([*command, "--webui-port", free_port(), *arguments], folder / f"{name}.log", env=own, cwd=folder)

    def submit(job, *arguments, options=()):
        sized = {"executor.cores": 1, "executor.memory": "1g", "driver.memory": "2g", "sql.shuffle.partitions": 2}
        sized |= {"databricks.delta.snapshotPartitions": 1, "ui.enabled": "false", "driver.host": "127.0.0.1"}
        sized |= {
            "python.daemon.module": "daemon_without_gpus",
            "eventLog.enabled": "true",
            "eventLog.dir": folder / "events",
            "eventLog.compress": "false",
            **dict(options),
        }
        command = [SPARK_BIN / "spark-submit", "--master", master, "--properties-file", "conf/gpu-cluster.properties"]
        command += [part for key, value in sized.items() for part in ("--conf", f"spark.{key}={value}")]
        command += ["--py-files", ROOT / "dist/plurule_spark.zip", ROOT / f"jobs/{job}.py", *arguments]
        return running(command, folder / "submit.log", env=env, cwd=folder)

    (folder / "conf").symlink_to(ROOT / "conf")
    with ExitStack() as stack:
        stack.enter_context(daemon("master", "Master", "--port", port))
        wait_until(lambda: is_listening(port))
        for number in range(size):
            gpus = folder / f"gpus{number}.json"
            gpus.write_text(
                json.dumps(
                    [{"id": {"componentName": "spark.worker", "resourceName": "gpu"}, "addresses": [str(number)]}]
                )
            )
            declared = f"-Dspark.worker.resource.gpu.amount=1 -Dspark.worker.resourcesFile={gpus}"
            arguments = ["--cores", 1, "--memory", "2g", "--work-dir", folder / f"work{number}", master]
            workers.append(stack.enter_context(daemon(f"worker{number}", "Worker", *arguments, options=declared)))
        yield SimpleNamespace(
            submit=submit, workers=workers, output=lambda: (folder / "submit.log").read_text()[-3000:]
        )
