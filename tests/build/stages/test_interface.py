"""What holds for every stage."""

import re
from dataclasses import replace

import pytest
from pyspark.sql import functions as F

from plurule_spark import config
from plurule_spark.build.pipeline import STAGES, TABLES
from plurule_spark.build.runner import run_stages
from plurule_spark.build.sources import Sources
from plurule_spark.build.stage import Stage
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.build import Pair
from tests.helpers import ROOT
from tests.rows import pair


def test_a_stage_that_reads_an_undeclared_setting_or_gives_an_unexplained_reason_fails(run_stage):
    def drop_all(pairs, settings):
        return pairs.withColumn("drop_reason", F.lit(f"seed_{settings.seed}"))

    stage = Stage("pairs", drop_all, inputs=["pairs"], settings=["seed"], reasons={"seed_0": "The seed is 0."})
    assert run_stage(stage, pairs=[pair("m1")])["m1"].drop_reason == "seed_0"
    with pytest.raises(AttributeError, match="seed"):
        run_stage(replace(stage, settings=["threads"]), pairs=[pair("m1")])
    with pytest.raises(AssertionError):
        run_stage(stage, {"seed": 1}, pairs=[pair("m1")])


def test_each_stage_reads_only_earlier_tables_and_each_build_setting_belongs_to_one():
    for position, stage in enumerate(STAGES):
        assert set(stage.inputs) <= set(TABLES[:position])
    declared = {key for stage in STAGES for key in (*stage.settings, *stage.speed_settings)}
    every = {key for key, _ in config.flatten(config.parse_yaml(config.bundled("local"), ""), "")}
    undeclared = {
        key.partition(".")[0] for key in every if key not in declared and key.partition(".")[0] not in declared
    }
    # The last two enter through a model's key.
    assert undeclared == {"spark", "archive", "eval", "judge", "engine", "openai"}


def test_the_example_in_the_docs_runs_and_runs_again_only_when_forced_or_changed(job, capsys):
    example = re.search(r"## Add a stage.*?```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)[1]
    exec(example, scope := {})
    job.write_arrow("pairs", to_table([pair("m1"), pair("m2", text="Stop.")], Pair))
    stages, sources = [scope["STAGE"]], Sources(job.workspace)
    assert run_stages(job, stages, sources) == ["long_replies"]
    assert job.workspace.manifest.stages["long_replies"].dropped == {"too_short": 1}
    assert run_stages(job, stages, sources) == []
    assert run_stages(job, stages, sources, force=["long_replies"]) == ["long_replies"]
    assert run_stages(job, [replace(stages[0], version=2)], sources) == ["long_replies"]
