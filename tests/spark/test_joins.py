import random

import pytest

from plurule_spark.spark import joins


@pytest.mark.parametrize("how", ["inner", "left_semi"])
def test_the_filter_loses_no_match_and_lets_few_others_through(spark, monkeypatch, how):
    monkeypatch.setattr(joins, "ROWS_TO_BROADCAST", 0)
    monkeypatch.setattr(joins, "FILTER_WORDS", 100)
    wanted = [f"é{number}" for number in random.Random(0).sample(range(21_000), 700)]
    large = spark.range(20_000).selectExpr("concat('é', id) AS name", "id AS number")
    few = spark.createDataFrame([(name,) for name in [*wanted, None]], "name string")
    expected = sorted((name, int(name[1:])) for name in wanted if int(name[1:]) < 20_000)
    assert sorted(map(tuple, joins.join_few(large, few, 701, "name", how).collect())) == expected
    assert joins.likely_matches(large, few, "name").count() < 700 + 20_000 / 15
