import bz2
import json
import random
from collections import Counter

import pyarrow as pa
import pytest

from plurule_spark import config
from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.read import read
from plurule_spark.sources.dumps.records import base36
from plurule_spark.sources.dumps.search import IdSearch, key_of, keys_of
from plurule_spark.sources.dumps.selections import ModeratorReplies, WantedIds
from tests.helpers import PACKERS, comment, json_lines, read_zst, reply, shared, wide_window, write_dump

REPLIES = ModeratorReplies(config.load().candidates.bot_names, [])


def wanted(field, *ids):
    return WantedIds(IdSearch(field, keys_of(ids)))


def scan(path, selection=REPLIES, *settings):
    (dump,), _ = find_dumps([str(path)])
    counts = Counter()
    return [row for rows in read(dump, selection, config.load(None, settings).scan, counts) for row in rows], counts


def chatter(count):
    return [comment(f"c{number}", body=f"remark {number * 7919}") for number in range(count)]


@pytest.mark.parametrize("suffix", PACKERS)
def test_every_format_gives_the_same_rows(tmp_path, suffix):
    data = json_lines([*chatter(6000), reply("m1", "c1")]).rstrip()
    rows, counts = scan(write_dump(tmp_path / f"RC_2020-09{suffix}", data))
    assert [(row.id, row.parent_id, row.subreddit) for row in rows] == [("m1", "c1", "garden")]
    assert counts == {"lines": 6001, "kept": 1}


@pytest.mark.parametrize("suffix", [".zst", ".bz2", ".xz", ".gz"])
def test_a_file_cut_at_any_byte_is_refused(tmp_path, suffix):
    packed, path = PACKERS[suffix](json_lines(chatter(20))), tmp_path / f"RC_2020-09{suffix}"
    for length in range(len(packed)):
        path.write_bytes(packed[:length])
        with pytest.raises(UserError, match=f"{path.name} is cut off or damaged"):
            scan(path)


def test_plain_text_cut_inside_its_last_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="cut off"):
        scan(write_dump(tmp_path / "RC_2020-09.jsonl", json_lines(chatter(500))[:-20]))


@pytest.mark.parametrize("seed", range(12))
def test_an_unfinished_download_is_refused(tmp_path, seed):
    rng, data = random.Random(seed), bytearray(json_lines(chatter(9000)))
    start = data.index(b"\n", rng.randrange(len(data) // 2)) + rng.choice([1, 40]) if seed else 0
    end = len(data) if seed % 2 == 0 else start + 4096 * rng.randint(1, 100)
    data[start:end] = bytes(end - start)
    for suffix in (".jsonl", ".zst") if end == len(data) else (".jsonl",):
        with pytest.raises(UserError, match="cut off or damaged"):
            scan(write_dump(tmp_path / f"RC_2020-09{suffix}", bytes(data)), REPLIES, "scan.max_line_mb=1")


def test_a_post_that_was_taken_down_keeps_no_text(tmp_path):
    post = {"id": "p1", "title": "secret", "selftext": "secret", "author": "secret", "created_utc": 1}
    post |= {"url": "https://secret.example/a.png", "_meta": {"was_deleted_later": True, "removal_type": "removed"}}
    (row,), _ = scan(write_dump(tmp_path / "RS_2024-01.jsonl", [post]), wanted("id", "p1"))
    assert row.is_gone and "secret" not in repr(row)


@pytest.mark.parametrize(("suffix", "pack"), [(".zst", wide_window), (".bz2", bz2.compress)])
def test_every_stream_of_a_file_is_read_and_checked(tmp_path, suffix, pack):
    first, second = (pack(json_lines([reply(name, "c1")])) for name in ("m1", "m2"))
    path = tmp_path / f"RC_2020-09{suffix}"
    path.write_bytes(first + second)
    assert [row.id for row in scan(path)[0]] == ["m1", "m2"]
    path.write_bytes(first + b"?" + second[1:])
    with pytest.raises(UserError, match="damaged"):
        scan(path)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"created_utc": "1600000001"}, {"created_utc": 1600000001}),
        ({"created_utc": 1600000001.0, "score": None}, {"created_utc": 1600000001, "score": None}),
        ({"created_utc": "1600000001.0"}, {"created_utc": 1600000001}),
        ({"edited": 1600000002.5}, {"is_edited": True}),
        ({"edited": 0}, {"is_edited": False}),
        ({"_meta": {"is_edited": True}}, {"is_edited": True}),
        ({"_meta": {"retrieved_2nd_on": 1}}, {"has_meta": True, "takedown": None}),
        ({"_meta": None}, {"has_meta": None}),
        ({"_meta": {"was_initially_deleted": True}}, {"takedown": None, "is_gone": False}),
        (
            {"_meta": {"was_deleted_later": True, "removal_type": "removed"}},
            {"takedown": "removed", "is_gone": False, "body": "text of c1"},
        ),
        *(
            (
                {"_meta": {"was_deleted_later": True, "removal_type": kind}, "author_flair_text": "Fern"},
                {"takedown": "withdrawn", "is_gone": True, "body": "[deleted]", "author": "[deleted]", "flair": None},
            )
            for kind in ("deleted", "removed by reddit", None)
        ),
        ({"parent_id": None}, {"parent_id": None}),
        ({"parent_id": int("c0ffee", 36)}, {"parent_id": "c0ffee"}),
        ({"parent_id": str(int("c0ffee", 36))}, {"parent_id": "c0ffee"}),
        ({"parent_id": int("p1", 36)}, {"parent_id": None}),
        ({"body": "half \ud83d pair\u2028 é"}, {"body": "half \ufffd pair\u2028 é"}),
        ({"body": "[ Removed by Reddit ]"}, {"is_gone": True}),
        ({"author": "[DELETED]"}, {"is_gone": True}),
        ({"body": "it says [removed]"}, {"is_gone": False}),
        ({"media_metadata": {"x": {}}}, {"has_media": True}),
        ({"media_metadata": {}}, {"has_media": False}),
    ],
)
def test_drifting_fields(tmp_path, fields, expected):
    (row,), _ = scan(write_dump(tmp_path / "RC_2020-09.jsonl", [comment("c1") | fields]), wanted("link_id", "p1"))
    assert {name: getattr(row, name) for name in expected} == expected


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.replace(b"\n{", b"\n\0\0{"),
        lambda data: data.replace(b'":', b'": '),
        lambda data: data.replace(b'":', b'"          :   '),
    ],
)
def test_files_as_people_save_them(tmp_path, resave):
    records = [reply("m1", "c1"), comment("c1"), comment("x1", post="p2")]
    path = write_dump(tmp_path / "RC_2020-09.jsonl", resave(json_lines(records)))
    assert [row.id for row in scan(path)[0]] == ["m1"]
    rows, counts = scan(path, wanted("link_id", "p1"))
    assert ([row.id for row in rows], counts) == (["m1", "c1"], {"lines": 3, "kept": 2})


def test_each_refused_reply_is_counted_under_its_reason(tmp_path):
    records = [
        reply("m1", None),
        reply("m2", "c1", author="[deleted]"),
        reply("m3", "c1", author="modteam_garden"),
        reply("m4", "c1", subreddit="other"),
        comment("c1", author="moderator"),
    ]
    rows, counts = scan(write_dump(tmp_path / "RC_2020-09.jsonl", records), ModeratorReplies(["modteam"], ["garden"]))
    assert rows == []
    assert +counts == {"lines": 5, "not_a_reply": 1, "author_gone": 1, "bot": 1, "other_subreddit": 1}


@pytest.mark.parametrize(("team_notices", "kept"), [(True, ["robotics-ModTeam", "garden-MODTEAM"]), (False, [])])
def test_a_team_account_is_no_bot_whatever_its_subreddit_is_called(tmp_path, team_notices, kept):
    authors = ["robotics-ModTeam", "garden-MODTEAM", "garden-ModTeam2", "GardenModTeam"]
    records = [reply(f"m{number}", "c1", author=author) for number, author in enumerate(authors)]
    selection = ModeratorReplies(config.load().candidates.bot_names, [], team_notices)
    rows, _ = scan(write_dump(tmp_path / "RC_2020-09.jsonl", records), selection)
    assert [row.author for row in rows] == kept


def test_a_nested_id_is_only_a_hint(tmp_path):
    post = {"id": "p2", "title": "t", "created_utc": 1, "crosspost_parent_list": [{"id": "p1"}]}
    path = write_dump(tmp_path / "RS_2020-09.jsonl", [post])
    assert scan(path, wanted("id", "p1"))[0] == []
    assert scan(path, wanted("id", "p2"))[0][0].is_crosspost


@pytest.mark.parametrize("body", ["link_id", 'see "link_id'])
def test_a_text_that_ends_like_the_fields_name_selects_nothing(tmp_path, body):
    # The name of the next field is a valid id too.
    record = {"body": body, "edited": False} | comment("c1", body=body)
    path = write_dump(tmp_path / "RC_2020-09.jsonl", [record])
    assert scan(path, wanted("link_id", "edited", ","))[0] == []
    assert len(scan(path, wanted("link_id", "p1"))[0]) == 1


def test_the_byte_search_agrees_with_parsing_every_line(tmp_path):
    rng = random.Random(3)
    posts = [base36(rng.randrange(36 ** rng.randint(1, 8))) for _ in range(400)]
    chosen = set(rng.sample(posts, 60))
    records = [
        comment(f"c{number}", post=rng.choice(posts), body=f'"link_id":"t3_{rng.choice(posts)}"' * rng.randint(0, 30))
        for number in range(8000)
    ]
    records[4000]["body"] = "long " * 400_000
    rows, _ = scan(write_dump(tmp_path / "RC_2020-09.zst", records), wanted("link_id", *chosen))
    assert [row.id for row in rows] == [record["id"] for record in records if record["link_id"][3:] in chosen]


def test_a_key_is_the_first_eight_bytes_of_an_id():
    rng = random.Random(5)
    for count in (0, 1, 2, 500):
        ids = ["".join(rng.choices("ab9é€", k=rng.randint(0, 12))) for _ in range(count)]
        expected = sorted({int.from_bytes(name.encode()[:8], "little") for name in ids})
        assert sorted(set(map(key_of, ids))) == expected
        assert keys_of(ids).tolist() == keys_of(pa.array(["skipped", *ids])[1:]).tolist() == expected


def test_unreadable_lines_are_counted_and_too_many_fail(tmp_path):
    good = json_lines(chatter(300))
    path = write_dump(tmp_path / "RC_2020-09.zst", good + b'not json\n{"id":"cut\n' + good)
    assert scan(path)[1]["unreadable"] == 2
    with pytest.raises(UserError, match=r"RC_2020-09.zst: 50 of 350 lines.*max_unreadable_share"):
        scan(write_dump(path, good + b"junk\n" * 50))


@pytest.mark.parametrize(
    "data", [json_lines([{"id": "p1", "title": "a post"}] * 9), json_lines(chatter(9)).decode().encode("utf-16")]
)
def test_a_file_of_something_else_is_not_taken_for_an_empty_one(tmp_path, data):
    with pytest.raises(UserError, match="must hold comments as UTF-8 JSON"):
        scan(write_dump(tmp_path / "RC_2020-09.jsonl", data))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="line of over 1 MB"):
        scan(write_dump(tmp_path / "RC_2020-09.zst", b"x" * (5 << 20)), REPLIES, "scan.max_line_mb=1")


def test_names(tmp_path):
    names = ["a/RC_2021-03.zst", "a/b/RS_v2_2008-01.xz", "AskReddit_comments.zst", "r_x_posts.jsonl", "notes.json"]
    for name in [*names, "readme.txt", "._RC_2021-03.zst"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    dumps, passed_over = find_dumps([str(tmp_path), str(tmp_path / "a")])
    assert [(dump.kind, dump.month, dump.subreddit) for dump in dumps] == [
        ("comments", None, "askreddit"),
        ("comments", "2021-03", None),
        ("submissions", "2008-01", None),
        ("submissions", None, "r_x"),
    ]
    assert [dump.can_hold(["x"]) for dump in dumps] == [False, True, True, True]
    assert [file.name for file in passed_over] == ["notes.json"]
    (tmp_path / "RC_2023-04.zst_blocks").touch()
    with pytest.raises(UserError, match="RC_2023-04.zst_blocks"):
        find_dumps([str(tmp_path)])


@pytest.mark.parametrize(
    "name", ["RC_2005-12.zst", "RC_2006-01.bz2", "RS_2006-01.bz2", "eras_comments.jsonl", "eras_submissions.jsonl"]
)
def test_real_lines_of_every_era(name):
    path = shared(f"real/dump-lines/{name}")
    data = read_zst(path) if path.suffix == ".zst" else (bz2.open if path.suffix == ".bz2" else open)(path, "rb").read()
    records = [json.loads(line) for line in data.split(b"\n") if line]
    rows, counts = scan(path, wanted("id", *(record["id"] for record in records)))
    assert [(row.id, row.created_utc) for row in rows] == [(r["id"], int(r["created_utc"])) for r in records]
    assert counts["unreadable"] == 0


def test_torn_lines_and_a_cut_after_a_nested_brace_are_noticed(tmp_path):
    lines = json_lines(chatter(500)).splitlines(keepends=True)
    torn = [line[:30] + line if number % 2 else line for number, line in enumerate(lines)]
    with pytest.raises(UserError, match="250 of 500 lines are unreadable"):
        scan(write_dump(tmp_path / "RC_2020-09.jsonl", b"".join(torn)))
    with pytest.raises(UserError, match="cut off"):
        scan(write_dump(tmp_path / "RC_2020-09.jsonl", b"".join(lines) + b'{"gildings":{}'))
