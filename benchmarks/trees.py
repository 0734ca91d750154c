"""Trees and pairs: how they scale, and their worst shapes."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from benchmarks.bench import Bench, as_long, row, seconds
from plurule_spark.build.stages.pairs import pairs
from plurule_spark.build.stages.threads import threads


def pair_up(bench: Bench, count: int, per_discussion: int, replies_every: int, is_chain: bool = False) -> float:
    numbers = bench.spark.range(count)
    number = numbers["id"]
    place = number % per_discussion
    step = F.lit(1) if is_chain else 1 + F.pmod(F.xxhash64(number, F.lit(bench.seed)), F.lit(30))
    is_top_level = (step > place) | (F.lit(not is_chain) & (F.pmod(F.xxhash64(number), F.lit(3)) == 0))

    def name(value: Column) -> Column:
        return F.conv(value.cast("string"), 10, 36)

    comments = numbers.select(
        name(number).alias("id"),
        name(number - place).alias("submission_id"),
        F.when(~is_top_level, name(number - step)).alias("parent_id"),
        (number % 17).alias("score"),
        *(F.lit(False).alias(flag) for flag in ("is_gone", "has_media")),
        *(F.lit(None).cast("string").alias(mark) for mark in ("distinguished", "takedown")),
        (number % replies_every == replies_every - 1).alias("is_answered"),
    )
    matches = comments.where("is_answered").selectExpr(
        *("concat('m', id) mod_comment_id", "'s' subreddit", "submission_id", "id comment_id", "score created_utc"),
        *("'' text", "1 rule_index", "1.0D score", "string(null) drop_reason"),
    )
    with (job := bench.project().job()).writing():
        comments, matches = job.compute.materialize(comments), job.compute.materialize(matches)

        def work() -> None:
            folder = job.table("threads").parts_folder
            job.write_parts("threads", threads(comments, matches, folder, job.compute, {}, job.settings))
            job.write("pairs", pairs(matches, job.read("threads")))

        taken = seconds(work)
        assert job.workspace.count_by("pairs", "drop_reason").total() == count // replies_every
    return taken


def trees(bench: Bench) -> None:
    pair_up(bench, 2000, 200, 100)
    small, large = (pair_up(bench, count, 200, 100) for count in (200_000, 2_000_000))
    as_long("Trees and pairs for 2 million comments", large, "200,000 comments", small)
    row("A chain of 5,000 replies", f"{pair_up(bench, 5000, 5000, 100, is_chain=True):.1f} s")
    row("A discussion of 100,000 comments with 500 matched replies", f"{pair_up(bench, 100_000, 100_000, 200):.1f} s")
