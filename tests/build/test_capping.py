import datetime
import random
from collections import Counter

import pytest

from plurule_spark.build.capping import over_cap

SCHEMA = "mod_comment_id string, subreddit string, rule_index long, violation_utc long, reply_utc long"
FEBRUARY, MARCH = 1_769_904_000, 1_772_323_200  # their first seconds in 2026, in UTC


def random_rows(rng):
    """Comments within hours of a month's end, some of them answered in the next month."""
    for number in range(300):
        written = rng.choice([FEBRUARY, MARCH]) + rng.choice([-1, 0, rng.randint(-30_000, 30_000)])
        yield f"m{number}", rng.choice("ab"), rng.choice([1, 1, 1, 2, 3]), written, written + rng.choice([0, 40_000])


def group_sizes(rows):
    return Counter((*row[1:3], datetime.datetime.fromtimestamp(row[3], datetime.UTC).month) for row in rows)


@pytest.fixture
def far_from_utc(spark):
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Pacific/Auckland")
    yield spark
    spark.conf.set("spark.sql.session.timeZone", zone)


@pytest.mark.parametrize("seed", range(2))
def test_the_cap_is_filled_in_any_order_and_more_data_evicts_nothing(far_from_utc, seed):
    spark, rng = far_from_utc, random.Random(seed)
    rows, cap = list(random_rows(rng)), rng.randint(3, 12)

    def kept(rows, earlier=(), seed=seed):
        frame = spark.createDataFrame(rng.sample(rows, len(rows)), SCHEMA).repartition(rng.randint(1, 3))
        ids = spark.createDataFrame([row[:1] for row in earlier], "mod_comment_id string")
        surplus = {name for (name,) in over_cap(frame, ids, cap, seed).collect()}
        return {row for row in rows if row[0] not in surplus}

    whole = kept(rows)
    assert group_sizes(whole) == {group: min(size, cap) for group, size in group_sizes(rows).items()}
    assert whole == kept(rows) != kept(rows, seed=seed + 1)
    assert kept([row for row in rows if row[4] < MARCH]) < whole  # even in a build with no history

    earlier = kept(rng.sample(rows, 100))
    grown = kept(rows, earlier)
    assert earlier <= grown and group_sizes(grown) == group_sizes(whole)
