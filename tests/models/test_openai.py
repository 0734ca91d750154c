"""The OpenAI back end against a scripted server. Nothing here starts a JVM."""

import _thread
import hashlib
import math
import random
import threading
import time
from contextlib import closing, suppress

import pytest

from plurule_spark import config
from plurule_spark.demo.sample import draw
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.asking import open_model
from plurule_spark.models.backends.openai.calls import field
from plurule_spark.models.backends.openai.runner import OpenAIRunner
from plurule_spark.models.cache import journalled
from plurule_spark.models.catalog import answer_arguments, look_up, resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.labels import chosen_label
from plurule_spark.models.request import Message, Request
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response
from tests.servers import api_error, chat_reply, serving

KEY = "sk-very-secret-0123456789"
LABELS = ("(a)", "(b)")


@pytest.fixture
def respond(monkeypatch, tmp_path):
    monkeypatch.setattr("plurule_spark.models.backends.openai.runner.FIRST_PAUSE", 0.001)

    def respond(script, requests, *settings, model="openai/m", budget=None, path="/v1"):
        responses = {}
        with serving(script) as server:
            monkeypatch.setenv("OPENAI_BASE_URL", server.url + path)
            monkeypatch.setenv("OPENAI_API_KEY", KEY)
            backend = OpenAIRunner(resolve(model, config.load(None, settings)), str(tmp_path), budget or Budget())
            respond.seen, respond.kept, respond.backend = server.seen, responses, backend
            with closing(backend):
                backend.respond(requests, lambda response: responses.update({response.key: response}))
        return responses

    return respond


def questions(*texts):
    return {text: Request.of(text, max_tokens=50) for text in texts}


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
    requests = questions(*replies) | {"image": Request.of(Picture("x.png", "absent"), max_tokens=5)}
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
    request = Request.of("look", Picture("loaf.png", name), prefill="Hmm.", cue="Final Choice:", labels=LABELS)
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
    request = Request.of("q", prefill="Hmm.", cue="\n\nFinal Choice:", labels=LABELS)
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
    assert len({Request.of("q").key(model.key) for model in models}) == 8
    assert "hunter2" not in repr(models)


def test_a_key_in_the_path_tells_models_apart_as_it_always_has(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/hunter2-secret/v1")
    model = resolve("openai/m", config.load())
    assert (model.key, model.endpoint) == ("edd38bf71c8f59d5d77f8db4ed7e726c", "http://127.0.0.1:1")
    assert "hunter2" not in repr(model)


@pytest.mark.parametrize("status", [401, 404, 500])
def test_a_key_in_the_path_is_sent_and_reaches_no_message_or_log(respond, caplog, status):
    with caplog.at_level("INFO"), pytest.raises(UserError) as raised:
        respond(
            lambda request: api_error(status, None, f"Cannot POST {request.path}"),
            questions("a"),
            "openai.retries=0",
            path="/hunter2-secret/v1",
        )
    assert respond.seen[0].path == "/hunter2-secret/v1/chat/completions"
    assert "POST" in caplog.text
    assert "hunter2" not in caplog.text + str(raised.value)
    assert raised.value.__context__ is None or raised.value.__suppress_context__


def test_only_vllm_arguments_that_shape_answers_are_in_the_key():
    def key(arguments):
        return look_up("vllm/some/model", config.load(None, [f"engine.vllm={arguments}"])).key

    assert key("{}") == key("{gpu_memory_utilization: 0.5, max_num_seqs: 4, hf_token: x, disable_log_stats: true}")
    assert len({key("{}"), key("{quantization: fp8}"), key("{kv_cache_dtype: fp8}")}) == 3
    assert answer_arguments({"extra": {"s3_secret_access_key": "x", "eos_token": 1}}) == {"extra": {"eos_token": 1}}


def test_odd_replies_are_kept_and_fit_the_table(respond):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "(a)"}]}, {"type": "text", "text": "(b)"}]
    replies = {
        "null": chat_reply("(b)") | {"usage": {"prompt_tokens": 5, "completion_tokens": None}},
        "bare": chat_reply("(b)", "STOP") | {"usage": None, "model": None},
        "parts": chat_reply(parts),
        "half": chat_reply("\ud83d\n(b)"),
        "odds": chat_reply("(b)", logprobs={"content": [{"token": "b", "top_logprobs": [{"token": "b"}]}]}),
    }
    requests = {name: Request.of(name, labels=LABELS) for name in replies}
    responses = respond(lambda request: replies[asked(request).split()[0]], requests).values()
    assert [chosen_label(response, LABELS) for response in responses] == ["(b)"] * 5
    assert to_table(responses, Response).num_rows == len(respond.seen) == 5


def test_no_value_in_any_field_of_a_reply_costs_another_reply(respond):
    rng, replies = random.Random(0), {"fine": chat_reply("ok")}
    for number in range(150):
        reply = replies[str(number)] = chat_reply("ok", logprobs=None)
        choice = reply["choices"][0]
        holder = rng.choice([reply, reply["usage"], choice, choice["message"]])
        holder[rng.choice(list(holder))] = rng.choice([None, [], {}, [None], "\udc00", -1, 1e99, 2**70, math.nan, True])
    with suppress(UnansweredError):
        respond(lambda request: replies[asked(request)], questions(*replies), "openai.retries=0")
    finished = {name for name, reply in replies.items() if field(reply, "choices", 0, "finish_reason") == "stop"}
    assert set(respond.kept) == finished
    assert to_table(respond.kept.values(), Response).num_rows == len(finished)


def test_a_stop_waits_for_the_replies_in_flight(respond):
    both = threading.Barrier(2)

    def script(request):
        both.wait(20)
        if asked(request) == "a":
            return api_error(429, "insufficient_quota")
        time.sleep(0.5)
        return chat_reply("ok")

    with pytest.raises(UserError, match="quota"):
        respond(script, questions("a", "b"))
    assert list(respond.kept) == ["b"]


def counting_server(count, **marks):
    def script(request):
        turns = [len(turn["content"]) // 4 for turn in request.json["messages"]]
        return chat_reply("(a)") | {"usage": {"prompt_tokens": count(turns), "completion_tokens": 1}} | marks

    return script


@pytest.mark.parametrize(
    ("context", "left", "marks"),
    [(4096, 4096, {}), (4096, 2050, {}), (3000, 1502, {}), (3000, 3000, {"system_fingerprint": "fp_ollama"})],
)
def test_a_prompt_that_the_server_cuts_in_silence_is_too_long(respond, context, left, marks):
    sizes = [100, left - 1, context - 1, context + 1, context * 3]
    requests = {str(size): Request.of("word" * size, max_tokens=50) for size in sizes}
    responses = respond(counting_server(lambda turns: turns[0] if turns[0] <= context else left, **marks), requests)
    assert [responses[str(size)].finish_reason for size in sizes] == ["stop"] * 3 + ["too_long"] * 2
    assert responses[str(context + 1)].text == ""


def test_a_second_call_that_loses_its_first_turn_is_too_long(respond):
    script = counting_server(lambda turns: sum(turns[1:]), system_fingerprint="fp_ollama")
    request = Request.of("word" * 4000, prefill="Hmm.", labels=LABELS)
    assert respond(script, {"k": request})["k"].finish_reason == "too_long"


@pytest.mark.parametrize("count", [lambda turns: turns[0] // 3, lambda turns: turns[0] - 3000, lambda _: 0])
def test_dense_text_a_cached_prefix_or_no_count_is_no_cut(respond, count):
    assert respond(counting_server(count), {"k": Request.of("word" * 4000, max_tokens=50)})["k"].text == "(a)"


def test_a_lack_of_flex_capacity_holds_up_no_other_request(respond):
    def script(request):
        if asked(request) == "a" and sum(asked(earlier) == "a" for earlier in respond.seen) == 1:
            return *api_error(429, "resource_unavailable", "Resource Unavailable"), {"retry-after": "1"}
        time.sleep(0.05)
        return chat_reply("ok")

    assert list(respond(script, questions(*"abcd"), "openai.concurrency=2")) == list("bcda")
    assert respond.backend.throttle.resume == 0


def test_a_response_that_did_not_complete_is_kept_only_for_a_lasting_cause(respond):
    replies = {
        code: {"status": "failed", "error": {"code": code, "message": "no"}}
        for code in ("bio_policy", "invalid_prompt", "misalignment_policy_violation", "server_error")
    }
    for reason in ("max_output_tokens", "content_filter", "reasoning_deadline_exceeded"):
        replies[reason] = {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}
    with pytest.raises(UnansweredError):
        respond(
            lambda request: replies[request.json["input"][0]["content"]],
            questions(*replies),
            "openai.api=responses",
            "openai.retries=1",
        )
    assert {key: response.finish_reason for key, response in respond.kept.items()} == {
        "bio_policy": "refused", "invalid_prompt": "refused", "misalignment_policy_violation": "refused",
        "content_filter": "refused", "max_output_tokens": "length",
    }  # fmt: skip
    assert len(respond.seen) == 5 + 2 * 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("max_tokens", "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("seed", 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
        ("logprobs", "Logprobs is not enabled for models/m"),
    ],
)
def test_a_parameter_that_the_server_refuses_is_sent_once(respond, name, message):
    responses = respond(
        lambda request: api_error(400, None, message) if name in request.json else chat_reply("(a)"),
        {text: Request.of(text, labels=LABELS) for text in "ab"},
        "openai.retries=0",
        "openai.concurrency=1",
    )
    assert (len(responses), len(respond.seen)) == (2, 3)
    assert respond.seen[-1].json["max_completion_tokens" if name == "max_tokens" else "max_tokens"] == 64


@pytest.mark.parametrize(("api", "argument"), [("chat", "messages"), ("responses", "input")])
def test_a_system_prompt_and_examples_are_sent_as_turns(respond, tmp_path, api, argument):
    (tmp_path / "loaf").write_bytes(draw("loaf"))
    messages = (
        Message("system", ("Be fair.",)),
        Message("user", ("Example", Picture("loaf.png", "loaf"))),
        Message("assistant", ("(a)",)),
        Message("user", ("Question",)),
    )
    reply = chat_reply("(b)") | {"status": "completed"}
    response = respond(lambda _: reply, {"k": Request(messages, cue="Answer:", labels=LABELS)}, f"openai.api={api}")
    system, example, answer, question = respond.seen[0].json[argument]
    assert system == {"role": "system", "content": "Be fair."}
    assert (example["role"], example["content"][0]["text"], len(example["content"])) == ("user", "Example", 2)
    assert answer == {"role": "assistant", "content": "(a)"}
    assert question == {"role": "user", "content": "Question\n\nReply with only one of (a), (b).\nAnswer:"}
    assert response["k"].images_shown == 1


def in_turn(*steps):
    """A script that gives each step's reply once, and the last from then on. A step may be a function."""
    remaining = list(steps)

    def script(_):
        step = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return step() if callable(step) else step

    return script


def hang_up():
    raise ConnectionAbortedError


def answer_late():
    time.sleep(1.5)
    return chat_reply("late")


CUT_OFF = (200, b'{"choices": [', {"content-length": 1000, "content-type": "application/json"})


@pytest.mark.parametrize(
    "fault",
    [*(api_error(status, None) for status in (408, 409, 429, 500, 502, 503)), hang_up, CUT_OFF, (200, b"<html>"), {}],
)
def test_a_passing_fault_is_retried_until_the_answer_comes(respond, fault):
    assert respond(in_turn(fault, fault, chat_reply("ok")), questions("a"), "openai.retries=2")["a"].text == "ok"
    assert len(respond.seen) == 3


def test_a_timeout_is_retried_and_counts_as_billed_and_a_server_error_does_not(respond):
    budget, priced = Budget(), "models.paid={id: openai/m, price: {input: 1000, output: 1000}}"
    script = in_turn(api_error(500, None), api_error(500, None), answer_late, chat_reply("ok"))
    responses = respond(script, questions("a"), priced, "openai.timeout_seconds=1", model="paid", budget=budget)
    assert (responses["a"].text, len(respond.seen)) == ("ok", 4)
    assert (budget.spent, budget.reserved) == pytest.approx(((201 + 50 + 110) / 1000, 0))


def test_a_request_that_the_server_finds_wrong_is_not_retried(respond):
    with pytest.raises(UnansweredError, match="failed on some requests.*odd"):
        respond(lambda _: api_error(400, None, "odd"), questions("a"), "openai.retries=5")
    assert len(respond.seen) == 1


def test_a_server_that_never_answered_is_given_up_after_three_dropped_connections(respond):
    with pytest.raises(UserError, match="No answer from.*Check OPENAI_BASE_URL"):
        respond(in_turn(hang_up), questions(*"abc"), "openai.retries=9", "openai.concurrency=1")
    assert len(respond.seen) == 3


def test_a_server_that_has_answered_gets_every_retry(respond):
    script = in_turn(chat_reply("ok"), *[hang_up] * 5, chat_reply("ok"))
    assert len(respond(script, questions("a", "b"), "openai.retries=5", "openai.concurrency=1")) == 2


def test_the_run_stops_after_twenty_failed_requests_in_a_row_and_keeps_its_answers(respond):
    requests = questions(*(f"{number:02}" for number in range(60)))
    with pytest.raises(UserError, match="keeps failing.*down"):
        respond(
            lambda request: chat_reply("ok") if asked(request) == "19" else api_error(503, None, "down"),
            requests,
            "openai.retries=1",
            "openai.concurrency=1",
        )
    assert (list(respond.kept), len(respond.seen)) == (["19"], 19 * 2 + 1 + 20 * 2)


def test_an_interrupt_among_quick_replies_loses_none_that_was_received(tmp_path, monkeypatch):
    requests, received = {str(number): Request.of(f"question {number}", max_tokens=5) for number in range(9000)}, []

    def on_response(response):
        received.append(response.key)
        if len(received) == 20:
            _thread.interrupt_main()

    with serving(lambda _: chat_reply("(a)")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        model = resolve("openai/m", config.load())
        with pytest.raises(KeyboardInterrupt), open_model(model, "", str(tmp_path)) as respond:
            respond(requests, on_response)
    assert 20 <= len(received) < 9000
    assert sorted(response.key for response in journalled(str(tmp_path))) == sorted(received)
