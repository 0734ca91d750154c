"""The time and the peak memory of each verb that reads a large workspace."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench import PLURULE, heading, plurule, row
from plurule_spark.storage.workspace import Workspace

# The baseline reads no text, and a function does.
EVAL_WITH_TEXT = """
import sys
from plurule_spark.api import PluRule
def guess(questions):
    return [question.no_rule_label for question in questions]
PluRule(sys.argv[1]).evaluate(guess, limit=1000, name="large-text")
"""
WRITING_VERBS = [
    "report",
    "export",
    "export --format hydrated",
    "export --format parquet",
    "export --format parquet --with-text",
    "export --format prompts --split val",  # all splits would write ten prompts for every instance
    "export --format predictions",
]


def measure(work: str, *command: object, exit_code: int = 0) -> None:
    """Run a command, and print its row. One that ends with another exit code gets the last line of its output."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != exit_code:
            output.seek(0)
            last_line = output.read().strip().rpartition("\n")[2]
            work += f" (exit code {process.returncode}: {last_line[:100]})"
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    row(work, f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{usage.ru_maxrss / 1e6:.1f} GB")


def verbs_on(workspace: Path) -> None:
    """Print a row for each verb on a built workspace. The runs that it makes there are deleted again."""

    def verb(words: str, *arguments: object) -> None:
        measure(f"`{words}`", PLURULE, *words.split(), *arguments, "--workspace", workspace)

    heading("Verb", "Time", "CPU time", "Peak memory")
    batches = Workspace(workspace).batches("instances", ["mod_comment_id"], split="test")
    instance = next(batch for batch in batches if len(batch))[0][0].as_py()
    verb("status")
    verb("show", instance)
    measure("`show` of an unknown id", PLURULE, "show", f"{instance}unknown", "--workspace", workspace, exit_code=1)
    verb("audit")
    verb("eval --model baseline --limit 1000", "--name", "large-baseline")
    measure("`evaluate(function, limit=1000)` in Python", sys.executable, "-c", EVAL_WITH_TEXT, workspace)
    with tempfile.TemporaryDirectory(dir=workspace.parent) as out:
        verb("review", "--out", f"{out}/review.csv")
    for words in WRITING_VERBS:
        with tempfile.TemporaryDirectory(dir=workspace.parent) as out:
            verb(words, "--out", out)
    for name in ("large-baseline", "large-text"):
        plurule("delete-run", name, "--workspace", workspace)
