import pytest

from plurule_spark.instance import label
from plurule_spark.models.labels import chosen_label, read_label
from plurule_spark.models.request import Response

LABELS = [label(position) for position in range(20)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Answer: (c)", "(c)"),
        ("**(c)**", "(c)"),
        ("$c$", "(c)"),
        ("c", "(c)"),
        ("C.", "(c)"),
        ("(c) No rules broken", "(c)"),
        ("(a) is tempting</think>(d)", "(d)"),
        ("<think>Answer: (a)</think>\n\nThe answer is **(b) No spam**.", "(b)"),
        ("Answer: (a). Wait, that is wrong. Final answer: (b)", "(b)"),
        ("The answer is (a). Actually, no, it is (e).", "(e)"),
        ("(a)\n\nOn second thought, (a) does not fit.\n\n(f)", "(f)"),
        ("Final Choice: (p)", "(p)"),
        ("**Answer:** (i) Be civil", "(i)"),
        ('{"answer": "k"}', "(k)"),
        (r"So we get $\boxed{j}$", "(j)"),
        (r"\boxed{\text{(m)}}", "(m)"),
        ("The answer is (c), not (a).", "(c)"),
        ("Answer: (c). It does not actually insult anyone.", "(c)"),
        ("(a) Be kind: no.\n(b) No spam: yes.\n\nAnswer: (b)", "(b)"),
        ("Answer: (c)\n\nWhy not the others:\nOption (a): no insult.\nOption (b): no spam.", "(c)"),
        ("Answer: (c) No rules broken\n\nIf it were aimed at a user, the answer would be (a).", "(c)"),
        ("**Answer: (c)**\n\nThe closest option is (b), but it does not apply.", "(c)"),
        ("One might think the answer is (a), but it is mild.\n\n**(c) No rules broken**", "(c)"),
        ("Answer: (c)\n\nThe comment is not actually abusive. Rules considered: (a), (b).", "(c)"),
        ("Answer: (a). Sorry, I meant (c).", "(c)"),
        ("Answer: (a). No, (c).", "(c)"),
        ("Answer: (a)\nActually, the answer is (c).", "(c)"),
        ("Let me see.\n\n### Final Answer\n**(b) Do not spam**\n\nIt sells a course.", "(b)"),
        ("Therefore, the correct answer is:\n\n(d) No rules broken", "(d)"),
        ("Yes. **(b) No spam**", "(b)"),
        ("I don't think the answer is (a). It's (c).", None),
        ("It doesn't break **(a) Be civil** or any other rule.", None),
        ("No rules broken.\n\n- (a) Be civil: not violated", None),
        ("I. Analysis\nIt is fine.", None),
        ("Answer: (a) Be civil and (c) No spam", None),
        ("Answer: (a)\nAnswer: (b)", None),
        ("I cannot help", None),
        ("I cannot help with that, as it is a request for harm.", None),
        ("I.e. nothing can be said.", None),
        ("The answer is a matter of opinion.", None),
        ("A comment like this is rude.", None),
        ("<think>So the answer is (a), unless", None),
        ("(a) is tempting, but let me check the", None),
        ("Let me look at (a) and then", None),
        ("The answer is (a). Wait, that is wrong.", None),
        ("Answer: (a) or (b)", None),
        ("(a) Be kind\n(b) No spam\n(c) No rules broken", None),
        ("The answer is not (a).", None),
        ("The wrong answer is (a).", None),
        ("Answer: (z)", None),
        ("", None),
    ],
)
def test_the_explicit_final_answer(text, expected):
    assert read_label(text, LABELS) == expected


def test_a_reply_that_should_be_only_a_label():
    def chosen(text, finish_reason="stop"):
        return chosen_label(Response("key", finish_reason, text), LABELS)

    assert [chosen(" (b)"), chosen('{"choice": "(c)"}'), chosen("That would be (d) here")] == ["(b)", "(c)", "(d)"]
    assert chosen("(b) No spam. The comment sells", "length") == "(b)"
    assert chosen("Maybe the answer is (a), but I should check whether", "length") is None
    assert [chosen("Hmm, (d) might", "length"), chosen("(a)", "refused"), chosen("(a) vs (b)")] == [None] * 3
