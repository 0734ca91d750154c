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
from plurule_spark.sources.reddit.text import check_subreddit_names

SECONDS_PER_REQUEST = 0.6  # the API allows 100 a minute
NAMES_PER_REQUEST = 100
FAILED = "failed_for_now"
FROM_ARCHIVE = {"source": "archive"}  # marks saved rules that Reddit's own replace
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


def has_credentials() -> bool:
    """Whether the user has begun to set Reddit's credentials, and so means to ask Reddit."""
    return any(os.environ.get(f"REDDIT_CLIENT_{name}", "").strip() for name in ("ID", "SECRET"))


def saved_rules(folder: str, name: str) -> dict[str, Any] | None:
    """What an earlier `fetch-rules` saved of a subreddit's rules."""
    if not files.exists(uri := f"{folder}/{name}/rules.json"):
        return None
    try:
        return dict(json.loads(files.read_text(uri)))
    except (ValueError, TypeError):
        raise UserError(f"{uri} is not one JSON object. Mend it, or delete it to fetch it again.") from None


def is_from_archive(folder: str, name: str) -> bool:
    return FROM_ARCHIVE.items() <= (saved_rules(folder, name) or {}).items()


def saved_status(folder: str, name: str) -> str:
    """Reddit's saved answer for a subreddit: "ok" or the reason for its refusal. FAILED if it is yet to be asked."""
    saved = saved_rules(folder, name)
    return FAILED if saved is None or is_from_archive(folder, name) else str(saved.get("reason", "ok"))


def fetch_rules(names: Sequence[str], folder: str) -> None:
    """Save each subreddit's description and rules in `folder`. Skip those that have Reddit's final answer there."""
    check_subreddit_names(names)
    statuses = {name: saved_status(folder, name) for name in names}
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
                if "rules" in rules or not is_from_archive(folder, name):  # old rules are better than a refusal
                    saved = rules | {"retrieved_on": int(time.time())}
                    files.write_bytes(f"{folder}/{name}/rules.json", json.dumps(saved).encode())
                statuses[name] = rules.get("reason", "ok")
                progress.update()
    counts = Counter(statuses.values())
    say(f"{folder}: " + ", ".join(f"{count:,} {status}" for status, count in counts.most_common()))
    if counts[FAILED]:
        raise UserError(f"{counts[FAILED]:,} subreddit(s) failed for now. Repeat the command to try those again.")
