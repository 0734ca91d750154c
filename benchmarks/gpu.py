"""Embedding and the transformers back end on one GPU, beside the libraries' plain calls.

`python -m benchmarks.gpu FOLDER` runs it without Spark or a download. FOLDER has a copy of each model in SOURCES, under
the last part of its id. Only the first one's weights are read: the other networks have real shapes and random weights.
"""

import argparse
import random
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from benchmarks.bench import Bench, as_fast, heading, row
from plurule_spark import config
from plurule_spark.build.tasks.embedding import TEXTS_AT_ONCE
from plurule_spark.demo.sample import load_sample
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.embedder import Embedder, EmbeddingModel
from plurule_spark.models.request import Request
from plurule_spark.models.weights import prepare_torch, release_gpu

SOURCES = ("sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-base")
NO_GPU = "the suite gpu needs an NVIDIA GPU that torch can use"
QWEN3 = {"vocab_size": 151_936, "num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8}
QWEN3_4B = QWEN3 | {"hidden_size": 2560, "intermediate_size": 9728, "tie_word_embeddings": True}
QWEN3_8B = QWEN3 | {"hidden_size": 4096, "intermediate_size": 12_288}
LABELS, CUE = ("(a)", "(b)", "(c)"), "\n\nFinal Choice:"


def make_texts(count: int, median_words: int, seed: int) -> list[str]:
    """Texts of the sample's words, whose lengths are as uneven as Reddit's."""
    rng = random.Random(seed)
    words = [word for comment in load_sample().comments for word in comment["body"].split() if word.isalpha()]
    sizes = [min(1500, 1 + int(median_words * rng.lognormvariate(0, 1))) for _ in range(count)]
    return [" ".join(rng.choices(words, k=size)) for size in sizes]


def make_requests(count: int, max_tokens: int, seed: int) -> list[Request]:
    """Prompts that begin alike, as the benchmark's do: eight share a community's rules, and two a discussion."""
    rules, discussions, comments = (make_texts(count, words, seed + words) for words in (150, 80, 20))
    parts = [(rules[n // 8][:2000], discussions[n // 2][:2000], comments[n][:1000]) for n in range(count)]
    return [Request.of("\n\n".join(own), max_tokens=max_tokens, cue=CUE, labels=LABELS) for own in parts]


def save_random(loader: Any, shape: Any, dtype: torch.dtype, tokenizer: str, folder: Path) -> str:
    """Save a network of this shape with random weights, and another model's tokenizer."""
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    with torch.device(prepare_torch([])[0]):
        loader.from_config(shape, dtype=dtype).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    release_gpu()
    return str(folder)


def embedding(bench: Bench, name: str, model: str, count: int, batch_sizes: tuple[int, ...]) -> None:
    """A task's way of embedding, against `encode` on the same loaded network."""
    embedder, texts = Embedder(EmbeddingModel(model), None), make_texts(count, 18, bench.seed)
    plain: SentenceTransformer = embedder.model

    def ours() -> None:
        for start in range(0, count, TEXTS_AT_ONCE):
            embedder.embed(texts[start : start + TEXTS_AT_ONCE], True)

    def encode(size: int) -> Callable[[], object]:
        return lambda: plain.encode(texts, batch_size=size)

    cosines = (embedder.embed(texts[:500], True)[0] * plain.encode(texts[:500], normalize_embeddings=True)).sum(1)
    assert np.allclose(cosines, 1, atol=0.02), "the two ways give different vectors"
    own, *others = bench.best(ours, *map(encode, batch_sizes))
    work = f"Embedding {count:,} texts with {name}, {str(plain.dtype).removeprefix('torch.')}"
    for size, other in zip(batch_sizes, others, strict=True):
        as_fast(work, own, f"`encode` with batch_size={size}", other)


def answering(bench: Bench, name: str, model: str, count: int, max_tokens: int) -> None:
    """The back end, against one `generate` for each request. The baseline is spared the label after a free text."""
    runner: Any = resolve(f"transformers/{model}", config.load()).load("", [], Budget())
    requests = make_requests(count, max_tokens, bench.seed)

    def one_by_one() -> None:
        for request in requests:
            prompt = runner.chat.tokenizer(runner.chat.render(request), return_tensors="pt").to(runner.network.device)
            runner.network.generate(**prompt, max_new_tokens=max_tokens or 1, do_sample=False).tolist()

    by_key = {str(number): request for number, request in enumerate(requests)}
    ours, plain = bench.best(lambda: runner.respond(by_key, lambda _: None), one_by_one)
    answer = f"{max_tokens} tokens and a label" if max_tokens else "a label"
    as_fast(f"{count} prompts to {name}, each for {answer}", ours, "one `generate` for each", plain)
    runner.close()


def measure(bench: Bench, encoder: str, chat: str, t5: str) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "sentence-transformers"))
    row(f"On one {torch.cuda.get_device_name()}, with {libraries}", "", "", "")
    folder = bench.scratch()
    embedding(bench, "all-MiniLM-L6-v2", encoder, 100_000, (32, 256))

    model = save_random(transformers.AutoModel, transformers.BertConfig(), torch.float32, encoder, folder)
    SentenceTransformer(modules=[Transformer(model, max_seq_length=128), Pooling(768)]).save(f"{folder}-pooled")
    embedding(bench, "the default embedder's shape", f"{folder}-pooled", 100_000, (32, 256))

    model = save_random(transformers.AutoModel, transformers.Qwen3Config(**QWEN3_8B), torch.bfloat16, encoder, folder)
    embedding(bench, "Qwen3-Embedding-8B's shape", model, 10_000, (32,))

    shape = transformers.Qwen3Config(**QWEN3_4B)
    model = save_random(transformers.AutoModelForCausalLM, shape, torch.bfloat16, chat, folder)
    answering(bench, "Qwen3-4B's shape", model, 256, 0)
    answering(bench, "Qwen3-4B's shape", model, 32, 32)

    shape = transformers.AutoConfig.from_pretrained(t5)
    model = save_random(transformers.AutoModelForSeq2SeqLM, shape, torch.float32, t5, folder)
    answering(bench, "flan-t5-base's shape", model, 256, 0)


def gpu(bench: Bench) -> None:
    if torch.cuda.is_available():
        measure(bench, *SOURCES)
    else:
        row(f"Skipped: {NO_GPU}", "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    models = [options.folder / source.partition("/")[2] for source in SOURCES]
    if not torch.cuda.is_available():
        parser.error(NO_GPU)
    if missing := [str(model) for model in models if not model.is_dir()]:
        parser.error(f"there is no folder {missing[0]}")
    heading("Work", "plurule-spark", "Baseline", "Ratio")
    with TemporaryDirectory() as root:
        measure(Bench(Path(root), seed=3, megabytes=0, repeats=options.repeats, release=None), *map(str, models))


if __name__ == "__main__":
    main()
