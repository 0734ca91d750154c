"""spark-submit on a real standalone cluster, whose Python cannot see the checkout."""

import json

import psutil

from plurule_spark.schema.runs import Prediction, Run
from plurule_spark.storage.workspace import Workspace
from tests.clusters import demo_build, demo_settings, instances_in, standalone, wait_until


def labels(workspace):
    """SmolVLM's labels. The demo also has a judge's run."""
    (run,) = (run for run in workspace.rows("runs", Run) if "smolvlm" in run.model.lower())
    return {
        (row.mod_comment_id, row.side): row.label
        for row in workspace.rows("predictions", Prediction, run_id=run.run_id, context="comment")
    }


def test_a_cluster_that_loses_an_executor_builds_and_scores_as_local_mode_does(finished_demo, tmp_path):
    sample, workspace = finished_demo.place / "sample", tmp_path / "workspace"
    with standalone(tmp_path) as cluster:
        with cluster.submit("build", *demo_build(sample, workspace)) as build:
            # In the middle of the trees, where a local checkpoint would be lost.
            wait_until(lambda: build.poll() is not None or "matches" in Workspace(workspace).manifest.stages)
            pinned = len(list(workspace.glob("_plurule/scratch/*")))
            wait_until(
                lambda: build.poll() is not None or len(list(workspace.glob("_plurule/scratch/*"))) >= pinned + 3
            )
            assert build.poll() is None, cluster.output()
            # By name, as spark-class often leaves a dead shell among the worker's children.
            (executor,) = (own for own in psutil.Process(cluster.workers[0].pid).children() if own.name() == "java")
            executor.kill()
            assert build.wait(600) == 0, cluster.output()
        arguments = ["--workspace", workspace, *demo_settings(sample), "--model", "smolvlm", "--context", "comment"]
        with cluster.submit("evaluate", *arguments) as evaluation:
            assert evaluation.wait(600) == 0, cluster.output()
        # A path that leads each process to a folder of its own.
        with cluster.submit("build", *demo_build(sample, "/proc/self/cwd/unshared")) as refused:
            assert refused.wait(600) == 1 and "The executors cannot see" in cluster.output()
    assert instances_in(workspace) == instances_in(finished_demo.place)
    assert labels(Workspace(workspace)) == labels(finished_demo.workspace)

    events = [json.loads(line) for log in tmp_path.glob("events/**/events_*") for line in log.read_text().splitlines()]
    assert any(event["Event"] == "SparkListenerExecutorRemoved" for event in events)
    stages = [event["Stage Info"] for event in events if event["Event"] == "SparkListenerStageSubmitted"]
    asks_for_gpu = [stage["Resource Profile Id"] != 0 for stage in stages]
    assert asks_for_gpu == ["MapInPandas" in json.dumps(stage["RDD Info"]) for stage in stages]
    assert sum(asks_for_gpu) == 2  # embedding and answering
