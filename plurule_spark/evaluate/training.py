"""`train`: gather solved questions, fit a judge to them, and save it in the workspace."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from plurule_spark import __version__, files
from plurule_spark.dataset.questions import Question, question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import training_key
from plurule_spark.evaluate.methods.judge import case_of, judges_folder
from plurule_spark.evaluate.own_comments import labelled_examples
from plurule_spark.models.judge import saved
from plurule_spark.models.judge.card import card
from plurule_spark.models.judge.cases import Solved
from plurule_spark.models.weights import prepare_torch, release_gpu, revision_of
from plurule_spark.progress import say
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
HELD_OUT_SHARE = 0.15

# A question and its right option's label. None stands for a violation of an unknown rule.
Labelled = tuple[Question, str | None]


class Data(NamedTuple):
    source: str  # in words, for the card
    train: list[Labelled]
    val: list[Labelled]


def solved(question: Question, label: str | None) -> Solved:
    case = case_of(question)
    if label is None or label == question.no_rule_label:
        return Solved(case, is_violation=label is None)
    return Solved(case, True, [rule.name for rule in case.rules].index(question.options[label]))


def kinds(examples: Sequence[Labelled]) -> set[bool]:
    """Whether the examples hold violations (True), and comments that break no rule (False)."""
    return {label != question.no_rule_label for question, label in examples}


def without_copies(examples: Sequence[Labelled], others: Sequence[Labelled]) -> list[Labelled]:
    """The examples whose comment is not among the others too, as a spammer's or a bot's may be."""
    known = {training_key(question) for question, _ in others}
    return [example for example in examples if training_key(example[0]) not in known]


def hold_out(source: str, examples: Sequence[Labelled], seed: int) -> Data:
    """Set whole discussions aside for validation. Both parts get both kinds of comment, in about the same shares."""
    discussions: dict[str, list[Labelled]] = {}
    for example in examples:
        discussions.setdefault(example[0].submission_id, []).append(example)
    alike: dict[frozenset[bool], list[str]] = {}
    for name in sorted(discussions, key=lambda name: digest([seed, name])):
        alike.setdefault(frozenset(kinds(discussions[name])), []).append(name)
    held = {
        name
        for names in alike.values()
        if len(names) > 1
        for name in names[: max(1, round(HELD_OUT_SHARE * len(names)))]
    }
    val = [example for example in examples if example[0].submission_id in held]
    train = without_copies([example for example in examples if example[0].submission_id not in held], val)
    if len(kinds(train)) < 2 or len(kinds(val)) < 2:
        raise UserError(
            f"There is too little to learn from in {source}. A judge needs violations from at least two "
            "discussions, and comments that break no rule from at least two. Add more."
        )
    return Data(f"{source}, with {len(held):,} of {len(discussions):,} discussions held out for validation", train, val)


def split_examples(workspace: Workspace, split: str) -> list[Labelled]:
    instances = sorted(workspace.rows("instances", Instance, split=split), key=lambda row: row.mod_comment_id)
    return [
        (question_of(instance, side, "submission"), instance.answer(side))
        for instance in instances
        if instance.has_text
        for side in SIDES
    ]


def gather(job: Job, data: str | None, rules: Sequence[str]) -> Data:
    """The examples of a file, or else of the workspace's train and val splits."""
    if bool(data) != bool(rules):
        raise UserError("--data and --rules go together: a file of labelled comments, and its subreddits' rules.")
    if data:
        return hold_out(files.absolute(data).rpartition("/")[2], labelled_examples(data, rules), job.settings.seed)
    workspace = job.workspace
    workspace.require("instances")
    train = split_examples(workspace, "train")
    val = without_copies(split_examples(workspace, "val"), train)
    if not train:
        raise UserError(f"{workspace.uri} has no train instances with text. Run plurule hydrate, or give --data.")
    if not val:
        return hold_out("the train split", train, job.settings.seed)
    return Data("the train split, with the val split for validation", train, val)


def is_trained(folder: str, fingerprint: str) -> bool:
    """Whether the folder holds the whole judge that this training would give."""
    if not saved.is_judge(folder):
        return False
    judge = saved.SavedJudge(folder)
    record = judge.record
    return record.training.fingerprint == fingerprint and judge.holds(record.weights) and judge.holds(record.tokenizer)


def train(job: Job, name: str, base: str | None, data: str | None, rules: Sequence[str]) -> None:
    """Train the judge `name`. If an earlier attempt with the same data and settings was stopped, go on with it."""
    if not NAME.fullmatch(name):
        raise UserError(f"--name {name!r} cannot name a judge. Use up to 64 letters, digits, dots, - and _.")
    folder = f"{judges_folder(job.workspace)}/{name}"
    saved.check_is_free(folder)
    examples = gather(job, data, rules)
    with job.writing():
        fit(job, examples, base or job.settings.judge.base, folder)
    say(f"The judge is in {folder}. Use it as --model judge/{name}.")


def fit(job: Job, data: Data, base: str, folder: str) -> None:
    """Fit a judge to the data and save it, unless the folder holds that judge already."""
    name, seed = folder.rpartition("/")[2], job.settings.seed
    settings, revision = msgspec.structs.replace(job.settings.judge, base=base), revision_of(base)
    cases = [[solved(*example) for example in part] for part in (data.train, data.val)]
    fingerprint = digest([saved.FORMAT, settings, revision, seed, cases])
    checkpoints = job.workspace.internal_path(f"training/{name}")
    checkpoint = f"{checkpoints}/{fingerprint[:16]}.pt"  # it stays until the judge is saved whole
    if is_trained(folder, fingerprint) and not files.exists(checkpoint):
        say(f"judge/{name} has been trained on this data with these settings already.")
        return
    device, _ = prepare_torch([])
    import torch

    from plurule_spark.models.judge.encoder import Encoder  # these need torch
    from plurule_spark.models.judge.fitting import Trainer

    say(f"Training {base} on {len(data.train):,} comments, with {len(data.val):,} for validation, on {device}.")
    try:
        trainer = Trainer(Encoder.pretrained(base, revision).to(device), cases[0], cases[1], settings, seed)
        judge = trainer.fit(checkpoint)
    except torch.OutOfMemoryError:
        raise UserError("The GPU ran out of memory. Lower judge.batch_size, or give a smaller --base.") from None
    judge.encoder.tokenizer.no_truncation()  # or the last limit that was used would be saved
    weights, tokenizer = judge.weights(), judge.encoder.tokenizer.to_str().encode()
    record = saved.Record(
        format=saved.FORMAT,
        weights=saved.part_name("weights-{}.safetensors", weights),
        tokenizer=saved.part_name("tokenizer-{}.json", tokenizer),
        max_tokens=settings.max_tokens,
        training=saved.Training(
            fingerprint=fingerprint,
            base=base,
            base_revision=revision,
            source=data.source,
            settings={"seed": seed, **msgspec.to_builtins(settings)},
            train_comments=len(data.train),
            validation_comments=len(data.val),
            epochs=trainer.epochs,
            package_version=__version__,
        ),
        encoder=msgspec.json.decode(judge.encoder.network.config.to_json_string()),
        citations=judge.citations,
        learned_rules=trainer.learned_rules,
        trained_on=sorted({training_key(question) for question, _ in data.train + data.val}),
    )
    job.check_lease()
    saved.save(folder, record, weights, tokenizer, card(name, record))
    files.remove(checkpoints)
    say(f"Kept epoch {record.training.chosen.number}, which had the lowest validation loss.")
    del trainer, judge
    release_gpu()
