"""Parquet dumps: the mirror's, and those that users converted."""

import json
import random
from collections import Counter

import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.dataset.flaws import audit
from plurule_spark.errors import UserError
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.reddit import UNNAMED_IMAGE
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.month_index import MonthIndex, month_start
from plurule_spark.sources.dumps.parquet.file import ParquetDump
from plurule_spark.sources.dumps.read import read
from plurule_spark.sources.dumps.records import TAKEDOWNS_MARKED_FROM, base36
from plurule_spark.sources.dumps.search import key_column, key_of
from plurule_spark.sources.dumps.selections import ModeratorReplies
from tests.helpers import comment, kept, read_zst, reply, shared, write_dump
from tests.sources.test_dumps import REPLIES, scan, wanted

LATE = TAKEDOWNS_MARKED_FROM
MIRROR_COLUMNS = {
    "comments": "id author subreddit body score created_utc link_id parent_id distinguished author_flair_text".split(),
    "submissions": "id author subreddit title selftext score created_utc url over_18 link_flair_text".split(),
}


def post(name="p1", **fields):
    link = f"https://www.reddit.com/r/Garden/comments/{name}/title/"
    row = {"id": name, "author": "moss", "subreddit": "Garden", "title": "Title", "selftext": "", "url": link}
    return row | {"created_utc": 1_600_000_000, "over_18": False} | fields


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def write_mirror(root, kind, records, month="2020/09", shard=0, **options):
    table = pa.Table.from_pylist([{key: row.get(key) for key in MIRROR_COLUMNS[kind]} for row in records])
    return write_table(root / f"data/{kind}/{month}/{shard:03}.parquet", table, **options)


def by_duckdb(records, path):
    text = write_dump(path.with_name(".text.jsonl"), records)
    duckdb.execute(f"COPY (FROM read_json('{text}', sample_size = -1)) TO '{path}'")


def by_pandas(records, path):
    frame = pd.DataFrame(records)
    for name in {"_meta", "media_metadata", "gallery_data", "preview"} & set(frame):
        frame[name] = frame[name].map(json.dumps)
    frame["created_utc"] = pd.to_datetime(frame["created_utc"].astype(float), unit="s")
    frame.astype({"edited": str, "subreddit": "category", "distinguished": "category"}).to_parquet(path)


def by_arrow(records, path):
    """With structs, large strings and printed times, and in small row groups."""
    columns = {key: [row.get(key) for row in records] for key in {key for row in records for key in row}}
    columns["edited"] = list(map(float, columns["edited"]))
    columns["created_utc"] = [str(pd.Timestamp(int(time), unit="s")) for time in columns["created_utc"]]
    columns["id"] = pa.array(columns["id"], pa.large_string())
    write_table(path, pa.table(columns), row_group_size=7)


def with_views(records, path):
    by_arrow(records, path)
    table = pq.read_table(path)
    fields = [field.with_type(pa.string_view()) if field.type == pa.string() else field for field in table.schema]
    write_table(path, table.cast(pa.schema(fields)))


def random_comments(rng):
    marks = [{"retrieved_2nd_on": 1}, {"is_edited": True}, {"was_deleted_later": True, "removal_type": "removed"}]
    for number in range(80):
        fields = {
            "author": rng.choice(["fern", "AutoModerator", "robotics-ModTeam", "[deleted]", None]),
            "subreddit": rng.choice(["Garden", "garden", "Other"]),
            "body": rng.choice(["null", "nan", "", "[removed]", "é\u2028", '"quoted"']),
            "created_utc": rng.choice([int, float, str])(LATE + rng.randint(-5, 5)),
            "score": rng.choice([None, -3, 7]),
            "distinguished": rng.choice([None, "moderator", "admin"]),
            "edited": rng.choice([False, False, True, 1_700_000_000.0]),
            "_meta": rng.choice([None, {"was_deleted_later": True}, *marks]),
            "media_metadata": rng.choice([None, None, {f"m{number}": {"e": "Image"}}]),
        }
        yield comment(base36(1250 + number), rng.choice([None, "c1"]), f"p{number // 9}", **fields)


@pytest.mark.parametrize("convert", [by_duckdb, by_pandas, by_arrow, with_views])
@pytest.mark.parametrize("seed", range(4))
def test_converted_comments_give_what_json_gives(tmp_path, convert, seed):
    rng = random.Random(seed)
    records = [*random_comments(rng), reply("m1", "c1")]
    text = write_dump(tmp_path / "RC_2023-10.jsonl", records)
    convert(records, path := tmp_path / "RC_2023-10.parquet")
    some = [row["id"] for row in rng.sample(records, 5)]
    in_garden = ModeratorReplies(["auto", "delete", "modteam"], ["garden"], team_notices=False)
    for selection in (REPLIES, in_garden, wanted("link_id", "p2", "p8", "p"), wanted("id", *some)):
        assert scan(path, selection) == scan(text, selection)
        assert scan(path, selection)[0]


@pytest.mark.parametrize("convert", [by_duckdb, by_pandas, by_arrow])
def test_converted_posts_give_what_json_gives(tmp_path, convert):
    gallery = {"a": {"s": {"u": "first"}}, "b": {"s": {"u": "second"}}}
    records = [
        post("p1", media_metadata=gallery, gallery_data={"items": [{"media_id": "b"}, {"media_id": "a"}]}),
        post("p2", url="https://example.org/", preview={"images": [{"source": {"url": "shown"}}]}, is_self=False),
        post("p3", over_18=True, crosspost_parent="t3_x", is_self=True, distinguished="moderator"),
    ]
    records = [{"edited": False, "distinguished": None} | row for row in records]
    convert(records, path := tmp_path / "RS_2020-09.parquet")
    every = wanted("id", "p1", "p2", "p3")
    assert scan(path, every) == scan(write_dump(tmp_path / "RS_2020-09.jsonl", records), every)


def test_keys_of_a_column_are_those_of_its_ids():
    rng = random.Random(0)
    ids = [base36(rng.randrange(36 ** rng.randint(1, 12))) for _ in range(300)]
    written = [rng.choice(["", "t3_"]) + name for name in ids]
    assert list(key_column(pa.array(written)[5:])) == list(map(key_of, ids[5:]))
    assert list(key_column(pa.array([*written, None])[5:])) == [*map(key_of, ids[5:]), 0]


def test_only_needed_columns_and_row_groups_are_read(tmp_path, monkeypatch):
    records = [comment(f"c{number:03}", permalink="unused") for number in range(100)]
    path, asked = write_table(tmp_path / "RC_2020-09.parquet", pa.Table.from_pylist(records), row_group_size=10), []
    batches, column = ParquetDump.batches, ParquetDump.column

    def spy(self, group, names):
        asked.extend((group, name) for name in names)
        return batches(self, group, names)

    def spy_column(self, group, name):
        asked.append((group, name))
        return column(self, group, name)

    monkeypatch.setattr(ParquetDump, "batches", spy)
    monkeypatch.setattr(ParquetDump, "column", spy_column)
    assert [row.id for row in scan(path, wanted("id", "c042"))[0]] == ["c042"]
    assert {group for group, name in asked if name != "edited"} == {4} and (4, "permalink") not in asked


def test_no_text_is_read_where_all_moderators_are_dropped(tmp_path, monkeypatch):
    bot = reply("m1", "c1", author="AutoModerator")
    records = [bot, reply("m2", None), reply("m3", "c1", subreddit="Other")]
    path = write_mirror(tmp_path, "comments", records)
    monkeypatch.delattr(ParquetDump, "batches")
    rows, counts = scan(path, ModeratorReplies(["automod"], ["garden"]))
    assert (rows, +Counter(counts)) == ([], {"bot": 1, "not_a_reply": 1, "other_subreddit": 1, "lines": 3})


def test_a_null_in_the_name_of_a_partition_is_a_null(tmp_path):
    text = write_dump(tmp_path / ".text.jsonl", [comment("c1"), reply("m1", "c1")])
    duckdb.execute(f"COPY (FROM '{text}') TO '{tmp_path}/RC_2020-09' (FORMAT parquet, PARTITION_BY distinguished)")
    found = [scan(path, wanted("link_id", "p1"))[0] for path in tmp_path.glob("*/*/*.parquet")]
    assert {row.id: row.distinguished for (row,) in found} == {"c1": None, "m1": "moderator"}


def test_a_remote_mirror_is_read_and_its_gaps_are_named(tmp_path, capsys):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for month, shard in ((1, 0), (1, 2), (2, 0), (6, 0)):
        first = comment(base36(10**9 + month * 1000 + shard), created_utc=month_start(f"2021-0{month}"))
        path = write_mirror(tmp_path, "comments", [first], f"2021/0{month}", shard)
        memory.pipe_file(f"{root}/{path.relative_to(tmp_path)}", path.read_bytes())
    dumps = find_dumps([root])[0]
    assert "monthly comments: 2021-03 to 2021-05, part of 2021-01" in capsys.readouterr().out
    name = base36(10**9 + 1002)
    likely = MonthIndex(dumps, 1 << 20).files_for({name: "garden"}, likely_only=True)
    assert [dump.month for dump in likely] == ["2021-01", "2021-01"]
    assert [row.id for rows in read(likely[1], wanted("id", name), config.load().scan, Counter()) for row in rows] == [
        name
    ]


def test_folders_of_parts_are_dumps_and_tables_and_exports_are_not(tmp_path):
    table = pa.Table.from_pylist([reply("m1", "c1")])
    write_table(tmp_path / "RC_2020-09.parquet/subreddit=Ask/part-0.snappy.parquet", table.drop_columns("subreddit"))
    write_table(tmp_path / "export/train.parquet", table)
    write_table(tmp_path / "w/comments/part-0.parquet", table.append_column("is_gone", [[False]]))
    write_dump(tmp_path / "w/comments/_delta_log/0.jsonl", [])
    assert [row.subreddit for row in scan(tmp_path)[0]] == ["ask"]
    with pytest.raises(UserError, match="workspace's table"):
        scan(tmp_path / "w/comments/part-0.parquet")


def test_bad_files_get_a_short_error(tmp_path):
    table, path = pa.Table.from_pylist([reply("m1", "c1")]), tmp_path / "RC_2020-09.parquet"
    whole = write_table(path, table).read_bytes()
    for data in (b"", whole[:-9], whole[:4] + bytes(300) + whole[304:]):
        path.write_bytes(data)
        with pytest.raises(UserError, match="RC_2020-09.parquet is cut off or damaged"):
            scan(path)
    with pytest.raises(UserError, match="lacks the column.s. distinguished"):
        scan(write_table(path, table.drop_columns("distinguished")))
    with pytest.raises(UserError, match="_meta holds text that is not JSON"):
        scan(write_table(path, table.append_column("_meta", [["{'is_edited': True}"]])))
    with pytest.raises(UserError, match="columns such as _meta.is_edited.*json_normalize"):
        scan(write_table(path, table.append_column("_meta.is_edited", [[True]])))


@pytest.mark.parametrize("empty", [None, [None, None], ["null", "NaN"], [float("nan")] * 2])
def test_late_records_without_marks_are_refused_and_counted(tmp_path, empty):
    table = pa.Table.from_pylist([reply("m1", "c1", created_utc=LATE - 1), reply("m2", "c1", created_utc=LATE)])
    path = write_table(tmp_path / "x_comments.parquet", table.append_column("_meta", [empty]) if empty else table)
    rows, counts = scan(path)
    assert ([row.id for row in rows], counts["takedowns_unknown"]) == (["m1"], 1)


def test_a_sample_of_the_mirror_claims_no_more_than_the_mirror(tmp_path, capsys):
    project, root = PluRule(tmp_path / "w"), tmp_path / "mirror"
    write_mirror(root, "comments", [reply("m1", "c1"), reply("m2", "c1", subreddit="other")])
    late = write_mirror(root, "comments", [reply("m3", "c1", created_utc=LATE)], "2023/11")
    write_mirror(root, "submissions", [post()])
    project.sample(root, tmp_path / "s", subreddits="garden")
    assert "1 records were left out. Parquet without _meta" in capsys.readouterr().out
    assert [(row.id, row.edits_unknown) for row in scan(tmp_path / "s/RC_2020-09")[0]] == [("m1", True)]
    for dumps, reason in ((tmp_path / "s", "allow_unknown_edits"), (late, "without _meta")):
        with pytest.raises(UserError, match=reason):
            project.build(dumps, until="comments")
    assert not project.workspace.manifest.stages


def test_what_the_mirror_cannot_name_is_missing_and_what_links_show_is_used(tmp_path):
    records = [
        post("self"),
        post("direct", url="https://i.redd.it/a.png"),
        post("gallery", url="https://www.reddit.com/gallery/gallery"),
        post("link", url="https://example.org/news"),
        post("inline", selftext="see https://preview.redd.it/a.png?s=1"),
        post("cross", url="/r/other/comments/zz/title/"),
        post("video", url="https://v.redd.it/a"),
    ]
    rows = scan(write_mirror(tmp_path, "submissions", records), wanted("id", *(row["id"] for row in records)))[0]
    assert [row.image_urls for row in rows[:5]] == [[], ["https://i.redd.it/a.png"], *[[UNNAMED_IMAGE]] * 3]
    assert [row.id for row in rows if row.is_crosspost or row.is_video] == ["cross", "video"]
    path = write_mirror(tmp_path, "comments", [comment("c1"), comment("c2", body="![gif](giphy|a)")])
    assert [row.has_media for row in scan(path, wanted("link_id", "p1"))[0]] == [False, True]


def test_real_comments_give_the_same_pairs_and_unknown_edits_are_counted(spark, tmp_path):
    source, rules = shared("real/ethfinance"), shared("real/ethfinance-rules.jsonl")
    expected = list(map(json.loads, shared("real/ethfinance-expected-pairs.jsonl").read_text().splitlines()))
    (own := tmp_path / "own").mkdir()
    for kind in MIRROR_COLUMNS:
        records = list(map(json.loads, read_zst(source / f"ethfinance_{kind}.zst").rstrip().split(b"\n")))
        # The real dumps have this from 2023-11 on, and these records were flattened without it.
        marked = [row | {"_meta": {"retrieved_2nd_on": LATE}} if row["created_utc"] >= LATE else row for row in records]
        by_duckdb(marked, own / f"ethfinance_{kind}.parquet")
        write_mirror(tmp_path / "mirror", kind, [row | {"created_utc": int(row["created_utc"])} for row in records])
    settings = {"match.min_score": -1, "match.ambiguous_score": 1, "candidates.allow_unknown_edits": True}
    settings |= {"verify.enabled": False, "cluster.enabled": False, "images.enabled": False}
    project = PluRule(tmp_path / "w", settings=settings, spark=spark)

    project.build([tmp_path / "mirror", own], rules)  # the copies with every column win
    assert kept(project.workspace, "pairs", list(expected[0])) == sorted(expected, key=lambda p: p["mod_comment_id"])
    assert audit(project.workspace).counts["unknown_edits"] == 0

    project.build(tmp_path / "mirror", rules)
    found = audit(project.workspace)
    # Without those from 2023-11 on, and with those whose edit went unseen.
    assert found.counts["unknown_edits"] == found.counts["unknown_post_marks"] == found.instances == 37
    project.export(tmp_path / "export", "release")
    assert f"For {found.instances} of {found.instances} instances" in (tmp_path / "export/README.md").read_text()

    (again := PluRule(tmp_path / "again", settings={"images.enabled": False}, spark=spark)).import_release(
        tmp_path / "export"
    )
    again.hydrate(tmp_path / "mirror")
    assert all(row.has_text and row.unknown_edits for row in again.workspace.rows("instances", Instance))
