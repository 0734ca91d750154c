"""A model behind OpenAI's API or a compatible server: many requests at once, fewer when told to."""

import os
import random
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl, urlsplit

import openai

from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.catalog import OPENAI_HOST, Model
from plurule_spark.models.cost import Budget, CapReachedError, cost_bound, dollars
from plurule_spark.models.openai_api import call_chat, call_responses
from plurule_spark.models.pictures import BadImageError
from plurule_spark.models.request import Keep, Request, Response

# What a 400 can say about one request, which then fails alone.
REJECTIONS = {
    "refused": r"content[_ ](?:filter|policy|management)|invalid_prompt|usage polic|(?:input|prompt) was flagged",
    "too_long": r"context[_ ](?:length|window|size)|too long|maximum (?:model|context) length|too many tokens",
    "bad_image": r"image",
}
FAILURES_BEFORE_STOP = 20  # in a row; after so many the fault is the server's or the settings'
GRACE_SECONDS = 3  # for answers already paid for, once the run must stop


class Throttle:
    """Halves the requests in flight on a 429, and wins them back one success at a time."""

    def __init__(self, most: int) -> None:
        self.most, self.allowed, self.active, self.resume = most, float(most), 0, 0.0
        self.changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self.changed:
            while (pause := self.resume - time.monotonic()) > 0 or self.active >= int(self.allowed):
                self.changed.wait(pause if pause > 0 else None)
            self.active += 1
        try:
            yield
        finally:
            with self.changed:
                self.active -= 1
                self.changed.notify_all()

    def slow_down(self, seconds: float) -> None:
        with self.changed:
            if time.monotonic() >= self.resume:  # one burst of refusals counts once
                self.allowed = max(1.0, self.allowed / 2)
            self.resume = max(self.resume, time.monotonic() + seconds)

    def speed_up(self) -> None:
        self.allowed = min(self.most, self.allowed + 1 / self.allowed)


class OpenAIBackend:
    def __init__(self, model: Model, media: str, budget: Budget) -> None:
        self.model, self.media, self.budget = model, media, budget
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and urlsplit(model.endpoint or "").hostname == OPENAI_HOST:
            raise UserError("Set OPENAI_API_KEY, or point OPENAI_BASE_URL at a server of your own.")
        if not (key.isascii() and key.isprintable()):
            raise UserError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
        url = urlsplit(os.environ.get("OPENAI_BASE_URL") or model.endpoint or "")
        query = dict(parse_qsl(url.query))
        self.secrets = [secret for secret in (key, url.password, *query.values()) if secret]
        self.client = openai.OpenAI(
            api_key=key or "none",
            base_url=url._replace(query="").geturl(),
            default_query=query,
            max_retries=0,
            timeout=model.openai.timeout_seconds,
        )
        self.throttle = Throttle(model.openai.concurrency)
        self.stop: Exception | None = None
        self.problem, self.failures_in_a_row, self.successes = "", 0, 0

    def close(self) -> None:
        self.client.close()

    def respond(self, requests: dict[str, Request], keep: Keep) -> None:
        # In order, so that a server's prefix cache sees neighbours together.
        queue = deque(sorted(requests.items(), key=lambda entry: repr(entry[1].parts)))
        kept = []

        def work() -> None:
            try:
                while not self.stop:
                    try:
                        key, request = queue.popleft()
                    except IndexError:
                        return
                    if response := self.answer(key, request):
                        keep(response)
                        kept.append(key)
            except Exception as error:
                self.stop = self.stop or error

        # Daemons, so that Ctrl-C does not wait for a reply that may take minutes.
        workers = [threading.Thread(target=work, daemon=True) for _ in range(min(len(queue), self.throttle.most))]
        try:
            for worker in workers:
                worker.start()
            self.wait_for(workers)
        except KeyboardInterrupt:
            self.stop = UserError("Interrupted.")
            raise
        if self.stop:
            raise self.stop
        if len(kept) < len(requests):
            raise UnansweredError(
                f"{self.model.endpoint} failed on some requests: {self.problem} Repeat the command to resume."
            )

    def wait_for(self, workers: list[threading.Thread]) -> None:
        deadline = None
        for worker in workers:
            while worker.is_alive() and (deadline is None or time.monotonic() < deadline):
                worker.join(0.1)
                if self.stop and deadline is None and not isinstance(self.stop, CapReachedError):
                    deadline = time.monotonic() + GRACE_SECONDS

    def call(self, key: str, request: Request) -> Response | None:
        with self.throttle.turn():
            if self.stop:
                return None
            spent = bound = cost_bound(self.model, request)  # a call that times out may be billed in full
            self.budget.reserve(bound)
            try:
                call = call_responses if self.model.api == "responses" else call_chat
                response = call(self.client, self.model, key, request, self.media)
                if response.prompt_tokens:
                    spent = dollars(self.model, response.prompt_tokens, response.completion_tokens)
            except (openai.APIStatusError, BadImageError):
                spent = 0
                raise
            finally:
                self.budget.settle(bound, spent)
        response.images_shown = len(request.pictures)
        self.failures_in_a_row, self.successes = 0, self.successes + 1
        self.throttle.speed_up()
        return response

    def answer(self, key: str, request: Request) -> Response | None:
        successes = self.successes
        for attempt in range(self.model.openai.retries + 1):
            pause = min(30, 0.5 * 2**attempt) * random.uniform(0.5, 1)
            try:
                return self.call(key, request)
            except BadImageError:
                return Response(key, "bad_image")
            except openai.APIStatusError as error:
                self.note(error)
                if reason := self.rejection(error, request):
                    return Response(key, reason)
                if error.status_code == 429:
                    with suppress(KeyError, ValueError):
                        pause = min(300, max(0, float(error.response.headers["retry-after"])))
                    self.throttle.slow_down(pause)
                elif error.status_code < 500 and error.status_code not in (408, 409):
                    break
            except (openai.APIError, ValueError, TypeError, AttributeError, IndexError) as error:
                self.note(error)  # no connection, or a reply that is not the API's
                if not self.successes and attempt >= 2 and not isinstance(error, openai.APITimeoutError):
                    raise UserError(
                        f"No answer from {self.model.endpoint}: {self.problem} Check OPENAI_BASE_URL."
                    ) from None
            if attempt < self.model.openai.retries:
                time.sleep(pause)
        self.failures_in_a_row += 1
        if self.failures_in_a_row >= FAILURES_BEFORE_STOP and self.successes == successes:
            raise UserError(f"{self.model.endpoint} keeps failing: {self.problem} Mend that, and repeat the command.")
        return None

    def note(self, error: Exception) -> None:
        text = str(error)
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        self.problem = re.sub(r"\bsk-[\w*-]+", "[hidden]", text)[:300].rstrip(".") + "."

    def rejection(self, error: openai.APIStatusError, request: Request) -> str | None:
        """Why this request alone fails. Raises where every other request would fail too."""
        status, said = error.status_code, f"{error.code} {error.message[:300]}".lower()
        if status == 403 and re.search(REJECTIONS["refused"], said):
            return "refused"
        if status in (401, 403):
            # The server's own words are left out: they quote part of the key.
            raise UserError(f"{self.model.endpoint} refused the key ({status}). Check OPENAI_API_KEY and its access.")
        if status == 402 or "insufficient_quota" in said or "billing_hard_limit" in said:
            raise UserError(f"The quota at {self.model.endpoint} is spent. Add credit, and repeat the command.")
        if status == 404:
            raise UserError(f"{self.model.endpoint} does not serve {self.model.id}. Check the name and openai.api.")
        if status not in (400, 413):
            return None
        kinds = (kind for kind, pattern in REJECTIONS.items() if re.search(pattern, said))
        reason = next(kinds, "too_long" if status == 413 else None)
        return None if reason == "bad_image" and not request.pictures else reason
