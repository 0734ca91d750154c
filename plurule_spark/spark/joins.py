"""Joining a few short rows to a table whose size follows the dumps, without shuffling all of that table."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROWS_TO_BROADCAST = 1_000_000
ROWS_TO_HASH = 4_000_000  # in one partition
FILTER_WORDS = 1_000_000  # of 64 bits. With 7 million keys, one other row in twenty gets through


def join_hint(side: "DataFrame", rows: int) -> "DataFrame":
    """Mark the smaller side of a join, whose rows are short, so that Spark does not sort both sides."""
    if rows <= ROWS_TO_BROADCAST:
        return side.hint("broadcast")
    partitions = side.sparkSession.conf.get("spark.sql.shuffle.partitions") or ""
    # A hash table must fit in memory, while a sort can spill to disk.
    if partitions.isdigit() and rows <= ROWS_TO_HASH * int(partitions):
        return side.hint("shuffle_hash")
    return side


def join_few(large: "DataFrame", few: "DataFrame", rows: int, key: str, how: str = "inner") -> "DataFrame":
    """An inner or a semi join on `key`. `few` has at most this many rows, and may be computed twice."""
    assert large.schema[key].dataType == few.schema[key].dataType, "equal values of two types hash differently"
    if rows > ROWS_TO_BROADCAST:
        large = likely_matches(large, few, key)
    return large.join(join_hint(few, rows), key, how)


def likely_matches(large: "DataFrame", few: "DataFrame", key: str) -> "DataFrame":
    """The rows of `large` whose `key` is in `few`, and some others. It is a Bloom filter, with two bits to a key."""
    from pyspark.sql import functions as F

    word = F.pmod(F.xxhash64(key), F.lit(FILTER_WORDS))
    bits = F.expr(f"shiftleft(1L, hash({key}) & 63) | shiftleft(1L, shiftright(hash({key}), 6) & 63)")
    words = few.groupBy(word.alias("filter_word")).agg(F.bit_or(bits).alias("filter_bits"))
    marked = large.withColumn("filter_word", word).join(F.broadcast(words), "filter_word")
    return marked.where(F.col("filter_bits").bitwiseAND(bits) == bits).select(large.columns)
