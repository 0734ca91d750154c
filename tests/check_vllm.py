"""vLLM for real, on the CPU. `make test-vllm` runs this file in an environment of its own."""

import sys
import time
from contextlib import closing, suppress

import psutil
import pytest
from PIL import Image

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.vllm.runner import VllmRunner
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Message, Request
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction
from tests.clusters import running, wait_until
from tests.helpers import ROOT

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ON_CPU = {"engine.dtype": "float32", "engine.vllm.enforce_eager": True, "engine.max_context": 2048}


def answers(project, run):
    texts = {row.key: row.text for row in project.workspace.rows("responses", Response)}
    rows = project.workspace.rows("predictions", Prediction, run_id=run.run_id)
    return {(row.context, row.mod_comment_id, row.side): (row, texts[row.response_key]) for row in rows}


@pytest.mark.parametrize("placement", ["driver", "executors"])
def test_vllm_answers_as_transformers_does(demo_copy, spark, placement):
    expected = PluRule(demo_copy, "demo", spark=spark)
    expected = answers(expected, expected.rescore("smolvlm"))
    project = PluRule(demo_copy, "demo", ON_CPU | {"engine.placement": placement}, spark=spark)
    found = answers(project, project.evaluate(f"vllm/{MODEL}"))
    assert found.keys() == expected.keys()
    assert sum(row.images_shown for row, _ in found.values()) > 0
    for key, (row, text) in found.items():
        assert (row.outcome, row.prompt_tokens, text) == ("answered", expected[key][0].prompt_tokens, expected[key][1])
        assert row.probabilities == pytest.approx(expected[key][0].probabilities, abs=0.02)


def test_a_long_prompt_fails_alone_and_the_direct_protocol_gives_probabilities(demo_copy, spark):
    project = PluRule(demo_copy, "demo", ON_CPU | {"engine.max_context": 330, "eval.protocol": "direct"}, spark=spark)
    rows = [row for row, _ in answers(project, project.evaluate("vllm/HuggingFaceTB/SmolLM2-135M-Instruct")).values()]
    assert {row.outcome for row in rows} == {"answered", "too_long"}
    assert all(sum(row.probabilities) == pytest.approx(1) for row in rows if row.label)


def small_backend(*settings):
    settings = config.load(None, ["engine.dtype=float32", "engine.vllm.enforce_eager=true", *settings])
    return VllmRunner(resolve("vllm/HuggingFaceTB/SmolLM2-135M-Instruct", settings), "")


def test_a_system_prompt_and_an_example_are_read_as_transformers_reads_them():
    turns = [("system", "Be brief."), ("user", "Is rye a grain?"), ("assistant", "Yes."), ("user", "Is oat?")]
    messages = tuple(Message(role, (text,)) for role, text in turns)
    request, responses = Request(messages, max_tokens=4, cue="Answer:", labels=("(a)", "(b)")), []
    settings = config.load(None, ON_CPU)
    for prefix in ("vllm", "transformers"):
        model = resolve(f"{prefix}/HuggingFaceTB/SmolLM2-135M-Instruct", settings)
        with closing(model.load("", [], Budget())) as runner:
            runner.respond({"k": request}, responses.append)
    found, expected = responses
    assert (found.prompt_tokens, found.text) == (expected.prompt_tokens, expected.text)
    assert found.probabilities == pytest.approx(expected.probabilities, abs=0.02)


def test_a_label_sees_the_image_that_its_free_text_saw(tmp_path):
    requests, found = {}, {"vllm": {}, "transformers": {}}
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / colour, "PNG")
        parts = Picture(f"{colour}.png", colour), "Which colour is this?\n(a) red\n(b) blue"
        requests[colour] = Request.of(*parts, max_tokens=1, cue="\n\nAnswer:", labels=("(a)", "(b)"))
    for prefix, chances in found.items():
        model, responses = resolve(f"{prefix}/{MODEL}", config.load(None, ON_CPU)), []
        with closing(model.load(str(tmp_path), [], Budget())) as runner:
            runner.respond(requests, responses.append)
        chances.update({response.key: response.probabilities[0] for response in responses})
    assert found["vllm"] == pytest.approx(found["transformers"], abs=0.02)
    assert found["vllm"]["red"] > found["vllm"]["blue"] + 0.1


def test_a_request_that_fails_or_outgrows_the_memory_is_left_unanswered(monkeypatch):
    monkeypatch.delenv("VLLM_CPU_KVCACHE_SPACE")  # it would win over the setting
    texts = {"short": "Hello", "failing": "Goodbye", "large": "word " * 4000, "too long": "word " * 9000}
    requests = {
        key: Request.of(text, max_tokens=2, cue="Answer:", labels=("(a)", "(b)")) for key, text in texts.items()
    }
    responses = []
    with closing(small_backend(f"engine.vllm.kv_cache_memory_bytes={100 << 20}")) as backend:
        step = backend.engine.step

        def step_with_fault():
            for output in step():
                if output.request_id == "failing":
                    output.outputs[0].finish_reason = "error"
                yield output

        backend.engine.step = step_with_fault
        assert backend.capacity < 4000 < backend.max_context
        with pytest.raises(UnansweredError, match="left 2 request"):
            backend.respond(requests, responses.append)
    assert {row.key: bool(row.label) for row in responses} == {"short": True, "too long": False}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("engine.vllm.max_num_seq=4", "refused to start.*max_num_seq.*settings under `engine`"),
        ("engine.vllm.kv_cache_memory_bytes=1000", "engine could not start.*lacks memory"),
    ],
)
def test_a_failed_start_names_its_own_cure(monkeypatch, setting, message):
    monkeypatch.delenv("VLLM_CPU_KVCACHE_SPACE")
    with pytest.raises(UserError, match=message):
        small_backend(setting)


def wait_to_be_killed():
    with closing(small_backend()):
        print("started", flush=True)
        time.sleep(600)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_the_engine_ends_with_a_killed_run(tmp_path):
    command = [sys.executable, "-c", "from tests.check_vllm import *; wait_to_be_killed()"]
    with running(command, log := tmp_path / "log", cwd=ROOT) as run:
        wait_until(lambda: run.poll() is not None or "started\n" in log.read_text())
        children = psutil.Process(run.pid).children(recursive=True)
        assert any("VLLM" in child.name() for child in children), log.read_text()
        run.kill()
        try:
            wait_until(lambda: not any(map(is_alive, children)), 60)
        finally:
            for child in filter(is_alive, children):
                child.kill()
