"""The OpenAI back end against a scripted server. Nothing here starts a JVM."""

import hashlib
import math
import threading
import time

import pytest

from plurule_spark import config
from plurule_spark.demo.sample import draw
from plurule_spark.errors import UserError
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.labels import chosen_label
from plurule_spark.models.openai_backend import OpenAIBackend
from plurule_spark.models.request import Picture, Request
from tests.servers import api_error, chat_reply, serving

KEY = "sk-very-secret-0123456789"
LABELS = ("(a)", "(b)")


@pytest.fixture
def respond(monkeypatch, tmp_path):
    def respond(script, requests, *settings, model="openai/m", budget=None):
        responses = {}
        with serving(script) as server:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", KEY)
            backend = OpenAIBackend(resolve(model, config.load(None, settings)), str(tmp_path), budget or Budget())
            respond.seen, respond.kept = server.seen, responses
            backend.respond(requests, lambda response: responses.update({response.key: response}))
        return responses

    return respond


def questions(*texts):
    return {text: Request((text,), max_tokens=50) for text in texts}


def asked(request):
    return request.json["messages"][0]["content"]


def test_one_bad_request_fails_alone(respond):
    replies = {
        "fine": chat_reply("ok"),
        "cut": chat_reply(None, "length"),
        "filtered": api_error(400, "content_policy_violation"),
        "stopped": chat_reply("", "content_filter"),
        "long": api_error(400, None, "This model's maximum context length is 10 tokens"),
    }
    requests = questions(*replies) | {"image": Request((Picture("x.png", "absent"),), max_tokens=5)}
    reasons = {
        key: row.finish_reason for key, row in respond(lambda request: replies[asked(request)], requests).items()
    }
    assert reasons == {
        "fine": "stop", "cut": "length", "filtered": "refused", "stopped": "refused",
        "long": "too_long", "image": "bad_image",
    }  # fmt: skip


def test_many_at_once_and_fewer_when_told(respond):
    gathered, active, refused = threading.Barrier(8), [], []

    def script(request):
        if len(respond.seen) <= 8 and not refused:
            gathered.wait(20)
            refused.append(time.monotonic())
            return *api_error(429, "rate_limit_exceeded"), {"retry-after": "0.5"}
        assert time.monotonic() - refused[0] >= 0.5
        active.append(len(respond.seen) - 8 - len(respond.kept))
        time.sleep(0.1)
        return chat_reply("ok")

    assert len(respond(script, questions(*"abcdefgh"), "openai.concurrency=8")) == 8
    assert max(active[:4]) <= 4


def test_a_server_error_is_retried_and_a_lasting_one_leaves_the_request_unanswered(respond):
    def script(request):
        tries = sum(asked(earlier) == asked(request) for earlier in respond.seen)
        return chat_reply("ok") if asked(request) == "flaky" and tries > 1 else api_error(503, None, f"down {KEY}")

    with pytest.raises(UserError, match="failed on some requests") as raised:
        respond(script, questions("flaky", "dead"), "openai.retries=1")
    assert list(respond.kept) == ["flaky"]
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("reply", "message"),
    [(api_error(401, "invalid_api_key", KEY), "OPENAI_API_KEY"), (api_error(429, "insufficient_quota"), "quota")],
)
def test_a_bad_key_or_a_spent_quota_stops_at_once(respond, reply, message):
    with pytest.raises(UserError, match=message) as raised:
        respond(
            lambda request: chat_reply("ok") if asked(request) == "a" else reply,
            questions(*"abcdef"),
            "openai.concurrency=1",
        )
    assert (list(respond.kept), len(respond.seen)) == (["a"], 2)
    assert KEY not in str(raised.value)


def test_the_cap_is_never_passed(respond):
    budget, priced = Budget(1.0), "models.paid={id: openai/m, price: {input: 1000, output: 1000}}"
    with pytest.raises(UserError, match="eval.max_cost"):
        respond(lambda _: chat_reply("ok"), questions(*"abcdefghijklmnop"), priced, model="paid", budget=budget)
    assert len(respond.kept) == len(respond.seen) == 7
    assert budget.spent == pytest.approx(0.77)


def test_the_responses_api_gets_effort_tier_and_images_and_no_temperature(respond, tmp_path):
    image = draw("loaf")
    (tmp_path / (name := hashlib.sha256(image).hexdigest())).write_bytes(image)
    reply = {
        "model": "gpt-5.2-2025-12-11",
        "status": "completed",
        "output": [
            {"type": "reasoning"},
            {"type": "message", "content": [{"type": "output_text", "text": '{"choice":"(b)"}'}]},
        ],
        "usage": {"input_tokens": 9, "output_tokens": 7},
    }
    request = Request(("look", Picture("loaf.png", name)), prefill="Hmm.", cue="Final Choice:", labels=LABELS)
    response = respond(lambda _: reply, {"k": request}, "openai.api=responses", model="gpt-5.2-high")["k"]
    sent = respond.seen[0].json
    assert (respond.seen[0].path, sent["reasoning"], sent["service_tier"]) == (
        "/v1/responses",
        {"effort": "high"},
        "flex",
    )
    assert "temperature" not in sent and sent["input"][0]["content"][1]["detail"] == "low"
    assert sent["text"]["format"]["schema"]["properties"]["choice"]["enum"] == list(LABELS)
    assert (chosen_label(response, LABELS), response.revision, response.images_shown) == ("(b)", reply["model"], 1)


def test_a_server_that_continues_is_constrained_and_gives_probabilities(respond):
    options = [{"token": token, "logprob": math.log(chance)} for token, chance in [("b", 0.6), ("a", 0.2), ("x", 0.2)]]
    tokens = [{"token": " (", "top_logprobs": []}, {"token": "b", "top_logprobs": options}]
    request = Request(("q",), prefill="Hmm.", cue="\n\nFinal Choice:", labels=LABELS)
    response = respond(
        lambda _: chat_reply(" (b)", logprobs={"content": tokens}), {"k": request}, "openai.can_continue=true"
    )["k"]
    sent = respond.seen[0].json
    assert sent["messages"][-1] == {"role": "assistant", "content": "Hmm.\n\nFinal Choice:"}
    assert sent["continue_final_message"] and sent["structured_outputs"] == {"choice": [" (a)", " (b)"]}
    assert response.probabilities == pytest.approx([0.25, 0.75])


def test_two_models_never_share_a_key_and_no_secret_is_in_one(monkeypatch):
    settings, models = config.load(), []
    for url in ("http://127.0.0.1:1/v1", "http://me:hunter2@127.0.0.1:2/v1?key=hunter2"):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        models += [
            resolve(name, settings) for name in ("gpt-5.2-low", "gpt-5.2-high", "openai/gpt-5.2", "openai/other")
        ]
    assert len({Request(("q",)).key(model.key) for model in models}) == 8
    assert "hunter2" not in repr(models)
