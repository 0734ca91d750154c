"""Rules from the Reddit API, saved as the `NAME/about.json` and `NAME/rules.json` that `--rules` reads."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from plurule_spark import __version__, files
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say

SECONDS_PER_REQUEST = 0.6  # the API allows 100 a minute
NAMES_PER_REQUEST = 100
FAILED = "failed_for_now"
FAILURES_BEFORE_STOP = 10


class Api:
    """A rate-limited client of the Reddit API, with credentials from the environment."""

    def __init__(self) -> None:
        try:
            import praw
            import prawcore
        except ModuleNotFoundError:
            raise UserError("PRAW is not installed. Install plurule-spark with its `reddit` extra.") from None
        client_id, secret = (os.environ.get(f"REDDIT_CLIENT_{name}", "").strip() for name in ("ID", "SECRET"))
        if not client_id or not secret:
            raise UserError("Set REDDIT_CLIENT_ID and REDDIT_CLIENT_SECRET to the credentials of a Reddit app.")
        account = re.fullmatch(r"(?:/?u/)?([\w-]{3,20})", os.environ.get("REDDIT_USERNAME", "").strip(), re.ASCII)
        if not account:
            raise UserError("Set REDDIT_USERNAME to the name of your Reddit account. Reddit wants it in each request.")
        self.errors, url = prawcore.exceptions, os.environ.get("REDDIT_API_URL")
        addresses: dict[str, Any] = {"oauth_url": url, "reddit_url": url} if url else {}
        self.reddit = praw.Reddit(
            client_id=client_id,
            client_secret=secret,
            user_agent=f"python:plurule-spark:{__version__} (by /u/{account[1]})",
            check_for_updates=False,
            **addresses,
        )
        self.next_request, self.failures_in_a_row = 0.0, 0

    def get(self, path: str, **query: str | int) -> dict[str, Any]:
        """Request a path. Return its JSON, or a dictionary of `error` and `reason` if the request fails."""
        for _ in range(3):
            time.sleep(max(0, self.next_request - time.monotonic()))
            self.next_request = time.monotonic() + SECONDS_PER_REQUEST
            try:
                body = self.reddit.request(method="GET", path=path, params=query)
            except self.errors.TooManyRequests as error:
                wait = error.response.headers.get("retry-after") or error.response.headers.get("x-ratelimit-reset")
                self.next_request = time.monotonic() + min(600, float(wait or 60))
                continue
            except self.errors.PrawcoreException as error:
                body = self.error_body(error)
            break
        else:
            body = {"error": 429, "reason": FAILED}
        self.failures_in_a_row = self.failures_in_a_row + 1 if body.get("reason") == FAILED else 0
        if self.failures_in_a_row >= FAILURES_BEFORE_STOP:
            raise UserError("Reddit keeps failing. What was fetched is saved; repeat the command later to resume.")
        return dict(body)

    def error_body(self, error: Any) -> dict[str, Any]:
        """Turn a PRAW error into `error` and `reason`. Raise if the credentials were refused."""
        response = getattr(error, "response", None)
        status = 0 if response is None else response.status_code
        is_token_request = response is not None and response.url.endswith("/access_token")
        if (
            status == 401
            or isinstance(error, self.errors.OAuthException)
            or (is_token_request and status in (400, 403))
        ):
            raise UserError("Reddit refused the credentials. Check REDDIT_CLIENT_ID and REDDIT_CLIENT_SECRET.")
        if response is not None and (given := re.search(r'"reason":\s*"(\w{1,30})"', response.text)):
            return {"error": status, "reason": given[1]}
        # A 403 that gives no reason is a block on this client, and says nothing of the subreddit.
        return {"error": status, "reason": "not_found" if status in (302, 404) else FAILED}


def saved_status(folder: str, name: str) -> str | None:
    """The saved result for a subreddit: "ok", the reason that it failed, or None if it was never fetched."""
    uri = f"{folder}/{name}/rules.json"
    return json.loads(files.read_bytes(uri)).get("reason", "ok") if files.exists(uri) else None


def fetch_rules(names: Sequence[str], folder: str) -> None:
    """Save each subreddit's description and rules in `folder`. Skip those that have a final result there."""
    if not names:
        raise UserError("Give --subreddits, or a --workspace that is built as far as mod_replies.")
    if bad := [name for name in names if not re.fullmatch(r"\w[\w.:-]{0,50}", name)]:
        raise UserError(f"{bad[0]!r} is not a subreddit's name.")
    statuses = {name: saved_status(folder, name) or FAILED for name in names}
    todo, api = [name for name in names if statuses[name] == FAILED], Api()
    with bar("rules", len(todo), " subreddits") as progress:
        for start in range(0, len(todo), NAMES_PER_REQUEST):
            batch = todo[start : start + NAMES_PER_REQUEST]
            listing = api.get("/api/info", sr_name=",".join(batch))
            # Reddit leaves out the names that it does not know, and reorders the rest.
            abouts = {row["data"]["display_name"].lower(): row for row in listing.get("data", {}).get("children", [])}
            for name in batch:
                rules = api.get(f"/r/{name}/about/rules") if "data" in listing else listing | {"reason": FAILED}
                if name in abouts:
                    files.write_bytes(f"{folder}/{name}/about.json", json.dumps(abouts[name]).encode())
                files.write_bytes(
                    f"{folder}/{name}/rules.json", json.dumps(rules | {"retrieved_on": int(time.time())}).encode()
                )
                statuses[name] = rules.get("reason", "ok")
                progress.update()
    counts = Counter(statuses.values())
    say(f"{folder}: " + ", ".join(f"{count:,} {status}" for status, count in counts.most_common()))
    if counts[FAILED]:
        raise UserError(f"{counts[FAILED]:,} subreddit(s) failed for now. Repeat the command to try those again.")
