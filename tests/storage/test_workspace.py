import json
import multiprocessing
import time

import pytest

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.responses import Response
from plurule_spark.storage import lease as lock
from plurule_spark.storage.lease import Holder, Lease
from plurule_spark.storage.manifest import FORMAT
from plurule_spark.storage.workspace import Workspace


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "_plurule").mkdir()
    (tmp_path / "_plurule/manifest.json").write_text(json.dumps({"format": FORMAT + 1, "stages": "of a new shape"}))
    with pytest.raises(UserError, match="Upgrade plurule-spark"):
        Workspace(tmp_path)


def contend(folder):
    for _ in range(30):
        try:
            with Lease(f"{folder}/lease"), open(f"{folder}/log", "a", buffering=1) as log:
                log.write("in\n")
                time.sleep(0.002)
                log.write("out\n")
        except UserError:
            time.sleep(0.001)


def test_racing_writers_never_overlap(tmp_path):
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        pool.map(contend, [tmp_path] * 4)
    entries = (tmp_path / "log").read_text().split()
    assert entries and entries == ["in", "out"] * (len(entries) // 2)


def test_a_writer_whose_lease_was_taken_over_cannot_commit(tmp_path, monkeypatch):
    assert Holder("another machine", 1, time.time()).is_alive()
    with Lease(str(tmp_path)) as sleeper:
        monkeypatch.setattr(lock, "EXPIRY_SECONDS", -1)
        with Lease(str(tmp_path)), pytest.raises(UserError, match="Another command"):
            sleeper.check()


def test_a_table_written_but_not_recorded_does_not_count(demo_copy):
    project = PluRule(demo_copy)
    job, before = project.job(), project.workspace.rows("instances", Instance)
    with job.writing():
        job.begin("instances")
        job.write_arrow("instances", to_table(before[:1], Instance))
    assert project.workspace.rows("instances", Instance) == before
    assert project.status(as_json=True)["stages"][-1]["state"] == "unfinished"


@pytest.mark.parametrize("spark_first", [True, False])
def test_each_writer_goes_on_with_a_table_that_the_other_wrote(spark, tmp_path, spark_first):
    with_spark, without = PluRule(tmp_path / "it's", spark=spark).job(), PluRule(tmp_path / "it's").job()
    first, second = (with_spark, without) if spark_first else (without, with_spark)

    def write(job, rows, **options):
        with job.writing():
            job.write_arrow("responses", rows, **options)

    rows = to_table([Response(key, "stop", probabilities=[0.5], model=key) for key in "abcd"], Response)
    write(first, rows[:2].drop_columns("reasoning"), replace_where="model IN ('a', 'b')")
    write(second, rows[2:3], append=True)
    write(second, to_table([Response("new", "stop", reasoning="r", model="a")], Response), replace_where="model = 'a'")
    write(first, rows[3:], append=True)
    expected = [("b", None), ("c", None), ("d", None), ("new", "r")]
    assert sorted((row.key, row.reasoning) for row in without.workspace.rows("responses", Response)) == expected
    assert sorted(map(tuple, with_spark.read("responses").select("key", "reasoning").collect())) == expected
    assert without.workspace.count_by("responses", "reasoning") == {None: 3, "r": 1}
    assert without.workspace.select("responses", ["key"], model="it's") == []
