"""The two ways to a table must agree, and each must go on from the other."""

import random

import pyarrow as pa
import pytest

from plurule_spark.api import PluRule
from plurule_spark.storage import delta, spark_tables
from plurule_spark.storage.parts import write_parts
from plurule_spark.storage.spark_tables import ConnectorTable, DirectTable

SCHEMA = pa.schema({"id": pa.string(), "tags": pa.list_(pa.struct({"name": pa.string()}))})


def opened(job, kind):
    return kind(job.workspace.table_uri("things"), job.staging("things"), job.compute, job.check_lease)


def test_any_writes_in_either_way_leave_the_same_rows_for_every_reader(job, spark):
    rng, expected = random.Random(0), {}
    steps = [(kind, step) for kind in (DirectTable, ConnectorTable) for step in ("append", "rows", "parts", "write")]
    rng.shuffle(steps)
    for kind, step in [(DirectTable, "append"), *steps, (DirectTable, "rows")]:
        table = opened(job, kind)
        new = {f"{rng.random()}": rng.choice([None, [], [{"name": "a"}, {"name": None}]]) for _ in range(4)}
        rows = pa.table([list(new), list(new.values())], schema=SCHEMA)
        frame = spark.createDataFrame(rows).repartition(2)
        if step == "rows":
            gone = rng.sample(sorted(expected), 2)
            table.replace_rows(spark.createDataFrame([(name,) for name in gone], "id string"), frame)
            expected = {name: tags for name, tags in expected.items() if name not in gone} | new
        elif step == "parts":
            table.replace_with_parts(write_parts(table.parts_folder, SCHEMA, rows.to_batches()), SCHEMA)
            expected = new
        else:
            table.write(frame, append=step == "append")
            expected = expected | new if step == "append" else new
        for found in (opened(job, DirectTable).read().toArrow(), job.workspace.arrow("things")):
            assert sorted(zip(*found.to_pydict().values(), strict=True)) == sorted(expected.items())
    assert opened(job, ConnectorTable).read().count() == job.workspace.count("things") == len(expected)


def test_a_table_can_change_its_columns_be_empty_and_have_many_files(job, spark, monkeypatch):
    job.write("things", spark.range(3, numPartitions=3))
    job.write("things", spark.range(1).selectExpr("id", "'new' AS later"), append=True)
    expected = [(0, "new"), (0, None), (1, None), (2, None)]
    assert sorted(map(tuple, job.read("things").collect()), key=str) == expected
    monkeypatch.setattr(spark_tables, "FILES_TO_LIST", 1)
    assert sorted(map(tuple, job.read("things").collect()), key=str) == expected
    job.write("things", spark.range(0).selectExpr("'x' AS other"))
    assert (job.read("things").columns, job.read("things").count()) == (["other"], 0)


@pytest.mark.parametrize("kind", [DirectTable, ConnectorTable])
def test_an_append_keeps_the_narrow_integers_of_a_format_1_table(job, spark, kind):
    job.write("things", spark.range(1).selectExpr("int(id) AS tokens"))
    opened(job, kind).write(spark.range(7, 8).toDF("tokens"), append=True)
    assert sorted(row.tokens for row in job.read("things").collect()) == [0, 7]


def test_a_frame_that_a_notebook_holds_shows_later_commits(job, spark):
    job.write("things", spark.range(2))
    held = PluRule(job.workspace.uri).table("things")
    assert held.count() == 2
    job.write("things", spark.range(3), append=True)
    assert held.count() == 5


def test_rows_that_a_deletion_vector_hides_stay_hidden(job, spark):
    job.write("things", spark.range(5, numPartitions=1))
    uri = job.workspace.table_uri("things")
    before = delta.file_names(delta.open_table(uri))
    job.table("things").run_sql("ALTER TABLE {table} SET TBLPROPERTIES ('delta.enableDeletionVectors' = true)")
    job.table("things").run_sql("DELETE FROM {table} WHERE id = 2")
    assert spark.read.parquet(*(f"{uri}/{name}" for name in before)).count() == 5
    assert sorted(row.id for row in job.read("things").collect()) == [0, 1, 3, 4]


def test_nothing_is_committed_once_the_lease_is_lost(job, spark):
    job.write("things", spark.range(2))
    answers = iter([None])

    def check_lease():
        next(answers)  # it holds when the tasks start, and not when they end

    table = DirectTable(job.workspace.table_uri("things"), job.staging("things"), job.compute, check_lease)
    with pytest.raises(StopIteration):
        table.write(spark.range(9))
    assert job.workspace.count("things") == 2
