"""Hiding account names."""

import random
import string

import pytest

from plurule_spark.dataset.anonymous import hider

hide = hider(["Green_Thumb-42", "hazel"])


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("GREEN_THUMB-42's plot", "[user]'s plot"),
        (r"green\_thumb\-42", "[user]"),
        ("Green Thumb 42, or greenthumb42", "[user], or [user]"),
        ("_hazel_ **hazel** ha*zel* ~~hazel~~", "_[user]_ **[user]** [user]* ~~[user]~~"),
        ("hazel-ish, Hazels", "[user]-ish, [user]"),
        ("green&#95;thumb&amp;#45;42 ha&#x200B;zel", "[user] [user]"),
        ("?to=%2Fu%2Fsome%5Fone&by=green%20thumb%2042", "?to=/[user]&by=[user]"),
        ("@anyone r/u_anyone u/**anyone** reddit.com/user/anyone/", "[user] r/[user] [user]** reddit.com/[user]/"),
        ("ありがとうhazelさん", "ありがとう[user]さん"),
    ],
)
def test_a_name_in_its_other_spellings(text, hidden):
    assert hide(text) == hidden


def test_other_text_is_left_as_it_is():
    text = "A hazelnut &amp; a green thumb, 50%20 menu/item, me@example.com, you_all"
    assert hide(text) == text


def test_any_mix_of_spellings_is_hidden():
    chance = random.Random(0)
    for _ in range(300):
        parts = ["".join(chance.choices(string.ascii_lowercase + string.digits, k=4)) for _ in range(3)]
        spelt = [
            "".join(chance.choice([mark, mark.upper(), f"&#{ord(mark)};", f"%{ord(mark):x}"]) for mark in part)
            for part in parts
        ]
        text = chance.choice(["", "_", r"\_", "-", " ", "%5F", "&lowbar;", "**"]).join(spelt)
        assert hider(["_".join(parts)])(f"Ask ({text}).") == "Ask ([user])."
