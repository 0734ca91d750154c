"""`fetch-dumps`, `fetch-rules` and their client, against a scripted archive."""

import json
import random
import subprocess
import threading
import time
from itertools import pairwise

import pytest

from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.rules import find_rule_files, read_rules
from tests.archive import ERROR_PAGE, TIMEOUT, ScriptedArchive, asking, second_of
from tests.helpers import PLURULE, comment, kept, read_zst, shared

JANUARY, DAY = 1_609_459_200, 86_400  # 2021-01-01
SMALLEST_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
POST = {"id": "p1", "subreddit": "Garden", "title": "t", "created_utc": JANUARY}


def spread(count):
    """Comments every ten minutes from the start of January."""
    return [comment(f"c{number}", created_utc=JANUARY + 600 * number) for number in range(count)]


def saved(folder, name="garden_comments.zst"):
    return sorted(map(json.loads, read_zst(folder / name).splitlines()), key=lambda record: record["id"])


def between(records, start, end):
    return sorted((row for row in records if start <= second_of(row) < end), key=lambda record: record["id"])


@pytest.mark.parametrize("seed", range(24))
def test_every_record_comes_exactly_once(tmp_path, seed):
    rng, edges = random.Random(seed), [JANUARY, JANUARY + DAY, JANUARY + 2 * DAY]
    seconds = [edge + step for edge in edges for step in (-1, 0, 1)] + rng.sample(range(edges[0], edges[2]), 20)
    times = [second for second in seconds for _ in range(rng.choice([0, 1, 1, 30, 99, 100, 101, 170]))]
    comments = [comment(f"c{n}", created_utc=rng.choice([int, float, str])(second)) for n, second in enumerate(times)]
    archive = ScriptedArchive(comments, [POST], inclusive=(seed & 1, seed & 2), auto=(100, rng.choice([100, 300])))
    if seed & 4:
        archive.fault = lambda number, *_: {3: ERROR_PAGE, 7: (429, {"error": "slow"})}.get(number % 11)
    with asking(archive, tmp_path) as project:
        project.fetch_dumps("r/Garden", "2021-01-01", "2021-01-02", tmp_path)
        assert saved(tmp_path) == between(comments, edges[0], edges[1])
        project.fetch_dumps("garden", "2021-01-01", "2021-01-03", tmp_path)
    assert saved(tmp_path) == between(comments, edges[0], edges[2])
    assert saved(tmp_path, "garden_submissions.zst") == [POST]


def test_a_second_that_no_pages_can_cover_is_refused(tmp_path):
    crowd = [comment(f"c{number}", created_utc=JANUARY + 5) for number in range(250)]
    with (
        asking(ScriptedArchive(crowd, auto=(100, 100)), tmp_path) as project,
        pytest.raises(UserError, match="00:00:05"),
    ):
        project.fetch_dumps("garden", "2021-01-01", "2021-01-02", tmp_path)


def test_an_archive_that_is_behind_is_asked_again_and_one_empty_reply_ends_nothing(tmp_path, capsys):
    comments = spread(450)
    with asking(ScriptedArchive(comments[:200]), tmp_path) as project:
        project.fetch_dumps("garden", "2021-01-01", "2021-01-04", tmp_path)
    assert "200 records, for 2021-01-01 up to 2021-01-02 09:10\n  The archive has no later" in capsys.readouterr().out
    archive = ScriptedArchive(comments, auto=(100, 100))
    archive.fault = lambda number, *_: number == 2 and (200, {"data": []})
    with asking(archive, tmp_path) as project:
        project.fetch_dumps("garden", "2021-01-01", "2021-01-04", tmp_path)
    assert saved(tmp_path) == between(comments, 0, JANUARY + 3 * DAY)


@pytest.mark.parametrize("seconds", range(7, 13))
def test_a_full_page_that_timeouts_made_small_is_not_taken_for_the_last(tmp_path, seconds):
    times = [JANUARY + second for second in range(seconds) for _ in range(24)] + [JANUARY + seconds] * 40
    archive = ScriptedArchive(comments := [comment(f"c{n}", created_utc=second) for n, second in enumerate(times)])
    archive.fault = lambda number, *_: number <= 3 and TIMEOUT
    with asking(archive, tmp_path) as project:
        project.fetch_dumps("garden", "2021-01-01", "2021-01-02", tmp_path)
    assert len(saved(tmp_path)) == len(comments)


def test_a_later_date_fetches_only_the_rest_and_young_records_are_left_out(tmp_path, capsys):
    now = int(time.time())
    comments = [
        *spread(900),
        comment("settled", created_utc=now - 37 * 3600),
        comment("young", created_utc=now - 35 * 3600),
    ]
    with asking(archive := ScriptedArchive(comments, [POST | {"created_utc": now - 60}]), tmp_path) as project:
        project.fetch_dumps("garden", "2021-01-01", "2021-01-05", tmp_path)
        archive.log.clear()
        project.fetch_dumps("garden", "2021-01-01", "2021-01-05", tmp_path)
        assert archive.log == []
        project.fetch_dumps("garden", "2021-01-01", "2999-01-01", tmp_path)
    assert min(int(query["after"]) for *_, query in archive.log) == JANUARY + 4 * DAY - 1
    assert saved(tmp_path) == between(comments[:-1], 0, now) and "36 hours" in capsys.readouterr().out


def test_the_limit_stops_it_resumably_and_the_folder_is_no_dump_set_until_then(tmp_path):
    archive = ScriptedArchive(comments := spread(1000), [POST], auto=(100, 100))
    with asking(archive, tmp_path, max_requests=8) as project:
        with pytest.raises(UserError, match="after 8 requests.*monthly dumps"):
            project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
        with pytest.raises(UserError, match="unfinished. Repeat its fetch-dumps"):
            find_dumps([str(tmp_path)])
        assert not list(tmp_path.rglob("*.zst"))
        with pytest.raises(UserError, match="no record of r/other"):
            project.fetch_dumps("other", "2021-01-01", "2021-02-01", tmp_path)
        assert (tmp_path / "fetch-dumps.unfinished").read_text() == "garden"
        project.settings.archive.max_requests = 100
        project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
    assert saved(tmp_path) == between(comments, 0, 2 * JANUARY) and len(archive.log) <= 22
    assert len(find_dumps([str(tmp_path)])[0]) == 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (ERROR_PAGE, "HTTP 502"),
        ((200, b"<html>Down for maintenance</html>"), "no records"),
        ((200, b'{"data": [', {"content-length": 500}), "cannot be reached"),
        ((200, {"data": None}), "API may have changed"),
        ((200, {"results": []}), "API may have changed"),
        ((200, {"data": [], "error": "Database is down"}), "Database is down"),
        ((404, {"data": []}), "HTTP 404"),
        ((200, {"data": [{"name": "t1_c1"}]}), "no id or time"),
        ((200, {"data": spread(3)}), "from other dates"),
        (TIMEOUT, "keeps timing out"),
        ((429, b"", {"x-ratelimit-reset": 3600}), "pause of 60 minutes"),
    ],
)
def test_a_failure_is_never_taken_for_the_end_and_loses_nothing(tmp_path, reply, message):
    archive = ScriptedArchive(comments := spread(450), auto=(100, 100))
    archive.fault = lambda number, *_: number > 3 and reply
    with asking(archive, tmp_path) as project:
        with pytest.raises(UserError, match=message):
            project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
        archive.fault, archive.log = lambda *_: None, []
        project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
    assert saved(tmp_path) == between(comments, 0, 2 * JANUARY)
    assert int(archive.log[0][2]["after"]) > second_of(comments[290])


def test_it_resumes_after_a_kill(tmp_path):
    archive, stalled, killed = (
        ScriptedArchive(comments := spread(450), auto=(100, 100)),
        threading.Event(),
        threading.Event(),
    )

    def stall(number, *_):
        if number == 4:
            stalled.set()
            killed.wait(30)

    archive.fault = stall
    with asking(archive, tmp_path) as project:
        command = [PLURULE, "fetch-dumps", "--subreddits", "garden", "--after", "2021-01-01", "--before", "2021-02-01"]
        with subprocess.Popen(
            [*command, "--out", tmp_path, "--set", f"archive.url={project.settings.archive.url}"]
        ) as run:
            assert stalled.wait(60)
            run.kill()
        killed.set()
        # By default there are at most two requests a second.
        assert archive.log[3][0] - archive.log[1][0] > 0.9
        project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
    assert saved(tmp_path) == between(comments, 0, 2 * JANUARY) and archive.log[4][2] == archive.log[3][2]


def test_the_rate_limits_headers_are_obeyed_and_a_timeout_shrinks_the_page(tmp_path):
    archive = ScriptedArchive(comments := spread(60))
    archive.headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 0.1}
    archive.fault = lambda _, __, query: query["limit"] in ("auto", "100") and (*TIMEOUT, archive.headers)
    with asking(archive, tmp_path) as project:
        project.fetch_dumps("garden", "2021-01-01", "2021-02-01", tmp_path)
    assert saved(tmp_path) == between(comments, 0, 2 * JANUARY)
    assert all(later[0] - earlier[0] >= 0.1 for earlier, later in pairwise(archive.log))


def test_slips_of_the_hand_are_refused_and_cost_nothing(tmp_path):
    (tmp_path / "mine_comments.zst").write_bytes(b"mine")
    with asking(ScriptedArchive(spread(3)), tmp_path) as project:
        for arguments, message in [
            (["gardn", "2021-01-01", "2021-02-01"], "no record of r/gardn"),
            (["mine", "2021-01-01", "2021-02-01"], "not written by fetch-dumps"),
            (["../up", "2021-01-01", "2021-02-01"], "not a subreddit's name"),
            (["garden", "01/02/2021", None], "--after must be a date"),
            (["garden", "2021-02-01", "2021-01-01"], "earlier than --before"),
        ]:
            with pytest.raises(UserError, match=message):
                project.fetch_dumps(*arguments, tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.glob("[!.]*")] == [("mine_comments.zst", b"mine")]


def test_rules_need_no_key_and_come_with_their_age(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("REDDIT_CLIENT_ID", raising=False)
    monkeypatch.delenv("REDDIT_CLIENT_SECRET", raising=False)
    two = [{"short_name": name, "description": None, "priority": 1 - place} for place, name in enumerate("ba")]
    rules = [{"subreddit": name, "retrieved_on": 1_737_000_000, "rules": two} for name in ("Garden", "vague")]
    archive = ScriptedArchive(rules=rules, subreddits=[{"display_name": "Garden", "title": "Gardens", "over18": False}])
    archive.fault = lambda number, *_: number > 1 and ERROR_PAGE
    with asking(archive, tmp_path) as project:
        with pytest.raises(UserError, match="HTTP 502"):
            project.fetch_rules(tmp_path, "garden,vague,unknown")
        archive.fault, archive.log = lambda *_: None, []
        project.fetch_rules(tmp_path, "garden,vague,unknown")
    assert archive.log[0][2] == {"subreddits": "unknown"}
    said = capsys.readouterr().out
    assert "on 2025-01-16" in said and "No rules for 1, such as r/unknown" in said and "adult, such as r/vague" in said
    garden, vague = read_rules(find_rule_files([str(tmp_path)]), ["garden", "vague"])
    assert (garden.title, garden.over18, vague.over18) == ("Gardens", False, None)
    assert [rule.short_name for rule in garden.rules] == ["a", "b"]


def test_fetching_a_real_community_and_building_gives_the_authors_pairs(spark, tmp_path):
    comments, posts = (
        list(map(json.loads, read_zst(shared(f"real/ethfinance/ethfinance_{kind}.zst")).splitlines()))
        for kind in ("comments", "submissions")
    )
    about = json.loads(shared("real/ethfinance-rules.jsonl").read_text())
    rules = {"subreddit": about.pop("subreddit"), "rules": about.pop("rules"), "retrieved_on": 1_737_000_000}
    archive = ScriptedArchive(comments, posts, [rules], [about | {"display_name": "ethfinance"}])
    archive.fault = lambda number, *_: {5: TIMEOUT, 40: ERROR_PAGE}.get(number)
    with asking(archive, tmp_path / "w") as project:
        project.fetch_dumps("ethfinance", "2019-01-01", out=tmp_path / "dumps")
        project.fetch_rules(tmp_path / "rules", "ethfinance")
    assert saved(tmp_path / "dumps", "ethfinance_comments.zst") == between(comments, 0, 2**40)
    project.settings.match.min_score, project.settings.match.ambiguous_score = -1, 1
    project.settings.match.method = "paper"
    project.settings.match.model = SMALLEST_EMBEDDER
    project.build(tmp_path / "dumps", tmp_path / "rules", until="pairs")
    expected = list(map(json.loads, shared("real/ethfinance-expected-pairs.jsonl").read_text().splitlines()))
    assert kept(project.workspace, "pairs", list(expected[0])) == sorted(
        expected, key=lambda pair: pair["mod_comment_id"]
    )
