"""A server on loopback that behaves as Arctic Shift's API is documented to, and fails on request."""

import bisect
import random
import time
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from plurule_spark.api import PluRule
from tests.servers import serving

TIMEOUT = (422, {"data": None, "error": "Timeout. Maybe slow down a bit"})
ERROR_PAGE = (502, b"<html>Bad gateway</html>")


def second_of(record):
    return int(float(record["created_utc"]))


class ScriptedArchive:
    """`fault` gets each request's number, path and query, and returns a reply to give in place of the right one."""

    def __init__(self, comments=(), posts=(), rules=(), subreddits=(), inclusive=(False, False), auto=(100, 1000)):
        self.by_id = {"comments": {row["id"]: row for row in comments}, "posts": {row["id"]: row for row in posts}}
        self.by_subreddit = defaultdict(list)
        for kind, records in self.by_id.items():
            for record in sorted(records.values(), key=second_of):
                self.by_subreddit[kind, str(record.get("subreddit")).lower()].append(record)
        self.rules, self.subreddits, self.inclusive, self.auto = rules, subreddits, inclusive, auto
        self.random, self.fault, self.headers, self.log = random.Random(0), lambda *_: None, {}, []

    def __call__(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        self.log.append((time.monotonic(), url.path, query))
        assert request.headers["user-agent"].startswith("plurule-spark/") and "fields" not in query
        if fault := self.fault(len(self.log), url.path, query):
            return fault
        _, _, kind, action = url.path.split("/")
        data = self.about(action, query) if kind == "subreddits" else getattr(self, action)(kind, query)
        return 200, {"data": data}, self.headers

    def about(self, action, query):
        if action == "rules":
            return [line for line in self.rules if line["subreddit"].lower() in query["subreddits"].split(",")]
        return [line for line in self.subreddits if line["display_name"].lower() == query["subreddit"]]

    def ids(self, kind, query):
        names = query["ids"].split(",")
        assert len(names) <= 500
        found = [self.by_id[kind][name] for name in names if name in self.by_id[kind]]
        return self.random.sample(found, len(found))

    def search(self, kind, query):
        records = self.by_subreddit[kind, query["subreddit"]]
        after, before = int(query["after"]), int(query["before"])
        first = bisect.bisect_left(records, after if self.inclusive[0] else after + 1, key=second_of)
        last = bisect.bisect_right(records, before if self.inclusive[1] else before - 1, key=second_of)
        limit = self.random.randint(*self.auto) if query["limit"] == "auto" else int(query["limit"])
        assert query["limit"] == "auto" or limit <= 100
        if query["sort"] == "desc":
            return records[max(first, last - limit) : last][::-1]
        return records[first : min(last, first + limit)]


@contextmanager
def asking(archive, workspace, **settings):
    """A project whose archive is this one, and that does not wait between requests."""
    with serving(archive) as server:
        own = {"url": server.url, "requests_per_second": 5000} | settings
        yield PluRule(workspace, settings={f"archive.{key}": value for key, value in own.items()})
