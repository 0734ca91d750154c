"""The embedder's own batching against sentence-transformers' `encode`, on the GPU where there is one."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

from plurule_spark.build.tasks.embedding import as_matrix, embed_batches
from plurule_spark.models.embedder import Embedder, EmbeddingModel

WORDS = ["?", "pad", "ask", "read", "rye", "oat", "loaf"]
TEXTS = ["rye", "oat loaf rye rye oat", "loaf oat", "rye " * 40, "oat", "loaf rye loaf"]
SIZES = {"vocab_size": 8, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_model(folder, architecture="BertModel", side="right", template=None, pooling=None, **options):
    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    kind(kind.config_class(**SIZES, num_key_value_heads=1, initializer_range=0.3)).save_pretrained(folder / "network")
    words = Tokenizer(WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="?"))
    words.pre_tokenizer = Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="pad", padding_side=side, chat_template=template
    ).save_pretrained(folder / "network")
    modules = [Transformer(str(folder / "network"), max_seq_length=12), Pooling(16, **(pooling or {}))]
    SentenceTransformer(modules=modules, **options).save(str(folder / "model"), create_model_card=False)
    return str(folder / "model")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prompts": {"query": "ask ask ", "document": "read "}, "pooling": {"include_prompt": False}},
        {"truncate_dim": 8},
        {"architecture": "Qwen3Model", "side": "left", "pooling": {"pooling_mode": "lasttoken"}},
        {"architecture": "Qwen3Model", "template": "{% for m in messages %}read {{ m.content }} {% endfor %}ask"},
    ],
)
@pytest.mark.parametrize("prompt", [None, "oat "])
def test_vectors_are_those_of_encode_on_a_cpu(tmp_path, options, prompt):
    name = save_model(tmp_path, **options)
    embedder, plain = Embedder(EmbeddingModel(name, prompt, 30), None), SentenceTransformer(name, device="cpu")
    alone = {"batch_size": 1, "normalize_embeddings": True}
    assert embedder.embed(TEXTS, True)[0] == pytest.approx(plain.encode_query(TEXTS, prompt=prompt, **alone), abs=1e-5)
    assert embedder.embed(TEXTS, False)[0] == pytest.approx(plain.encode_document(TEXTS, **alone), abs=1e-5)


def test_the_token_count_covers_the_models_own_prompt(tmp_path):
    embedder = Embedder(EmbeddingModel(save_model(tmp_path, prompts={"query": "ask ask "})), None)
    assert embedder.embed(TEXTS, True)[1] == [3, 7, 4, 12, 3, 5]


def test_a_gpu_keeps_the_dtype_of_the_weights_and_a_cpu_takes_float32(tmp_path):
    name = save_model(tmp_path)
    assert Embedder(EmbeddingModel(name), None).model.dtype == torch.float32
    SentenceTransformer(name).bfloat16().save(half := str(tmp_path / "half"), create_model_card=False)
    expected = torch.bfloat16 if torch.cuda.is_available() else torch.float32
    assert Embedder(EmbeddingModel(half), None).model.dtype == expected


def test_a_task_joins_small_batches_and_keeps_each_vector_with_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr("plurule_spark.build.tasks.embedding.TEXTS_AT_ONCE", 4)
    model = EmbeddingModel(save_model(tmp_path, prompts={"query": "ask "}))
    batches = [
        pd.DataFrame({"key": [f"q {text}", f"d {text}"], "is_query": [True, False], "text": text}) for text in TEXTS[:5]
    ]
    parts = list(embed_batches(model, None, None, str(tmp_path / "meters"), iter(batches), []))
    assert list(map(len, parts)) == [2, 2, 2, 2, 1, 1]
    rows, embedder = pd.concat(parts), Embedder(model, None)
    expected = np.vstack([embedder.embed([key[2:]], key[0] == "q")[0] for key in rows["key"]])
    assert rows["key"].nunique() == 10
    assert as_matrix(rows["vector"].tolist()) == pytest.approx(expected, abs=1e-5)
