"""What `make pack` writes, on an executor that has only Python. `make test-pack` runs this, on 25 GB of disk."""

import shutil

from tests.clusters import demo_build, instances_in, standalone
from tests.helpers import ROOT


def test_an_executor_with_bare_python_builds_from_the_archive(finished_demo, tmp_path):
    arguments = demo_build(finished_demo.place / "sample", tmp_path / "workspace")
    shipped = {"archives": f"{ROOT}/dist/environment.tar.gz#environment", "executorEnv.PYTHONPATH": "environment"}
    # An unpacked copy outlives a process that is killed, and pytest keeps its folders.
    try:
        with standalone(tmp_path, size=1, has_libraries=False) as cluster:
            with cluster.submit("build", *arguments) as build:
                assert build.wait(600) == 1 and "Ship what `make pack` builds" in cluster.output(), cluster.output()
            with cluster.submit("build", *arguments, options=shipped) as build:
                assert build.wait(1500) == 0, cluster.output()
    finally:
        shutil.rmtree(tmp_path / "work0", ignore_errors=True)
    assert instances_in(tmp_path / "workspace") == instances_in(finished_demo.place)
