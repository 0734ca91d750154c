"""Embedding: how little of it is done, how fast, and how well a sample gives the thresholds."""

import numpy as np
from sentence_transformers import SentenceTransformer

from benchmarks import corpus
from benchmarks.bench import Bench, row, seconds
from plurule_spark.api import PluRule
from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.stages.candidates import threshold_sample
from plurule_spark.build.stages.matches import thresholds
from plurule_spark.models.embedder import EmbeddingModel
from plurule_spark.spark.gpus import ITEMS_WORTH_A_TASK

MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # half the work of the default, for 50,000 replies on a CPU
MEGABYTES = 350


def kept_pairs(project: PluRule) -> list[tuple[object, ...]]:
    rows = project.workspace.select("pairs", ["mod_comment_id", "rule_index", "compliant_thread_ids", "drop_reason"])
    return sorted(tuple(pair.values()) for pair in rows if not pair["drop_reason"])


def matching(bench: Bench) -> None:
    dumps, rules = bench.monthly(MEGABYTES, corpus.OLD_DENSE), bench.root / "rules.jsonl"
    every = bench.project({"match.method": "paper", "match.model": MODEL, "match.sample_size": 10**9})
    every.build(dumps, rules, until="pairs")
    notes = every.workspace.manifest.stages["matches"].notes
    exact, replies = [notes["min_score"], notes["ambiguous_score"]], notes["sampled_replies"]

    # A hair off the percentiles, where a stock notice's score can lie to the last digit.
    equal = {"match.model": MODEL, "match.min_score": exact[0] - 5e-5, "match.ambiguous_score": exact[1] + 5e-5}
    every = PluRule(every.place, settings=equal | {"match.sample_size": 10**9}, spark=bench.spark)
    ours = bench.project(equal | {"match.sample_size": replies // 50})
    for project in (every, ours):
        project.build(dumps, rules, until="pairs")
    assert kept_pairs(ours) == kept_pairs(every)
    texts = [reply["text"] for reply in every.workspace.select("candidates", ["text"])]
    model = SentenceTransformer(MODEL, device="cpu")
    baseline = sum(map(len, model.tokenizer(texts, truncation=True)["input_ids"]))
    tokens = sum(entry["tokens"] for entry in ours.workspace.select("embeddings", ["tokens"]))
    work = f"Tokens embedded for {replies:,} replies with a 2% sample; the {len(kept_pairs(ours))} pairs are the same"
    row(work, f"{tokens:,}", f"every reply: {baseline:,}", f"{baseline / tokens:.1f} times fewer")

    scores = {entry["mod_comment_id"]: entry["scores"] for entry in every.workspace.select("scores")}
    settings, errors = bench.project().settings.match, []
    for seed in range(20):
        sample = threshold_sample(every.table("mod_replies"), 10_000, seed).collect()
        errors.append(
            np.abs(np.subtract(thresholds(np.concatenate([scores[name] for (name,) in sample]), settings), exact)).max()
        )
    row(
        f"Thresholds from 10,000 of {replies:,} replies, worst of 20 seeds",
        f"off by {max(errors):.4f}",
        "the exact percentiles",
    )
    embedding_rate(bench, model, sorted(set(texts), key=hash)[:4000])


def embedding_rate(bench: Bench, model: SentenceTransformer, texts: list[str]) -> None:
    """Less a small run, which holds the loading of the model."""

    def in_udf(own: list[str]) -> None:
        with (job := bench.project({"match.model": MODEL}).job()).writing():
            frame = bench.spark.createDataFrame([(text, True) for text in own], "text string, is_query boolean")
            EmbeddingCache(job, {}).add_vectors(frame, EmbeddingModel(MODEL))

    few = texts[: ITEMS_WORTH_A_TASK * (bench.project().job().compute.slots - 1)] or texts[:1]
    in_udf(few)
    ours = seconds(lambda: in_udf(texts)) - seconds(lambda: in_udf(few))
    plain = seconds(lambda: model.encode(texts)) - seconds(lambda: model.encode(few))
    rates = [(len(texts) - len(few)) / time for time in (ours, plain)]
    row(
        "Embedding in the UDF",
        f"{rates[0]:.0f} texts/s",
        f"`encode`: {rates[1]:.0f} texts/s",
        f"{rates[0] / rates[1]:.0%} of its rate",
    )
