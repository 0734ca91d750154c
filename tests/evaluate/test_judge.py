"""Training a judge and asking it, with a real small encoder."""

import csv
import itertools
import json
import random
import shutil

import pytest
from msgspec.structs import replace

from plurule_spark.api import PluRule
from plurule_spark.dataset.questions import CONTEXTS, labelled, question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods import load_method
from plurule_spark.evaluate.methods.base import training_key
from plurule_spark.evaluate.methods.judge import case_of
from plurule_spark.evaluate.own_comments import labelled_examples
from plurule_spark.evaluate.results import read_predictions
from plurule_spark.evaluate.training import hold_out, kinds
from plurule_spark.models.judge import saved
from plurule_spark.models.judge.fitting import Trainer
from plurule_spark.schema.instance import NO_RULE, Instance

SETTINGS = {"judge.base": "sentence-transformers/all-MiniLM-L6-v2", "judge.epochs": 2}
RULES = {
    "garden": ["No insults", "No advertising or selling"],
    "chess": ["Do not sell or advertise things", "Do not insult people", "Flair your posts"],
}
THINGS = ["roses", "tomatoes", "seeds", "tulips", "shovels", "ferns"]
SENTENCES = {
    "No insults": "You stupid idiot, only a moron would like {}",
    "No advertising or selling": "Buy cheap {} from my shop, discount today",
    NO_RULE: "Thanks, my {} did well in the spring",
}
COMMENTS = [("garden", text.format(thing), label) for label, text in SENTENCES.items() for thing in THINGS]


def write_comments(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("subreddit", "body", "label"), *rows])
    return str(path)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.jsonl"
    lines = [{"subreddit": name, "rules": [{"short_name": rule} for rule in own]} for name, own in RULES.items()]
    path.write_text("\n".join(map(json.dumps, lines)))
    return str(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_comments(tmp_path_factory.mktemp("data") / "comments.csv", COMMENTS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, data, rules):
    """The folder of a judge that was trained on a file."""
    place = tmp_path_factory.mktemp("trained")
    PluRule(place, settings=SETTINGS).train("mine", data=data, rules=rules)
    return place / "judges/mine"


def test_a_judge_names_rules_that_it_never_saw_from_another_workspace(trained, rules, tmp_path):
    unseen = [
        ("chess", "What a dumb idiot you are to play that opening", "Do not insult people"),
        ("chess", "Buy boards at my online shop, now at a discount", "Do not sell or advertise things"),
        ("chess", "Thanks, that opening did well for me", NO_RULE),
    ]
    file = write_comments(tmp_path / "new.csv", unseen)
    result = PluRule(tmp_path / "other").predict(file, rules, f"judge/{trained}", tmp_path / "out.csv")
    assert [row["answer"] for row in result.rows] == [label for *_, label in unseen]


def test_a_judge_that_learned_from_ones_and_zeros_finds_violations_among_many_rules(tmp_path):
    names = [*RULES["garden"], *(f"Flair rule {number}" for number in range(20))]
    rules = tmp_path / "rules.jsonl"
    rules.write_text(json.dumps({"subreddit": "garden", "rules": [{"short_name": name} for name in names]}))
    numbers = write_comments(tmp_path / "01.csv", [(name, text, int(rule != NO_RULE)) for name, text, rule in COMMENTS])
    project = PluRule(tmp_path / "workspace", settings=SETTINGS | {"judge.epochs": 1})
    project.train("mine", data=numbers, rules=str(rules))
    rows = project.predict(numbers, str(rules), "judge/mine", tmp_path / "out.csv").rows
    assert [row["answer"] == NO_RULE for row in rows] == [rule == NO_RULE for *_, rule in COMMENTS]
    assert len({row["answer"] for row in rows}) > 2  # the rule depends on the comment


def test_fine_tuning_that_does_harm_is_not_kept(data, rules, tmp_path):
    PluRule(tmp_path, settings=SETTINGS | {"judge.epochs": 1, "judge.learning_rate": 0.05}).train(
        "mine", data=data, rules=rules
    )
    training = saved.SavedJudge(str(tmp_path / "judges/mine")).record.training
    assert [epoch.number for epoch in training.epochs] == [0, 1] and training.chosen.number == 0


def test_a_comment_counts_as_trained_on_however_its_file_escaped_it(rules, tmp_path):
    file = write_comments(tmp_path / "a.csv", [("garden", "salt & pepper", 0), ("Garden", "salt  &amp; pepper", 1)])
    assert len({training_key(question) for question, _ in labelled_examples(file, [rules])}) == 1


def test_the_saved_judge_has_a_card_and_no_comment(trained):
    content = files_of(trained)
    assert sorted(name.rpartition(".")[2] for name in content) == ["json", "json", "md", "safetensors"]
    assert b"all-MiniLM-L6-v2" in content["README.md"] and b"comments.csv" in content["README.md"]
    assert not any(b"only a moron" in own for own in content.values())


def test_a_stopped_training_keeps_the_old_judge_and_resumes_to_the_same_weights(
    trained, data, rules, tmp_path, monkeypatch, capsys
):
    project, folder = PluRule(tmp_path, settings=SETTINGS), tmp_path / "judges/mine"
    numbers = write_comments(tmp_path / "01.csv", [(name, text, int(rule != NO_RULE)) for name, text, rule in COMMENTS])
    project.train("mine", data=numbers, rules=rules)
    (folder / "notes.txt").write_text("mine")
    old, tune, tuned = files_of(folder), Trainer.tune_encoder, []

    def stop_once_in_epoch_2(trainer, epoch):
        tuned.append(epoch)
        if tuned == [1, 2]:
            raise KeyboardInterrupt
        tune(trainer, epoch)

    monkeypatch.setattr(Trainer, "tune_encoder", stop_once_in_epoch_2)
    with pytest.raises(KeyboardInterrupt):
        project.train("mine", data=data, rules=rules)
    assert files_of(folder) == old
    for _ in range(2):
        project.train("mine", data=data, rules=rules)
    assert tuned == [1, 2, 2] and "already" in capsys.readouterr().out
    assert files_of(folder) == files_of(trained) | {"notes.txt": b"mine"}
    assert not list(tmp_path.glob("_plurule/training/*"))


def test_a_judge_of_the_train_split_answers_every_level_and_is_marked_on_what_it_saw(folder):
    project = PluRule(folder, settings=SETTINGS | {"judge.epochs": 1})
    project.train("small")
    unseen, seen = project.evaluate("judge/small"), project.evaluate("judge/small", "comment", split="train")
    assert (unseen.row.trained_on, seen.row.trained_on) == (0, seen.instances)
    predictions = read_predictions(project.workspace, unseen.run_id)
    assert {row.context for row in predictions} == set(CONTEXTS)
    assert all(sum(row.probabilities) == pytest.approx(1, abs=1e-5) for row in predictions)
    assert len({tuple(row.probabilities) for row in predictions}) > 2 * unseen.instances  # context is read


def test_the_judge_reads_only_what_its_level_shows_and_not_the_order_of_the_options(folder):
    instances = PluRule(folder).workspace.rows("instances", Instance)
    instance = next(row for row in instances if row.split and len(row.violating_thread) > 1)
    questions = {level: question_of(instance, "violating", level) for level in CONTEXTS}
    alone, discussion, whole, *richer = map(case_of, questions.values())
    assert (alone.parent, alone.post, alone.is_reply) == ("", "", None)
    assert discussion == replace(alone, parent=instance.violating_thread[-2].body, is_reply=True)
    assert whole.post.startswith(instance.submission.title) and richer == [whole, whole]
    question = questions["images"]
    options = labelled(list(question.options.values())[::-1])
    assert case_of(replace(question, id="", submission_id="", options=options)) == whole


def test_options_that_read_the_same_or_hold_no_rule_still_get_probabilities(trained, data, rules, tmp_path):
    question = labelled_examples(data, [rules])[0][0]
    lists = [["No insults", NO_RULE, "No insults"], [NO_RULE], ["No insults", NO_RULE]]
    method = load_method(PluRule(tmp_path).job(), f"judge/{trained}")
    twice, none, once = method.answer([replace(question, options=labelled(names)) for names in lists], None)
    assert twice.probabilities == pytest.approx([*once.probabilities, 0])
    assert (none.label, none.probabilities) == ("(a)", [1])


def test_whole_discussions_are_held_out_and_both_parts_have_both_answers(data, rules):
    examples = labelled_examples(data, [rules])
    for seed in range(30):
        rng = random.Random(seed)
        repeated = examples + rng.sample(examples, 2)
        mixed = [(replace(question, submission_id=str(rng.randrange(8))), label) for question, label in repeated]
        _, train, val = hold_out("a file", mixed, seed)
        assert len(train) + len(val) >= len(examples) and kinds(train) == kinds(val) == {True, False}
        for (one, _), (other, _) in itertools.product(train, val):
            assert one.submission_id != other.submission_id and one.thread[-1].body != other.thread[-1].body


def test_what_cannot_be_trained_is_refused(data, rules, tmp_path):
    project = PluRule(tmp_path / "workspace", settings=SETTINGS)
    (taken := tmp_path / "workspace/judges/taken").mkdir(parents=True)
    (taken / "README.md").write_text("mine")
    one_kind = write_comments(tmp_path / "one.csv", COMMENTS[:6])
    for message, arguments in {
        "cannot name a judge": {"name": "../up"},
        "README.md, which is not a judge's": {"name": "taken", "data": data, "rules": rules},
        "has no instances": {"name": "new"},
        "go together": {"name": "new", "data": data},
        "too little to learn from in one.csv": {"name": "new", "data": one_kind, "rules": rules},
    }.items():
        with pytest.raises(UserError, match=message):
            project.train(**arguments)
    assert files_of(taken) == {"README.md": b"mine"}


def test_a_missing_or_damaged_judge_is_refused_and_other_weights_are_another_method(trained, tmp_path):
    job, copy = PluRule(tmp_path).job(), shutil.copytree(trained, tmp_path / "judges/mine")
    with pytest.raises(UserError, match="no judge 'yours'.* are: mine"):
        load_method(job, "judge/yours")
    original = load_method(job, f"judge/{trained}").describe()
    assert load_method(job, "judge/mine").describe() == original
    (weights,) = copy.glob("*.safetensors")
    weights.write_bytes(changed := weights.read_bytes()[:-4] + bytes(4 * [1]))
    with pytest.raises(UserError, match="missing or damaged"):
        load_method(job, "judge/mine").answer([], None)
    record = copy / "judge.json"
    record.write_text(record.read_text().replace(weights.name, saved.part_name("weights-{}.safetensors", changed)))
    assert load_method(job, "judge/mine").describe().identity != original.identity
    record.write_text("{")
    with pytest.raises(UserError, match="judge.json is damaged"):
        load_method(job, "judge/mine")
