"""The choice of solved examples."""

import random

import pytest
from msgspec.structs import replace

from plurule_spark.dataset.prompts import Template
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.examples import ExamplePool
from plurule_spark.evaluate.methods.prompted.similarity import Index, rarities
from plurule_spark.evaluate.methods.prompted.wording import probe_instances
from plurule_spark.schema.instance import NO_RULE

BASE = probe_instances()[0]
TEMPLATE = Template("{{ images }}{{ comment.body }}|{{ subreddit }}|{{ options }}", "short")


def instance(name, subreddit, violating, compliant, submission=None):
    comment = BASE.violating_thread[0]
    return replace(
        BASE, mod_comment_id=name, subreddit=subreddit, submission_id=submission or name,
        violating_thread=[replace(comment, body=violating)], compliant_thread=[replace(comment, body=compliant)],
        violating_options=["Name", NO_RULE], compliant_options=["Name", NO_RULE], compliant_answer="(b)",
    )  # fmt: skip


def shown(train, shots, asked, side="violating", level="comment"):
    """Each example's comment, subreddit and label."""
    turns = ExamplePool(train, shots).examples_for(question_of(asked, side, level), TEMPLATE)
    assert [turn.role for turn in turns] == ["user", "assistant"] * shots and not any(turn.pictures for turn in turns)
    return [(*user.text.split("|")[:2], answer.text[-3:]) for user, answer in zip(turns[::2], turns[1::2], strict=True)]


TRAIN = [
    instance("a", "garden", "buy cheap seeds", "lovely roses"),
    instance("b", "garden", "cheap pots", "seeds need water"),
    instance("c", "cars", "buy cheap seeds now", "nice wheels"),
    instance("d", "garden", "buy cheap seeds now", "buy now", submission="asked"),
    replace(instance("e", "garden", "buy cheap seeds now", "buy now"), has_text=False),
]


@pytest.mark.parametrize(
    ("subreddit", "shots", "expected"),
    [
        ("Garden", 1, {"buy cheap seeds"}),
        ("garden", 2, {"buy cheap seeds", "seeds need water"}),
        ("garden", 5, {"buy cheap seeds", "seeds need water", "cheap pots", "lovely roses", "buy cheap seeds now"}),
        ("unseen", 1, {"buy cheap seeds now"}),
    ],
)
def test_the_most_similar_come_from_the_same_community_first(subreddit, shots, expected):
    asked = instance("asked", subreddit, "Buy cheap seeds NOW!", "")
    assert {body for body, _, _ in shown(TRAIN, shots, asked)} == expected


def test_a_users_comment_that_train_holds_is_not_its_own_example():
    question = question_of(instance("row", "Garden", " buy cheap  seeds", ""), "violating", "comment")
    question = replace(question, thread=(replace(question.thread[0], created_utc=None),))
    turns = ExamplePool(TRAIN, 4).examples_for(question, TEMPLATE)
    bodies = {turn.text.split("|")[0] for turn in turns[::2]}
    assert bodies == {"cheap pots", "seeds need water", "buy cheap seeds now", "buy now"}


def test_too_few_examples_are_refused():
    with pytest.raises(UserError, match="only 6 example.*hydrate --split train"):
        shown(TRAIN, 7, instance("asked", "garden", "", ""))


def test_text_without_spaces_is_ranked_too():
    texts = ["今天天气很好", "请不要发广告", ""]
    assert list(Index(texts, range(3), rarities(texts)).ranked("这是广告")) == [1, 0, 2]


@pytest.mark.parametrize("seed", range(20))
def test_examples_tell_nothing_of_the_answer(seed):
    chance = random.Random(seed)

    def text(mark=""):
        return " ".join([*chance.choices("abcdefgh", k=3), mark])

    train = [
        instance(f"m{n}", chance.choice("xyz"), text(f"s{n % 8}"), text(f"s{n % 8}"), f"s{n % 8}") for n in range(16)
    ]
    shots, subreddit, body = chance.randint(2, 9), chance.choice("wxyz"), text("s0")
    examples = shown(train, shots, instance("one", subreddit, body, text(), "s0"))
    assert {label for _, _, label in examples} == {"(a)", "(b)"}
    assert not any(comment.endswith("s0") for comment, _, _ in examples)
    own = [community == subreddit for _, community, _ in examples]
    assert own == sorted(own, reverse=True)
    # The same comment on the other side of another instance, with another rule, and train in another order.
    other = replace(instance("two", subreddit, text(), body, "s0"), rule="Other", rule_index=2, rule_cluster="Spam")
    chance.shuffle(train)
    assert shown(train, shots, other, "compliant", chance.choice(CONTEXTS)) == examples
