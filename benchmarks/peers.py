"""The two comment passes as other tools do them. Each returns how many comments it kept."""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import duckdb
import orjson
from pyspark.sql import SparkSession

from benchmarks.bench import CORES
from benchmarks.corpus import reading
from plurule_spark import config

BOTS = "|".join(config.load().candidates.bot_names)
TEXT_COLUMNS = "id link_id parent_id subreddit author body author_flair_text distinguished edited".split()
COLUMNS = dict.fromkeys(TEXT_COLUMNS, "string") | {"created_utc": "bigint", "score": "bigint"}
IS_REPLY = "distinguished = 'moderator' AND starts_with(parent_id, 't1_') AND author != '[deleted]' AND NOT "


def replied_in(path: Path) -> set[str]:
    """The ids of the discussions in which a human moderator replied to a comment."""
    records = (orjson.loads(line) for line in reading(path) if b'"distinguished":"moderator"' in line)
    return {
        row["link_id"]
        for row in records
        if row["parent_id"].startswith("t1_") and not re.search(BOTS, row["author"].lower())
    }


def copy_wanted(wanted: set[str], out: Path, path: Path) -> int:
    """Copy the comments of the wanted discussions into `out`, and return their number."""
    copied = 0
    with (out / path.stem).open("wb") as file:
        for line in reading(path):
            if orjson.loads(line)["link_id"] in wanted:
                file.write(line)
                copied += 1
    return copied


def line_by_line(dumps: Path, out: Path) -> int:
    out.mkdir(parents=True)
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        wanted = set[str]().union(*pool.map(replied_in, dumps.glob("RC_*")))
        return sum(pool.map(partial(copy_wanted, wanted, out), dumps.glob("RC_*")))


def spark_json(spark: SparkSession, dumps: Path, out: Path) -> int:
    comments = spark.read.schema(", ".join(map(" ".join, COLUMNS.items()))).json(str(dumps))
    is_reply = IS_REPLY.replace("starts_with", "startswith") + f"lower(author) RLIKE '{BOTS}'"
    comments.where(is_reply).write.parquet(f"{out}/replies")
    wanted = spark.read.parquet(f"{out}/replies").select("link_id").hint("broadcast")
    comments.join(wanted, "link_id", "left_semi").write.parquet(f"{out}/comments")
    return spark.read.parquet(f"{out}/comments").count()


def duckdb_json(dumps: Path, out: Path) -> int:
    return duckdb_passes(f"read_json('{dumps}/*', format = 'newline_delimited', columns = {COLUMNS})", out)


def duckdb_passes(comments: str, out: Path) -> int:
    out.mkdir(parents=True)
    database = duckdb.connect(config={"threads": CORES, "preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")
    database.execute(
        f"COPY (FROM {comments} WHERE {IS_REPLY} regexp_matches(lower(author), '{BOTS}')) TO '{out}/r.parquet'"
    )
    copied = f"COPY (FROM {comments} WHERE link_id IN (SELECT link_id FROM '{out}/r.parquet')) TO '{out}/c.parquet'"
    return int(database.execute(copied).fetchall()[0][0])
