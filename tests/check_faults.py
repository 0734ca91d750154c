"""A killed driver, an executor or a month that comes late, and a full disk. `make test-faults` runs this."""

import bz2
import json
import random
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from plurule_spark.cli import main
from plurule_spark.sources.dumps.scan_tasks import LEAST_TASK_BYTES
from plurule_spark.storage.workspace import Workspace
from tests.clusters import demo_build, instances_in, running, standalone, wait_until
from tests.helpers import PLURULE, comment, json_lines, plurule, read_zst, reply, write_dump

WRITING, COMMITTED = "*.parquet", "_delta_log/*0.json"
# While a table's files are being written, or between its commit and its record in the manifest.
MOMENTS = [
    ("mod_replies", WRITING),
    ("comments", COMMITTED),
    ("submissions", WRITING),
    ("candidates", COMMITTED),
    ("embeddings", COMMITTED),
    ("threads", WRITING),
    ("pairs", COMMITTED),
    ("verdicts", COMMITTED),
    ("splits", COMMITTED),
    ("instances", WRITING),
]


def funnel(workspace):
    return {name: (record.kept, record.dropped) for name, record in Workspace(workspace).manifest.stages.items()}


@pytest.mark.parametrize(("table", "sign"), MOMENTS)
def test_a_build_whose_driver_is_killed_ends_with_the_same_instances(finished_demo, tmp_path, table, sign):
    workspace = tmp_path / "workspace"
    arguments = ["build", *demo_build(finished_demo.place / "sample", workspace)]
    with running([PLURULE, *arguments], tmp_path / "build.log") as build:
        wait_until(lambda: build.poll() is not None or any(workspace.glob(f"{table}/{sign}")), step=0.002)
        build.kill()  # the JVM is left to notice, as it is in life
        assert build.wait() == -9, (tmp_path / "build.log").read_text()
    undisturbed = funnel(finished_demo.place)
    assert all(counts == undisturbed[name] for name, counts in funnel(workspace).items())
    assert main(arguments) == 0
    assert instances_in(workspace) == instances_in(finished_demo.place)
    assert funnel(workspace) == undisturbed


def test_a_month_added_later_gives_the_instances_of_a_fresh_build(finished_demo, tmp_path):
    sample, workspace = shutil.copytree(finished_demo.place / "sample", tmp_path / "sample"), tmp_path / "workspace"
    lines = read_zst(sample / "dumps/RC_2021-03.zst").splitlines(keepends=True)
    # Threads go on in the later file: some replies are parted from their parents, and some pairs from each other.
    later = set(random.Random(0).sample(range(len(lines) - 1), len(lines) // 4))
    write_dump(sample / "dumps/RC_2021-03.zst", b"".join(line for n, line in enumerate(lines) if n not in later))
    arguments = ["build", *demo_build(sample, workspace)]
    assert main(arguments) == 0
    assert instances_in(workspace) != instances_in(finished_demo.place)

    write_dump(sample / "dumps/RC_2021-04.zst", b"".join(lines[n] for n in sorted(later)))
    splits = {row.submission_id: row.split for row in instances_in(workspace) if row.split}
    assert main(arguments) == 0
    assert all(row.split == splits.get(row.submission_id, row.split) for row in instances_in(workspace) if row.split)
    assert main([*arguments, "--force", "instances"]) == 0
    assert instances_in(workspace) == instances_in(finished_demo.place)
    assert funnel(workspace) == funnel(finished_demo.place)
    assert Workspace(workspace).manifest.stages["mod_replies"].notes["files_read"] == 1
    assert set(Workspace(workspace).count_by("embeddings", "key").values()) == {1}


def test_a_late_executor_gets_work_and_a_crash_loses_only_the_files_in_progress(tmp_path):
    dumps, workspace, count = tmp_path / "dumps", tmp_path / "workspace", 14
    dumps.mkdir()
    # Slow to decode, and large enough for each file to be a task.
    padding = bz2.compress(json_lines([comment("c1", body=random.Random(0).randbytes(LEAST_TASK_BYTES).hex())]))
    for number in range(count):
        (dumps / f"part{number}_comments.bz2").write_bytes(
            bz2.compress(json_lines([reply(f"m{number}", "c1")])) + padding
        )
    arguments = ["--dumps", dumps, "--workspace", workspace, "--until", "mod_replies"]

    def finished():
        """A lost executor's Python worker may finish a file that Spark then has read again, so each counts once."""
        receipts = workspace.glob("_plurule/scans/mod_replies/staging/receipts/*.json")
        return len({source for receipt in receipts for source in json.loads(receipt.read_bytes())["files"]})

    with standalone(tmp_path) as cluster:
        early, late = (psutil.Process(worker.pid) for worker in cluster.workers)
        late.suspend()
        with cluster.submit(
            "build", *arguments, options={"scheduler.maxRegisteredResourcesWaitingTime": "1s"}
        ) as build:
            wait_until(lambda: build.poll() is not None or finished())
            (executor,) = (own for own in early.children() if own.name() == "java")
            executor.suspend()
            before = finished()
            late.resume()
            wait_until(lambda: build.poll() is not None or finished() >= before + 3)
            assert build.poll() is None, cluster.output()
            with suppress(psutil.NoSuchProcess):  # on a slow machine Spark has given up on it by now
                executor.kill()
            wait_until(lambda: build.poll() is not None or finished() >= before + 5)
        saved = finished()  # the driver was killed on leaving the block
        assert before + 5 <= saved < count
        with cluster.submit("build", *arguments) as build:
            assert build.wait(600) == 0, cluster.output()
    record = Workspace(workspace).manifest.stages["mod_replies"]
    assert record.notes["files_read"] <= count - saved
    assert (record.kept, record.dropped) == (count, {"not_a_moderator": count})


def test_a_full_disk_is_named_and_the_build_resumes(finished_demo, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=260k", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        arguments = ["build", *demo_build(finished_demo.place / "sample", disk / "workspace")]
        failed = plurule(*arguments)
        assert failed.returncode == 1 and "The disk is full" in failed.stderr and "\tat " not in failed.stderr
        assert "mod_replies" in Workspace(disk / "workspace").manifest.stages
        subprocess.run(["mount", "-o", "remount,size=100m", disk], check=True)
        assert main(arguments) == 0
        assert instances_in(disk / "workspace") == instances_in(finished_demo.place)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
