"""The back end interface: adding one, what each can do, cache keys, and an install without extras."""

import subprocess
import sys

import pytest

from plurule_spark import config
from plurule_spark.errors import UserError
from plurule_spark.models.asking import ask, fold_journal
from plurule_spark.models.backends import BACKENDS
from plurule_spark.models.catalog import look_up, resolve
from plurule_spark.models.cost import input_bound
from plurule_spark.models.embedder import Embedder, EmbeddingModel
from plurule_spark.models.executors import split_into_shares
from plurule_spark.models.request import Message, Request, in_prefix_order
from plurule_spark.schema.instance import Picture
from plurule_spark.schema.responses import Response
from tests.helpers import ROOT
from tests.models.example_backend import LastLabelModel
from tests.servers import chat_reply, serving

LABELS = ("(a)", "(b)")


@pytest.fixture(autouse=True)
def example_backend(monkeypatch):
    monkeypatch.setitem(BACKENDS, "last", LastLabelModel)


def conversation(*turns, **options):
    return Request(tuple(Message(role, tuple(parts)) for role, *parts in turns), **options)


def test_a_new_back_end_is_asked_once_and_its_answers_are_stored(light_job, monkeypatch):
    model, requests = resolve("last/x", light_job.settings), [Request.of(text, labels=LABELS) for text in "aba"]
    responses, stop = ask(light_job, model, requests, "test")
    assert ([response.label for response in responses], stop) == (["(b)"] * 3, None)
    fold_journal(light_job)
    assert [row.model for row in light_job.workspace.rows("responses", Response)] == ["last/x"] * 2
    monkeypatch.delattr(LastLabelModel, "respond")
    assert ask(light_job, model, requests, "test") == (responses, None)


def test_conversations_reach_a_model_on_the_executors(job, monkeypatch):
    model = resolve("last/x", config.load(None, ["engine.placement=executors"]))
    requests = [
        conversation(("system", "Be brief."), ("user", str(count), Picture("x.png", "0")), labels=("(a)", f"({count})"))
        for count in range(5)
    ]
    monkeypatch.delattr(LastLabelModel, "respond")  # only the executors' copy of the class can answer
    responses, stop = ask(job, model, requests, "test")
    assert ([response.label for response in responses], stop) == ([f"({count})" for count in range(5)], None)


def test_requests_that_start_alike_are_neighbours_whatever_their_quotes_and_pictures():
    parts = [
        ("r/art: don't spam. ", Picture("1.png", "1"), 'A "post"'),
        ("r/art: don't spam. A comment",),
        ('r/art: don\'t spam. A "quote"',),
        ("r/bees: don't spam. A comment",),
        ('r/bees: don\'t spam. A "quote"',),
    ]
    requests = {str(number): Request.of(*own) for number, own in enumerate(parts)}
    assert [request.text[:5] for _, request in in_prefix_order(requests)] == ["r/art"] * 3 + ["r/bee"] * 2


@pytest.mark.parametrize(("count", "tasks"), [(1, 1), (5, 4), (1000, 3)])
def test_each_request_is_in_one_share(count, tasks):
    requests = {str(number): Request.of(str(number)) for number in range(count)}
    assert sorted(key for share in split_into_shares(requests, tasks) for key in share) == sorted(requests)


@pytest.mark.parametrize(
    ("name", "setting", "abilities"),
    [
        ("vllm/a/b", "engine.tensor_parallel=4", (True, True, True, 4)),
        ("transformers/a/b", "engine.tensor_parallel=4", (True, True, True, 1)),
        ("openai/m", "openai.api=chat", (False, False, False, 1)),
        ("openai/m", "openai.api=responses", (False, False, True, 1)),
        ("openai/m", "openai.can_continue=true", (False, True, True, 1)),
    ],
)
def test_each_back_end_says_what_it_can_do(monkeypatch, name, setting, abilities):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    model = look_up(name, config.load(None, [setting]))
    assert (model.runs_in_process, model.can_continue, model.can_constrain, model.gpus_per_copy) == abilities


def test_keys_are_those_under_which_answers_were_saved(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert [look_up(name, config.load()).key for name in ("openai/m", "vllm/a/b", "transformers/a/b")] == [
        "582be7b7014e2cdb05110db8551b0b67", "e153ea1f49c5106a25d24b5d15ca02eb", "95e083f563324817e6e8e4df63d64834",
    ]  # fmt: skip
    request = Request.of("q", Picture("x.png", "0f"), prefill="p", max_tokens=3, cue="c", labels=LABELS, sample=2)
    assert request.key("m") == "88856172644216ff1c0f7ac827fda769b7c9b51db4a999ef3acf67bae0ca68ba"


def test_conversations_that_differ_in_a_role_or_a_boundary_differ_in_key():
    requests = [
        Request.of("a", "b"),
        conversation(("system", "a"), ("user", "b")),
        conversation(("user", "a"), ("user", "b")),
        conversation(("assistant", "a"), ("user", "b")),
        conversation(("system",), ("user", "a", "b")),
    ]
    assert len({request.key("m") for request in requests}) == len(requests)
    with pytest.raises(ValueError, match="must end with a user's message"):
        conversation(("user", "a"), ("assistant", "b"))


def test_the_cost_bound_counts_every_message(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    model = look_up("openai/m", config.load())
    longer = conversation(("system", "é" * 50), ("user", Picture("x.png", "0")), ("assistant", "(a)"), ("user", "q"))
    assert input_bound(model, longer) - input_bound(model, Request.of("q")) == 100 + 4096 + 3 + 3 * 16
    assert longer.without_pictures().pictures == [] and longer.without_pictures().text == longer.text


@pytest.mark.parametrize("library", ["torch", "transformers"])
@pytest.mark.parametrize(("prefix", "extra"), [("transformers", "models"), ("vllm", "vllm")])
def test_a_model_without_its_library_names_the_extra(monkeypatch, library, prefix, extra):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=rf"{library} is not installed.*\[{extra}\]"):
        resolve(f"{prefix}/a/b", config.load())


def test_vllm_is_needed_only_to_ask_and_is_missed_before_any_task_starts(light_job, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    model = look_up("vllm/a/b", config.load(None, ["engine.placement=executors"]))
    assert ask(light_job, model, [Request.of("q")], "test", cached_only=True) == ([None], None)
    with pytest.raises(UserError, match=r"vllm is not installed.*\[vllm\]"):
        ask(light_job, model, [Request.of("q")], "test")


def test_an_embedder_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(UserError, match=r"sentence_transformers is not installed.*\[models\]"):
        Embedder(EmbeddingModel("a/b"), None)


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "vllm", "huggingface_hub", "pyspark"]))
from plurule_spark import config
from plurule_spark.models import asking, catalog, request
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace

job = Job(Workspace(sys.argv[1]), config.load())
catalog.describe("vllm/a/b", job.settings), catalog.describe("transformers/a/b", job.settings)
with job.writing():
    asking.ask(job, catalog.resolve("openai/m", job.settings), [request.Request.of("q", max_tokens=5)], "test")
    asking.fold_journal(job)
print(job.workspace.select("responses", ["text"]))
"""


def test_looking_models_up_and_asking_a_server_need_no_extra(tmp_path, monkeypatch):
    with serving(lambda _: chat_reply("ok")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        output = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS, tmp_path / "w"], cwd=ROOT, text=True)
    assert output.strip() == "[{'text': 'ok'}]"
