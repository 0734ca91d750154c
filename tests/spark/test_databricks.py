"""The notebooks against a local session, and the bundle against its schema. Databricks itself is not run."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
import regex
import yaml
from databricks.bundles.jobs import Job
from pyspark.sql import SparkSession

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.errors import UserError
from plurule_spark.spark import session
from tests.clusters import SPARK_BIN, demo_build
from tests.helpers import ROOT


def run_notebook(name, spark, **values):
    source, shown = (ROOT / f"notebooks/{name}.py").read_text(), []
    assert source.startswith("# Databricks notebook source\n")
    widgets = SimpleNamespace(text=values.setdefault, get=lambda key: str(values[key]))
    scope = {
        "spark": spark,
        "dbutils": SimpleNamespace(widgets=widgets),
        "display": lambda rows: shown.append(rows.count()),
    }
    for cell in source.split("# COMMAND ----------"):
        exec(cell, scope)
    return scope, shown


def test_the_notebooks_run_and_leave_the_session_as_it_was(finished_demo, demo_copy, spark, tmp_path):
    sample, before = finished_demo.place / "sample", spark.conf.getAll
    conf = tmp_path / "conf.yaml"
    conf.write_text(
        config.bundled("demo").replace("drop_newer_rules: true", "drop_newer_rules: false")
        + f"images:\n  folder: {sample}/images\n"
    )
    inputs = {"conf": conf, "dumps": sample / "dumps"}
    subreddits = ",".join(load_sample().subreddits)
    built = run_notebook(
        "build", spark, workspace=demo_copy, rules=sample / "rules.jsonl", subreddits=subreddits, **inputs
    )[0]
    kept = built["project"].workspace.manifest.stages["instances"].kept
    assert kept == finished_demo.workspace.manifest.stages["instances"].kept + 1
    built["project"].export(tmp_path / "release")
    run_notebook("hydrate", spark, workspace=tmp_path / "w", release=tmp_path / "release", **inputs)
    run = run_notebook("evaluate", spark, workspace=tmp_path / "w", conf=conf, model="baseline")[0]["run"]
    assert (run.instances, run.is_complete) == (4, True)
    assert run_notebook("explore", spark, workspace=tmp_path / "w")[1][:2] == [kept, 1]
    changed = {key for key, _ in spark.conf.getAll.items() ^ before.items()}
    assert changed <= {"spark.databricks.delta.lastCommitVersionInSession"}  # Delta's own bookkeeping
    assert spark.range(1).count() == 1


def test_compute_without_a_spark_context_is_refused_before_any_work(finished_demo, tmp_path):
    connect = SparkSession.__new__(SparkSession)  # as on serverless and shared compute, it has no context
    sample = finished_demo.place / "sample"
    with pytest.raises(UserError, match="cannot run GraphFrames.*dedicated"):
        PluRule(tmp_path / "w", spark=connect).build(sample / "dumps", sample / "rules.jsonl")
    assert not (tmp_path / "w").exists()


def test_a_session_without_graphframes_is_refused_before_any_work(finished_demo, tmp_path):
    sample = finished_demo.place / "sample"
    command = [SPARK_BIN / "spark-submit", ROOT / "jobs/build.py", *demo_build(sample, tmp_path / "w")]
    env = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and f"Add the Maven package {session.PACKAGES[1]}" in result.stdout + result.stderr
    assert not (tmp_path / "w").exists()


def test_the_bundles_job_fits_the_model_that_databricks_generates_from_its_schema():
    job = yaml.safe_load((ROOT / "databricks.yml").read_text())["resources"]["jobs"]["plurule"]
    assert all((ROOT / task.notebook_task.notebook_path).exists() for task in Job.from_dict(job).tasks)
    job["tasks"][0]["notebok_task"] = {}
    with pytest.raises(ValueError, match="notebok_task"):
        Job.from_dict(job)


def test_the_bundle_passes_the_published_schema():
    if "BUNDLE_SCHEMA" not in os.environ:
        pytest.skip("needs BUNDLE_SCHEMA, a file with the output of `databricks bundle schema`")
    schema = json.loads(Path(os.environ["BUNDLE_SCHEMA"]).read_bytes())

    def pattern(_, expression, value, __):
        if isinstance(value, str) and not regex.search(expression, value):  # `re` lacks the schema's \p{L}
            yield jsonschema.ValidationError(f"{value} does not match {expression}")

    validator = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"pattern": pattern})(schema)
    bundle = yaml.safe_load((ROOT / "databricks.yml").read_text())
    validator.validate(bundle)
    bundle["resources"]["jobs"]["plurule"]["tasks"][0]["notebok_task"] = {}
    assert not validator.is_valid(bundle)


def test_every_file_names_the_same_packages_and_the_wheel_needs_no_spark():
    for name in ("cpu", "gpu"):
        assert ",".join(session.PACKAGES) in (ROOT / f"conf/{name}-cluster.properties").read_text()
    assert session.PACKAGES[1] in (ROOT / "databricks.yml").read_text()
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert not [name for name in required if name.startswith(("pyspark", "delta-spark", "ray"))]
