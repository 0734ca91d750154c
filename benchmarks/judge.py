"""The judge's rate, beside that of its bare encoder and that of a prompted model."""

import csv
import json
import random
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.bench import Bench, row, seconds
from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.evaluate.methods import load_method
from plurule_spark.evaluate.own_comments import labelled_examples
from plurule_spark.models.embedder import batches_by_length
from plurule_spark.models.weights import prepare_torch
from plurule_spark.schema.instance import NO_RULE

COMMENTS, TRAINING_COMMENTS, PROMPTED_COMMENTS = 300, 24, 8
COMMUNITIES, RULES = 4, 10
PROMPTED = "transformers/HuggingFaceTB/SmolLM2-360M-Instruct"


def write_inputs(folder: Path, seed: int, comments: int = COMMENTS) -> None:
    """Comments of the sample's words, about as long as Reddit's, with random labels."""
    rng = random.Random(seed)
    words = [word for comment in load_sample().comments for word in comment["body"].split() if word.isalpha()]

    def text(median: int) -> str:
        return " ".join(rng.choices(words, k=1 + int(median * rng.lognormvariate(0, 1))))

    rules = {f"place{number}": [f"Rule {rule} {text(3)}" for rule in range(RULES)] for number in range(COMMUNITIES)}
    lines = [
        {"subreddit": name, "rules": [{"short_name": rule, "description": text(18)} for rule in own]}
        for name, own in rules.items()
    ]
    folder.mkdir(parents=True)
    (folder / "rules.jsonl").write_text("\n".join(map(json.dumps, lines)))
    names = rng.choices(list(rules), k=comments)
    rows = [(name, text(18), rng.choice([NO_RULE, rng.choice(rules[name])])) for name in names]
    for file, count in {"all.csv": comments, "train.csv": TRAINING_COMMENTS}.items():
        with open(folder / file, "w", newline="") as out:
            csv.writer(out).writerows([("subreddit", "body", "label"), *rows[:count]])


def bare_encoder(base: str, texts: list[str], max_tokens: int) -> None:
    """Load the encoder and run it over the texts, in batches of similar length."""
    device, dtype = prepare_torch([])
    tokenizer, network = AutoTokenizer.from_pretrained(base), AutoModel.from_pretrained(base, dtype=dtype).to(device)
    tokens = tokenizer(texts, truncation=True, max_length=max_tokens)["input_ids"]
    with torch.inference_mode():
        for batch in batches_by_length(list(map(len, tokens)), 1024 if device == "cpu" else 32_768):
            padded = tokenizer.pad({"input_ids": [tokens[position] for position in batch]}, return_tensors="pt")
            network(**padded.to(device)).last_hidden_state.mean(1).cpu()


def judge(bench: Bench) -> None:
    write_inputs(folder := bench.scratch(), bench.seed)
    rules = str(folder / "rules.jsonl")
    project = PluRule(folder / "workspace", settings={"judge.epochs": 1, "eval.protocol": "direct"})
    project.train("bench", data=folder / "train.csv", rules=rules)
    questions = [question for question, _ in labelled_examples(str(folder / "all.csv"), [rules])]
    texts = {question.thread[-1].body for question in questions}
    for question in questions:
        assert question.community
        texts.update(f"{rule.name}. {rule.description}" for rule in question.community.rules)
    job, settings = project.job(), project.settings.judge
    ours, bare = bench.best(
        lambda: load_method(job, "judge/bench").answer(questions, lambda _: []),
        lambda: bare_encoder(settings.base, sorted(texts), settings.max_tokens),
    )
    prompted = load_method(job, PROMPTED)
    with job.writing():
        # Its rate comes from the difference between two calls, which leaves out the time to load it.
        one = seconds(lambda: prompted.answer(questions[:1], lambda _: []))
        more = seconds(lambda: prompted.answer(questions[1 : 2 + PROMPTED_COMMENTS], lambda _: []))
    rate = COMMENTS / ours
    work = f"A judge on {COMMENTS} comments and {COMMUNITIES * RULES} rules, with loading"
    for name, baseline in {
        f"{settings.base} alone on the same texts": COMMENTS / bare,
        f"{PROMPTED}, prompted with eval.protocol=direct": PROMPTED_COMMENTS / (more - one),
    }.items():
        row(
            work, f"{rate:.1f} comments/s", f"{name}: {baseline:.1f} comments/s", f"{rate / baseline:.2f} times as fast"
        )
