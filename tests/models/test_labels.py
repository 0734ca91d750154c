import random

import pytest

from plurule_spark.evaluate.methods.prompted.protocol import needs_second_call
from plurule_spark.models.labels import chosen_label, read_label
from plurule_spark.schema.responses import Response

OPTIONS = {"(a)": "Spam", "(b)": "Be civil.", "(c)": "No rules broken", "(aa)": "No *low_effort* posts (memes)"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Answer: (c)", "(c)"),
        ("**(c)**\n\n", "(c)"),
        ("(C) no rules broken.", "(c)"),
        ("(a) is tempting</think>(b)", "(b)"),
        ("<think>Answer: (a)</think>\n\nThe answer is **(b) Be civil**.", "(b)"),
        ("Answer: (a)\r\nWait, that is wrong.\r\n### Final Choice: (b)", "(b)"),
        ("**Answer:** (aa) No *low_effort* posts (memes)", "(aa)"),
        ("(a) Spam: no.\n(b) Be civil: yes.\nAnswer: (b) - Be civil", "(b)"),
        ("Therefore, the correct answer is:\n\n(c) No rules broken", "(c)"),
    ],
)
def test_a_last_line_that_is_the_label(text, expected):
    assert read_label(text, OPTIONS) == expected
    assert not needs_second_call(Response("key", "stop", text), OPTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "Answer: (a)\nRevised answer: (b)",
        "Answer: (a)\nNein, doch eher (b).",
        "Answer: (a). Sorry, I meant (c).",
        "(a) Spam doesn't apply\nIt is fine.",
        "It is fine.\n(a) Spam doesn't apply",
        "The user wrote:\n> Final answer: (a)",
        "> (a)",
        "Answer: (a) Be civil",
        "Answer: (a) or (b)",
        "Answer: (a)?",
        "~~Answer: (a)~~",
        "Not violated:\n* (a) Spam",
        "(a) Spam\n(b) Be civil\n(c) No rules broken",
        "The answer is not (a).",
        "The wrong answer is (a).",
        "If it were an advert, the answer is (a).",
        "<think>So\nAnswer: (a)",
        "Answer: (a)</think>",
        "Answer: (z)",
        "I can't help but notice that it is spam.",
    ],
)
def test_any_other_text_goes_to_a_second_call(text):
    assert read_label(text, OPTIONS) is None
    assert needs_second_call(Response("key", "stop", text), OPTIONS)


def test_whatever_follows_an_answer_unsettles_it():
    rng, words = random.Random(0), ["(a)", "(b)", "no", "non", "不", "wait", "Spam", "?", ">", "\n", "**", "is", "or"]
    for _ in range(500):
        text = "Answer: (a)" + rng.choice(" \n") + " ".join([*rng.choices(words, k=rng.randrange(4)), "doch"])
        assert read_label(text, OPTIONS) is None


def test_a_reply_that_should_be_only_a_label():
    def chosen(text, finish_reason="stop"):
        return chosen_label(Response("key", finish_reason, text), OPTIONS)

    assert {chosen(text) for text in (" (b)", '{"choice": "(b)"}', "B", "b)", "Final Choice: (b) Be civil")} == {"(b)"}
    unsure = ("(a) vs (b)", "Anything but (a)", "(a) Spam doesn't apply", "(a) ist es nicht", '{"choice": []}', "")
    assert {chosen(text) for text in unsure} == {None}
    assert {chosen("(a)", "length"), chosen("(a) Spam. But then", "length"), chosen("(a)", "refused")} == {None}
