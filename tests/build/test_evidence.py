"""Templates, quotes, rule numbers and their weighing, without Spark or a model."""

import random

import pytest

from plurule_spark.build.matching.evidence import Matcher, Reply
from plurule_spark.build.matching.numbers import cited_numbers
from plurule_spark.build.matching.quotes import QuoteFinder
from plurule_spark.build.matching.templates import template
from plurule_spark.sources.rules import RuleEntry, numbered_rules

NOTICES = [
    "Hi u/{name}, [your comment](https://reddit.com/comments/{link}/) was removed.\n\n{block}\n\nRule 2: Be kind",
    'Hello {name}. We removed "{line}" (https://redd.it/{link}). Rule 2: Be kind',
    "/u/{name}: Rule 2: Be kind\n\nYou wrote: {line}\n\nSee /r/garden/comments/{link}/",
    "{name}, Rule 2: Be kind\n\nOriginal text: {cut}\n\n^(No spam | Rule 3 | Wiki)",
    "{name}さん、「{cut}」は削除されました。Rule 2: Be kind",
]


@pytest.mark.parametrize("notice", NOTICES)
def test_notices_that_differ_in_a_name_a_link_or_the_quoted_comment_are_one_template(notice):
    draw, templates = random.Random(0), set()
    vocabulary = ["no", "spam", "Rule", "3", "idiot", "**buy**", "é", "it's", "&amp;", "雑草", "why?", "u/moss"]
    for _ in range(200):
        name = draw.choice(["fern", "Big-Oak", "_x_", "a1"]) + str(draw.randrange(99))
        lines = [" ".join(["so", *draw.choices(vocabulary, k=draw.randint(0, 9))]) for _ in range(draw.randint(1, 3))]
        block = "\n".join(f"{draw.choice(['>', '&gt; '])}{line}" for line in lines)
        fields = {"name": name, "link": draw.randrange(10**6), "line": lines[0], "cut": lines[0][:-1] + "…"}
        body = notice.format(block=block, **fields)
        templates.add(template(body, "\n\n".join(lines), [name, "garden-ModTeam"]))
    (only,) = templates
    assert "Rule 2: Be kind" in only and cited_numbers(only) == ["2"]


def test_a_comment_put_on_one_line_is_no_evidence():
    assert template("Removed. You wrote: Rule 3! Read it.", "Rule 3!\n\nRead it.", []) == "Removed. You wrote:"


def test_a_block_quote_that_is_not_the_offenders_stays():
    assert template("Removed:\n\n> **No spam**\n\n> buy now", "Buy now!", []) == "Removed:\n> No spam"


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Removed for Rule 1", ["1"]),
        ("rule #12.", ["12"]),
        ("Rules 2 & 3", ["2", "3"]),
        ("Rules 1-3", ["1", "3"]),
        ("Rule 3 - 7 day ban", ["3"]),
        ("This breaks rule 4 of Reddit's Content Policy", []),
        ("Sitewide rule 1, and our subreddit's rule 2", ["2"]),
        ("Rule 5: Follow Reddit's rules", ["5"]),
        ("Rule 4b, a part of rule 4", ["4b"]),
        ("Rule IV - no", ["4"]),
        ("R7: memes", ["7"]),
        ("Voir la règle n° 5", ["5"]),
        ("Нарушение правила 3", ["3"]),
        ("ルール２に違反", ["2"]),
        ("3. kuralı ihlal", ["3"]),
        ("The rule I mean took 3 days, like R2D2", []),
        ("The rule 100% applies", []),
    ],
)
def test_rule_numbers(text, numbers):
    assert cited_numbers(text) == numbers


RULES = [
    RuleEntry("Spam", "Do not advertise your shop or your channel here. Offenders get a ban."),
    RuleEntry("2. Be kind", "No insults. Offenders get a ban.", violation_reason="Unkind behaviour"),
    RuleEntry("Be kind to bees"),
    RuleEntry("宣伝行為の禁止"),
]


@pytest.mark.parametrize(
    ("text", "rules", "form"),
    [
        ("Removed for this reason: spam", [1], "set_off"),
        ("We get a lot of spam", [], None),
        ("DO NOT advertise your shop or your channel here!", [1], "whole"),
        ("Offenders get a ban.", [], None),
        ("We call it the be kind rule around here", [2], "passing"),
        ("Unkind behaviour", [2], "whole"),
        ("Be kind to bees", [3], "whole"),
        ("Our rules:\nSpam\nBe kind\nThank you for reading them", [1, 2], "set_off"),
        ("このコメントは宣伝行為の禁止に違反したため削除されました", [4], "set_off"),
    ],
)
def test_quotes(text, rules, form):
    assert QuoteFinder(numbered_rules(RULES)).quotes(text) == (rules, form)


def reply(text, month=0, number=None, quotes=None, scores=(0.1, 0.1, 0.1), odds=1.0):
    quoted, form = ([quotes], "set_off") if quotes else ([], None)
    return Reply(text, month, False, [number] if number else [], list(scores), quoted, form, odds)


def outcome(asked, *others):
    decision = Matcher([asked, *others], {}, 0.4, 0.1).decide(asked)
    return decision.drop_reason or (decision.rule_index, decision.evidence)


def test_a_number_means_what_the_replies_show_and_not_a_place_in_the_list():
    bare = reply("Rule 1", number="1")
    assert outcome(bare) == "below_threshold"
    assert outcome(bare, reply("Rule 1: C", number="1", quotes=3)) == (3, "number")
    assert outcome(bare, reply("Rule 1, like B", number="1", scores=(0.1, 0.6, 0.1))) == (2, "number")
    assert outcome(bare, reply("Rule 1, a bit like B", number="1", scores=(0.1, 0.3, 0.1))) == "below_threshold"


def test_a_reply_whose_words_contradict_its_number_is_ambiguous():
    voters = [reply(f"Rule 1: C {copy}", number="1", quotes=3) for copy in range(5)]
    assert outcome(reply("Rule 1, like B", number="1", scores=(0.1, 0.6, 0.1)), *voters) == "ambiguous"


def test_after_rules_are_reordered_no_month_gets_the_other_periods_rule():
    draw = random.Random(0)
    for _ in range(100):
        change, end = draw.randint(1, 30), draw.randint(31, 40)
        meant = [1 if month < change else 2 for month in range(end)]
        voters = [
            reply(f"notice {copy}", month, "7", quotes=meant[month])
            for month in range(end)
            for copy in range(draw.randint(1, 9))
        ]
        matcher = Matcher(voters, {}, 0.4, 0.1)
        found = [matcher.number_meaning("7", month) for month in range(end)]
        assert all(own in (right, None) for own, right in zip(found, meant, strict=True)) and found.count(None) <= 3


def test_meaning_must_be_close_and_clear():
    assert outcome(reply("", scores=(0.2, 0.5, 0.3))) == (2, "meaning")
    assert outcome(reply("", scores=(0.2, 0.5, 0.45))) == "ambiguous"
    assert outcome(reply("", scores=(0.0, 0.39, 0.0))) == "below_threshold"


def test_a_name_in_passing_does_not_label_a_reply_that_is_about_another_rule():
    footer = Reply("Rule 2, like B. Please be A if you appeal", 0, True, ["2"], [0.3, 0.6, 0.1], [1], "passing", 1.0)
    assert outcome(footer) == "ambiguous"
    assert outcome(reply("Rule 2", number="2"), footer) == "below_threshold"
    assert outcome(reply("A", quotes=1, scores=(0.3, 0.6, 0.1))) == (1, "quote")
