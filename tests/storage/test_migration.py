"""A workspace that commit fa99a39 wrote in format 1.

`format_1.tar.xz` is its folder /tmp/format-1. It holds the demo's sample, a build of it with `--conf demo` and
seed 3, a baseline run, and a run of `openai/scripted`, which a scripted server answered.
"""

import json
import re
import tarfile
from pathlib import Path

import pytest

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import read_runs
from plurule_spark.schema.instance import Instance
from plurule_spark.sources.dumps import find
from plurule_spark.storage.manifest import FORMAT

WRITTEN_AT = "/tmp/format-1"


@pytest.fixture
def old(tmp_path, monkeypatch, spark):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    # The workspace is to take its dumps for the ones that it scanned, though they have moved.
    for path in (tmp_path / "workspace/_plurule").rglob("*.json"):
        path.write_text(path.read_text().replace(WRITTEN_AT, str(tmp_path)))
    source_of = find.source_of
    monkeypatch.setattr(
        find, "source_of", lambda file: source_of(file._replace(uri=file.uri.replace(str(tmp_path), WRITTEN_AT)))
    )
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:47811/v1")
    return PluRule(tmp_path / "workspace", spark=spark)


def instances(project):
    return {row.mod_comment_id: row for row in project.workspace.rows("instances", Instance)}


def test_it_opens_whole_and_no_paid_answer_is_asked_again(old, capsys, tmp_path):
    runs = {run.model: run.run_id for run in read_runs(old.workspace)}
    assert runs.keys() == {"baseline", "openai/scripted"} and all(name in str(old.status()) for name in runs.values())
    old.export(tmp_path / "export", "hydrated")
    again = PluRule(old.place, "demo", {"seed": 3}, old.spark)
    again.evaluate("openai/scripted", dry_run=True)
    assert " 0 uncached requests\n" in capsys.readouterr().out
    run = again.evaluate("openai/scripted")
    assert (run.run_id, run.is_complete, run.caveats) == (runs["openai/scripted"], True, [])
    assert json.loads((old.place / "_plurule/manifest.json").read_text())["format"] == FORMAT


def test_a_bare_build_keeps_the_benchmark_and_reads_again_only_files_with_newer_records(old, capsys):
    before, responses = instances(old), len(old.workspace.select("responses", ["key"]))
    old.build()
    assert "seed=3" in (said := capsys.readouterr().out) and "match.min_score=0.55" in said
    stages = old.workspace.manifest.stages
    assert (stages["mod_replies"].notes["files_read"], stages["submissions"].notes["files_read"]) == (2, 0)
    assert instances(old) == before
    assert len(old.workspace.select("responses", ["key"])) == responses
    assert all(run.is_current for run in read_runs(old.workspace))


def test_it_remembers_how_format_1_worked_until_the_user_says_otherwise(old, capsys, tmp_path):
    old.build(dry_run=True)
    said = capsys.readouterr().out
    assert 'match.method="paper"' in said and "candidates.team_notices=false" in said
    changes = [line for line in said.splitlines() if "changed:" in line]
    assert changes and not [line for line in changes if "candidates." in line or "instances." in line]

    (path := tmp_path / "today.yaml").write_text("candidates: {team_notices: true}\nmatch: {method: cited}")
    for conf, given in ((str(path), {}), (None, {"candidates.team_notices": True, "match.method": "cited"})):
        PluRule(old.place, conf, given, old.spark).build(dry_run=True)
        said = capsys.readouterr().out
        assert "match.method=" not in said and "team_notices=" not in said
        assert re.search(r"mod_replies +would run .*candidates.team_notices", said)


def test_model_settings_that_cannot_be_recovered_are_asked_for(old):
    path = old.place / "_plurule/manifest.json"
    manifest = json.loads(path.read_text())
    old.build(dry_run=True)
    manifest["stages"]["verdicts"]["fingerprint"]["model"] = "of unusual settings"
    path.write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="settings for transformers/google/flan-t5-base.*--reset-settings"):
        old.build()
