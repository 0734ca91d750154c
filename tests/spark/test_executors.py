"""Executors that cannot find their GPUs, or cannot start."""

import psutil

from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import EXECUTORS_DYING
from plurule_spark.spark.executors import DISCOVERY_SCRIPT, IMAGE_SCRIPT, gpu_discovery
from tests.clusters import demo_build, standalone
from tests.helpers import ROOT


def test_kubernetes_finds_gpus_with_the_script_in_its_image():
    lines = (ROOT / "conf/gpu-cluster.properties").read_text().splitlines()
    given = dict(line.split() for line in lines if line.startswith("spark."))
    on_kubernetes = given | {"spark.master": "k8s://https://cluster.invalid"}
    assert gpu_discovery(on_kubernetes) == {DISCOVERY_SCRIPT: IMAGE_SCRIPT}
    assert gpu_discovery(on_kubernetes | {DISCOVERY_SCRIPT: "/own.sh"}) == {}
    assert gpu_discovery(given | {"spark.master": "yarn"}) == {}


def test_executors_that_cannot_store_the_jobs_files_end_the_job(tmp_path):
    write_sample(str(sample := tmp_path / "sample"))
    with standalone(tmp_path, size=1) as cluster:
        # As on a full disk, the worker's executors start, and then cannot write Delta's JAR.
        psutil.Process(cluster.workers[0].pid).rlimit(psutil.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with cluster.submit("build", *demo_build(sample, tmp_path / "workspace")) as build:
            assert build.wait(400) == 1
        assert f"plurule: {EXECUTORS_DYING}" in cluster.output() and "File too large" in cluster.output()
