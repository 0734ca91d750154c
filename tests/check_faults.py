"""A killed driver and a full disk. `make test-faults` runs this."""

import subprocess

import pytest

from plurule_spark.cli import main
from plurule_spark.workspace import Workspace
from tests.clusters import demo_build, instances_in, running, wait_until
from tests.helpers import PLURULE, plurule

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
    ("responses", WRITING),
    ("verdicts", COMMITTED),
    ("instances", WRITING),
]


def test_a_driver_killed_ten_times_ends_with_the_same_instances(finished_demo, tmp_path):
    sample, workspace = finished_demo.place / "sample", tmp_path / "workspace"
    for table, sign in MOMENTS:
        with running([PLURULE, "build", *demo_build(sample, workspace)], tmp_path / "build.log") as build:
            wait_until(lambda: build.poll() is not None or any(workspace.glob(f"{table}/{sign}")), step=0.002)  # noqa: B023
            build.kill()  # the JVM is left to notice, as it is in life
            assert build.wait() == -9, (tmp_path / "build.log").read_text()
        stopped = Workspace(workspace)
        for name, record in stopped.manifest.stages.items():
            assert record.kept == finished_demo.workspace.manifest.stages[name].kept
    assert main(["build", *demo_build(sample, workspace)]) == 0
    assert instances_in(workspace) == instances_in(finished_demo.place)
    for name, record in Workspace(workspace).manifest.stages.items():
        undisturbed = finished_demo.workspace.manifest.stages[name]
        assert (record.kept, record.dropped) == (undisturbed.kept, undisturbed.dropped)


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
