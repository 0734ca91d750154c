"""Checkpoints that do not fit their model, and GPUs that torch cannot use."""

import os

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from plurule_spark import config
from plurule_spark.errors import UserError
from plurule_spark.models.backends.vllm.runner import only_gpus
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.embedder import Embedder, EmbeddingModel
from plurule_spark.models.request import Message, Request
from plurule_spark.models.weights import prepare_torch

TINY = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
T5 = {"vocab_size": 8, "d_model": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}


def checkpoint(folder, architecture, without=None, **options):
    kind = getattr(transformers, architecture)
    kind(kind.config_class(**options)).save_pretrained(folder)
    words = Tokenizer(WordLevel({"?": 0}, unk_token="?"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?", chat_template="{{ 1 }}")
    tokenizer.save_pretrained(folder)
    if without:
        weights = load_file(folder / "model.safetensors")
        assert any(without in name for name in weights)
        save_file(
            {name: own.clone() for name, own in weights.items() if without not in name}, folder / "model.safetensors"
        )
    return folder


def backend(folder):
    return resolve(f"transformers/{folder}", config.load()).load("", [], Budget())


def embedder(folder):
    return Embedder(EmbeddingModel(str(folder)), None)


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("LlamaForSequenceClassification", TINY, "writes no text"),
        ("LlamaForSequenceClassification", TINY | {"tie_word_embeddings": True}, "writes no text"),
        ("T5ForSequenceClassification", T5, "writes no text"),
        ("LlamaModel", TINY, "not loaded, such as lm_head.weight"),
        ("LlamaForCausalLM", TINY | {"without": "up_proj"}, "not loaded.*up_proj"),
        ("LlamaForCausalLM", TINY | {"tie_word_embeddings": True, "without": "embed_tokens"}, "not loaded"),
        ("T5ForConditionalGeneration", T5 | {"without": "decoder.block"}, "not loaded.*decoder"),
    ],
)
def test_a_language_model_with_weights_that_were_not_loaded_is_refused(tmp_path, architecture, options, message):
    with pytest.raises(UserError, match=message):
        backend(checkpoint(tmp_path, architecture, **options))


def test_a_head_that_is_tied_to_the_embeddings_is_loaded(tmp_path):
    network = backend(checkpoint(tmp_path, "LlamaForCausalLM", **TINY, tie_word_embeddings=True)).network
    assert torch.equal(network.lm_head.weight, load_file(tmp_path / "model.safetensors")["model.embed_tokens.weight"])


def test_an_embedder_may_lack_only_the_pooler_that_it_never_uses(tmp_path):
    folder = checkpoint(tmp_path / "a", "BertModel", "pooler", **TINY)
    first, second = (embedder(folder).embed(["?"], False)[0].tolist() for _ in range(2))
    assert first == second
    with pytest.raises(UserError, match="not loaded.*intermediate"):
        embedder(checkpoint(tmp_path / "b", "BertModel", "intermediate", **TINY))


def pretend_gpus(monkeypatch, count, visible=None):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)


@pytest.mark.parametrize("count", [0, 1])
def test_a_task_refuses_a_gpu_that_torch_cannot_use(monkeypatch, count):
    pretend_gpus(monkeypatch, count)
    with pytest.raises(UserError, match="given GPU 1.*580"):
        prepare_torch(["1"])
    with pytest.raises(UserError, match="given GPU 1.*580"), only_gpus(["1"]):
        pass


@pytest.mark.parametrize(
    ("visible", "address", "device", "shown"),
    [(None, "1", "cuda:1", "1"), ("2,3", "3", "cuda:1", "3"), ("GPU-a,GPU-b", "0", "cuda:0", "GPU-a")],
)
def test_both_engines_take_the_same_gpu_and_leave_the_worker_as_it_was(monkeypatch, visible, address, device, shown):
    pretend_gpus(monkeypatch, 2, visible)
    with pytest.raises(KeyError), only_gpus([address]):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == shown
        raise KeyError
    assert (os.environ.get("CUDA_VISIBLE_DEVICES"), prepare_torch([address])[0]) == (visible, device)


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ messages[-1].content }}", "leaves out a system prompt"), ("{{ raise_exception('No system') }}", "No system")],
)
def test_a_chat_template_that_cannot_show_a_system_prompt_is_refused(tmp_path, template, message):
    (checkpoint(tmp_path, "LlamaForCausalLM", **TINY) / "chat_template.jinja").write_text(template)
    request = Request((Message("system", ("Be fair.",)), Message("user", ("Why?",))))
    with pytest.raises(UserError, match=message):
        resolve(f"transformers/{tmp_path}", config.load()).count_tokens([request])
