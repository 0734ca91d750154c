"""Executors that cannot find their GPUs, or cannot start."""

from plurule_spark.spark.executors import DISCOVERY_SCRIPT, IMAGE_SCRIPT, gpu_discovery
from tests.helpers import ROOT


def test_kubernetes_finds_gpus_with_the_script_in_its_image():
    lines = (ROOT / "conf/gpu-cluster.properties").read_text().splitlines()
    given = dict(line.split() for line in lines if line.startswith("spark."))
    on_kubernetes = given | {"spark.master": "k8s://https://cluster.invalid"}
    assert gpu_discovery(on_kubernetes) == {DISCOVERY_SCRIPT: IMAGE_SCRIPT}
    assert gpu_discovery(on_kubernetes | {DISCOVERY_SCRIPT: "/own.sh"}) == {}
    assert gpu_discovery(given | {"spark.master": "yarn"}) == {}
