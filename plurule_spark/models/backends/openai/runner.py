"""Sending many requests at once to OpenAI's API or a compatible server, and retrying those that fail."""

import asyncio
import logging
import os
import random
import re
import threading
from collections import deque
from collections.abc import Coroutine
from concurrent import futures
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any
from urllib.parse import parse_qsl, unquote

import openai

from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.backends.openai.calls import FailedError, Reply, call_chat, call_responses
from plurule_spark.models.backends.openai.throttle import Throttle
from plurule_spark.models.backends.openai.truncation import lengthened, may_be_cut
from plurule_spark.models.cost import Budget, cost_bound, dollars, output_limit
from plurule_spark.models.pictures import BadImageError
from plurule_spark.models.request import Request, in_prefix_order
from plurule_spark.schema.responses import Response

# What a 400 or a failed response can say about one request, which then fails alone.
REJECTIONS = {
    "refused": r"content[_ ](?:filter|policy|management)|invalid_prompt|(?:bio|cyber)_policy|policy_violation|"
    r"usage polic|(?:input|prompt) was flagged",
    "too_long": r"context[_ ](?:length|window|size)|too long|maximum (?:model|context) length|too many tokens",
    "bad_image": r"image",
}
FIRST_PAUSE = 0.5  # seconds before the first retry, doubled for each one after it
TURN_SECONDS = 0.005  # how often a call that is held back looks again
FAILURES_BEFORE_STOP = 20  # in a row; after so many the fault is the server's or the settings'
# A request means the same without these. Azure's reasoning models refuse the first, and Gemini the others.
OPTIONAL_PARAMETERS = ("max_tokens", "seed", "logprobs")
UNSUPPORTED = r"unsupported|not (?:supported|enabled|permitted)|unknown (?:name|parameter|field)|unrecognized"
# The flex tier's 429. It says nothing of our rate, so fewer requests would not help.
NO_CAPACITY = r"resource[_ ]unavailable|(?:sufficient|enough) resources|flex.*(?:capacity|unavailable)"
CALLS_PER_CLIENT = 8  # a client looks at all of its connections for each call
HTTP_LOGGERS = ("httpx", "httpx2")  # they log each request's address


class OpenAIRunner:
    def __init__(self, model: OpenAIModel, media: str, budget: Budget) -> None:
        self.model, self.media, self.budget = model, media, budget
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and model.is_at_openai:
            raise UserError("Set OPENAI_API_KEY, or point OPENAI_BASE_URL at a server of your own.")
        if not (key.isascii() and key.isprintable()):
            raise UserError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
        url = model.url
        query = dict(parse_qsl(url.query))
        segments = [part for part in (url.path, *url.path.split("/")) if len(part) > len("openai")]
        secrets = filter(None, [key, url.username, url.password, *segments, url.query, *query.values()])
        spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret))}
        self.secrets = sorted(spellings, key=len, reverse=True)
        connect = partial(
            openai.AsyncOpenAI,
            api_key=key or "none",
            base_url=url._replace(query="").geturl(),
            default_query=query,
            max_retries=0,
            timeout=model.openai.timeout_seconds,
        )
        self.clients = [connect() for _ in range(0, model.openai.concurrency, CALLS_PER_CLIENT)]
        self.turns = cycle(self.clients)
        for name in HTTP_LOGGERS:
            logging.getLogger(name).addFilter(self.hide_in_log)
        self.refused_parameters = frozenset(["max_tokens"] if model.is_at_openai else [])
        self.stopped = asyncio.Event()
        self.line = asyncio.Lock()  # calls that are held back go in the order in which they came
        self.throttle = Throttle(model.openai.concurrency)
        self.stop: Exception | None = None
        self.problem, self.failures_in_a_row, self.successes = "", 0, 0
        # The calls run in a thread of their own, as a notebook's thread already has an event loop.
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def close(self) -> None:
        for client in self.clients:
            self.run(client.close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        for name in HTTP_LOGGERS:
            logging.getLogger(name).removeFilter(self.hide_in_log)

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        running = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            while not running.done():  # a signal does not always end a wait that has no timeout
                futures.wait([running], 0.1)
            running.result()
        finally:
            running.cancel()  # Ctrl-C must not wait for a reply that may take minutes

    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        self.run(self.answer_all(requests, on_response))

    async def answer_all(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        queue = deque(in_prefix_order(requests))
        answered = []

        async def work() -> None:
            try:
                while queue and not self.stopped.is_set():
                    key, request = queue.popleft()
                    if response := await self.answer(key, request):
                        on_response(response)
                        answered.append(key)
            except Exception as error:
                # The others finish their calls, as what is in flight is paid for.
                self.stop = self.stop or error
                self.stopped.set()

        await asyncio.gather(*(work() for _ in range(self.throttle.limit)))
        if self.stop:
            raise self.stop
        if len(answered) < len(requests):
            raise UnansweredError(
                f"{self.model.endpoint} failed on some requests: {self.problem} Repeat the command to resume."
            )

    async def answer(self, key: str, request: Request) -> Response | None:
        """Get the response, or None if the server kept failing. A prompt that the server cut counts as too long."""
        if not (reply := await self.call_with_retries(key, request)):
            return None
        counted = reply.response.prompt_tokens
        if counted and not self.model.is_at_openai and (reply.is_from_ollama or may_be_cut(request, counted)):
            if not (longer := await self.call_with_retries(key, lengthened(request))):
                return None
            if longer.response.prompt_tokens == counted:
                return Response(key, "too_long")
        return reply.response

    async def call(self, key: str, request: Request, refused: frozenset[str]) -> Reply | None:
        """Make one call within the rate limit and the budget. Return None if the run has been stopped."""
        spent = bound = cost_bound(self.model, request)  # a call that times out may be billed in full
        if not await self.wait_for_turn(bound):
            return None
        self.throttle.active += 1
        try:
            if self.model.api == "responses":
                reply = await call_responses(next(self.turns), self.model, key, request, self.media)
            else:
                reply = await call_chat(next(self.turns), self.model, key, request, self.media, refused)
            if tokens_in := reply.response.prompt_tokens:
                tokens_out = reply.response.completion_tokens or output_limit(self.model, request)
                spent = dollars(self.model, tokens_in, tokens_out)
        except (openai.APIStatusError, BadImageError):
            spent = 0
            raise
        finally:
            self.throttle.active -= 1
            self.budget.settle(bound, spent)
        reply.response.images_shown = len(request.pictures)
        self.failures_in_a_row, self.successes = 0, self.successes + 1
        self.throttle.speed_up()
        return reply

    async def wait_for_turn(self, cost: float) -> bool:
        """Wait until a call may be sent, and reserve its cost. Return False if the run is stopped first."""
        async with self.line:
            while not self.stopped.is_set():
                if self.throttle.has_room and self.budget.try_reserve(cost):
                    return True
                await asyncio.sleep(TURN_SECONDS)
        return False

    async def call_as_accepted(self, key: str, request: Request) -> Reply | None:
        """Call, and call again without any optional parameter that the server says it does not take."""
        while True:
            refused = self.refused_parameters
            try:
                return await self.call(key, request, refused)
            except openai.APIStatusError as error:
                named = {name for name in OPTIONAL_PARAMETERS if re.search(rf"{name}\b", error.message, re.I)}
                is_unsupported = error.status_code in (400, 422) and re.search(UNSUPPORTED, error.message, re.I)
                if not is_unsupported or named <= refused:
                    raise
                self.refused_parameters |= named

    async def call_with_retries(self, key: str, request: Request) -> Reply | None:
        """Call until there is a reply, with growing pauses. Return None after `openai.retries` further failures."""
        successes = self.successes
        for attempt in range(self.model.openai.retries + 1):
            pause = min(30, FIRST_PAUSE * 2**attempt) * random.uniform(0.5, 1)
            try:
                return await self.call_as_accepted(key, request)
            except BadImageError:
                return Reply(Response(key, "bad_image"))
            except FailedError as error:
                self.remember_problem(error)
                if reason := named_rejection(str(error).lower(), request):
                    return Reply(Response(key, reason))
                if "rate_limit_exceeded" in str(error):
                    self.throttle.slow_down(pause)
            except openai.APIStatusError as error:
                self.remember_problem(error)
                if reason := self.rejection(error, request):
                    return Reply(Response(key, reason))
                if error.status_code == 429:
                    with suppress(KeyError, ValueError):
                        pause = min(300, max(0, float(error.response.headers["retry-after"])))
                    if not re.search(NO_CAPACITY, error.message, re.I):
                        self.throttle.slow_down(pause)
                elif error.status_code < 500 and error.status_code not in (408, 409):
                    break
            except (openai.APIError, ValueError, TypeError, AttributeError) as error:
                self.remember_problem(error)  # no connection, or a reply that is not the API's
                if not self.successes and attempt >= 2 and not isinstance(error, openai.APITimeoutError):
                    raise UserError(
                        f"No answer from {self.model.endpoint}: {self.problem} Check OPENAI_BASE_URL."
                    ) from None
            if attempt < self.model.openai.retries:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.stopped.wait(), pause)
        self.failures_in_a_row += 1
        if self.failures_in_a_row >= FAILURES_BEFORE_STOP and self.successes == successes:
            raise UserError(f"{self.model.endpoint} keeps failing: {self.problem} Fix that, and repeat the command.")
        return None

    def hide(self, text: str) -> str:
        """Replace keys and passwords in a text."""
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return re.sub(r"\bsk-[\w*-]+", "[hidden]", text)

    def hide_in_log(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.hide(record.getMessage()), ()
        return True

    def remember_problem(self, error: Exception) -> None:
        self.problem = self.hide(str(error))[:300].rstrip(".") + "."

    def rejection(self, error: openai.APIStatusError, request: Request) -> str | None:
        """Return the finish reason if this request alone fails for good. Raise if every request would fail."""
        status, message = error.status_code, f"{error.code} {error.message[:300]}".lower()
        endpoint = self.model.endpoint
        if status == 403 and re.search(REJECTIONS["refused"], message):
            return "refused"
        if status in (401, 403):
            cure = f"{endpoint} refused the key ({status}). Check OPENAI_API_KEY and its access."
        elif status == 402 or "insufficient_quota" in message or "billing_hard_limit" in message:
            cure = f"The quota at {endpoint} is spent. Add credit, and repeat the command."
        elif status == 404:
            cure = f"{endpoint} does not serve {self.model.id}. Check the name, OPENAI_BASE_URL and openai.api."
        elif status == 400 and "temperature" in message and re.search(UNSUPPORTED, message):
            cure = (
                f"{self.model.id} takes no temperature. Give it a reasoning_effort under `models` in a settings file."
            )
        elif status == 413:
            return named_rejection(message, request) or "too_long"
        else:
            return named_rejection(message, request) if status == 400 else None
        raise UserError(cure) from None  # the server's own words can quote a key


def named_rejection(message: str, request: Request) -> str | None:
    """The finish reason that the server's message stands for, if any."""
    reason = next((kind for kind, pattern in REJECTIONS.items() if re.search(pattern, message)), None)
    return None if reason == "bad_image" and not request.pictures else reason
