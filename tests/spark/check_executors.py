"""Executors that cannot find their GPUs, or cannot start."""

import psutil

from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import EXECUTORS_DYING
from tests.clusters import demo_build, standalone


def test_executors_that_cannot_store_the_jobs_files_end_the_job(tmp_path):
    write_sample(str(sample := tmp_path / "sample"))
    with standalone(tmp_path, size=1) as cluster:
        # As on a full disk, the worker's executors start, and then cannot write Delta's JAR.
        psutil.Process(cluster.workers[0].pid).rlimit(psutil.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with cluster.submit("build", *demo_build(sample, tmp_path / "workspace")) as build:
            assert build.wait(400) == 1
        assert f"plurule: {EXECUTORS_DYING}" in cluster.output() and "File too large" in cluster.output()
