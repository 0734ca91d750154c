"""PRAW against a local server that replays Reddit's own responses."""

import json
from urllib.parse import urlsplit

import pytest

from plurule_spark.errors import UserError
from plurule_spark.sources.reddit import api
from plurule_spark.sources.rules import find_rule_files, read_rules
from tests.helpers import shared
from tests.servers import serving

TOKEN = {"access_token": "token", "expires_in": 3600, "scope": "*", "token_type": "bearer"}


def fetch(monkeypatch, server, names, folder, account="some_one"):
    for name, value in {
        "API_URL": server.url,
        "CLIENT_ID": "id",
        "CLIENT_SECRET": "secret",
        "USERNAME": account,
    }.items():
        monkeypatch.setenv(f"REDDIT_{name}", value)
    monkeypatch.setattr(api, "SECONDS_PER_REQUEST", 0)
    api.fetch_rules(names, str(folder))


def test_each_subreddit_gets_a_status_and_a_rerun_asks_only_for_the_failed(monkeypatch, tmp_path):
    about, rules = (
        json.loads(shared(f"real/rules/{name}.json").read_text()) for name in ("go-reddit-about", "praw-about-rules")
    )
    replies = {
        "/api/v1/access_token": [TOKEN] * 2,
        "/api/info": [{"kind": "Listing", "data": {"children": [about]}}] * 2,
        "/r/golang/about/rules": [(429, {}, {"retry-after": "0"}), rules],
        "/r/shut/about/rules": [(403, {"reason": "private", "error": 403})],
        "/r/evil/about/rules": [(404, {"reason": "banned", "error": 404})],
        "/r/flaky/about/rules": [(403, b"blocked"), rules],
    }
    names = ["evil", "flaky", "golang", "shut"]
    with serving(lambda request: replies[urlsplit(request.path).path.rstrip("/")].pop(0)) as server:
        with pytest.raises(UserError, match="1 subreddit.* failed for now"):
            fetch(monkeypatch, server, names, tmp_path)
        rows = read_rules(find_rule_files([str(tmp_path)]), names)
        assert [row.drop_reason for row in rows] == ["banned", "failed_for_now", None, "private"]
        assert (rows[2].title, len(rows[2].rules)) == ("The Go Programming Language", len(rules["rules"]))
        fetch(monkeypatch, server, names, tmp_path)
    assert not any(replies.values())


def test_bad_credentials_stop_at_once(monkeypatch, tmp_path):
    with serving(lambda _: (401, {"error": 401})) as server, pytest.raises(UserError, match="REDDIT_CLIENT_ID"):
        fetch(monkeypatch, server, ["golang", "rust"], tmp_path)
    assert (len(server.seen), list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("account", ["some-one_2", "u/some-one_2", " /u/some-one_2\n"])
def test_every_request_names_the_account_as_reddit_asks(monkeypatch, tmp_path, account):
    with serving(lambda request: TOKEN if "access_token" in request.path else {"data": {}}) as server:
        fetch(monkeypatch, server, ["golang"], tmp_path, account)
    agent = f"python:plurule-spark:{api.__version__} (by /u/some-one_2)"
    assert [request.headers["user-agent"][: len(agent)] for request in server.seen] == [agent] * 3


@pytest.mark.parametrize("account", ["", "some one", "me@example.org", "name\r\nHost: x"])
def test_nothing_is_sent_without_an_account(monkeypatch, tmp_path, account):
    with serving(lambda _: TOKEN) as server, pytest.raises(UserError, match="REDDIT_USERNAME"):
        fetch(monkeypatch, server, ["golang"], tmp_path, account)
    assert not server.seen
