import json
import shutil

import pytest

from plurule_spark.dataset.options import shuffled_options
from plurule_spark.errors import UserError
from plurule_spark.schema.instance import SIDES, label
from plurule_spark.sources.reddit.text import clean, is_gone, language_root
from plurule_spark.sources.rules import Entry, RuleEntry, find_rule_files, read_rules
from tests.helpers import json_lines, read_zst, shared, write_dump

RULES = [{"short_name": "Rule 1: **Be kind.**", "description": None}, {"short_name": "No ads", "description": "None."}]
GARDEN = {"subreddit": "Garden", "title": "Jardín", "lang": "en", "over18": False, "rules": RULES}


def rules_in(place, *names):
    return read_rules(find_rule_files([str(place)]), names)


@pytest.fixture(scope="module")
def released():
    return [row for path in shared("released").iterdir() for row in json.loads(read_zst(path))["subreddits"]]


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("a &amp; <b>b</b>", "a & b"),
        ("see [the wiki](https://x.example/a) or https://x.example/b now", "see the wiki or now"),
        ("# Head\n**bold** and *thin* #tag", "Head bold and thin #tag"),
        ("x ```gone\ntoo``` `kept`", "x kept"),
        ("Rule 1a - Be kind", "Be kind"),
        ("General. Be kind", "Be kind"),
        ("Rule 3:", "Rule 3:"),
    ],
)
def test_cleaning(raw, cleaned):
    assert clean(raw) == cleaned


def test_gone_and_language():
    assert all(map(is_gone, ["[removed]", "[Deleted]", "[ Removed by moderator ]", "[deleted by user]"]))
    assert not any(map(is_gone, ["[removed] is all I see", "", None, "[removed] [removed]", "[remove me]"]))
    assert list(map(language_root, ["en-au", "pt_BR", None])) == ["en", "pt", None]


def test_the_released_rules_are_cleaned_as_the_authors_cleaned_them(released):
    theirs = {row["subreddit"]: row["rules"] for row in released}
    ours = rules_in(shared("released"), *theirs)
    fields = ["short_name_clean", "description_clean", "violation_reason_clean", "rule_comprehensive", "rule_index"]
    agree = [
        all(getattr(rule, field) == original[field] for field in fields)
        for row in ours
        for rule, original in zip(row.rules, theirs[row.subreddit], strict=True)
    ]
    assert (len(agree), sum(agree)) == (8605, 8605)
    assert all(row.over18 is False for row in ours)


def test_the_shuffle_gives_every_released_option_list(released):
    checked = 0
    for row in released:
        names = [rule["short_name_clean"] for rule in row["rules"]]
        for pair in row["thread_pairs"]:
            for side in SIDES:
                options = shuffled_options(names, pair["mod_comment_id"], side)
                assert [{"label": label(n), "rule": name} for n, name in enumerate(options)] == pair[
                    f"{side}_answer_options"
                ]
                checked += 1
    assert checked == 21_074
    assert [label(25), label(26)] == ["(z)", "(aa)"]


@pytest.mark.parametrize(
    "data",
    [
        json_lines([GARDEN]),
        b"\xef\xbb\xbf\r\n" + json_lines([GARDEN, GARDEN], ensure_ascii=False).replace(b"\n", b"\r\n\r\n"),
        json_lines([GARDEN, GARDEN]).replace(b"\n", b"\r"),
        json.dumps(GARDEN, indent=2).encode(),
        json.dumps([GARDEN], indent=2).encode(),
        json_lines([GARDEN | {"subreddit": "r/Garden", "over18": "false"}]).strip(),
    ],
)
def test_a_rules_file_as_people_save_it(tmp_path, data):
    (row,) = rules_in(write_dump(tmp_path / "rules.jsonl", data), "garden")
    assert (row.title, row.over18) == ("Jardín", False)
    assert [rule.rule_comprehensive for rule in row.rules] == ["Rule: Be kind.", "Rule: No ads. None."]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (json_lines([GARDEN]) + b'{"subreddit": oops}\n', "line 2"),
        (json.dumps(GARDEN).encode("utf-16"), "UTF-8"),
        (json.dumps(GARDEN, ensure_ascii=False).encode("cp1252"), "UTF-8"),
        (json_lines([GARDEN | {"rules": [{"name": "x"}]}]), "short_name"),
        (json_lines([GARDEN | {"rules": [{"short_name": "x", "kind": "Link"}]}]), "'Link'.*kind"),
        (b"", "is empty"),
        (json_lines([{"subreddit": "garden", "Rules": RULES}]), 'line 1: the key "Rules".*"rules"'),
        (json_lines([{"subredit": "garden", "rules": RULES}]), '"subredit".*"subreddit"'),
        (json_lines([GARDEN | {"description": "Sidebar", "publicDescription": "x"}]), '"public_description"'),
        (json.dumps([{"subreddit": "garden", "titel": "x"}], indent=1).encode(), '"titel".*"title"'),
        (json_lines([{"data": {"display_name": "garden", "over-18": True}}]), '"over-18".*"over18"'),
        (json_lines([GARDEN | {"rules": [{"short_name": "x", "desc": "y"}]}]), 'in a rule.*"description"'),
        (json_lines([GARDEN | {"rules": [{"short_name": "x", "reason": "y"}]}]), '"violation_reason"'),
        (json_lines([GARDEN | {"rules": [{"short_name": "x", "knid": "link"}]}]), '"knid".*"kind"'),
        (json_lines([{"rules": RULES}]), "no subreddit is named"),
        (json_lines([GARDEN, GARDEN | {"rules": RULES[:1]}]), "two different sets of rules"),
    ],
)
def test_a_bad_rules_file_names_the_cause(tmp_path, data, message):
    with pytest.raises(UserError, match=message) as raised:
        rules_in(write_dump(tmp_path / "mine.jsonl", data), "garden")
    assert "mine.jsonl" in str(raised.value)


def test_the_two_arctic_shift_dumps_are_joined_and_the_latest_rules_win(tmp_path):
    ranked = [RULES[1] | {"priority": 1}, RULES[0] | {"priority": 0}]
    versions = [{"retrieved_on": 9, "rules": ranked}, {"retrieved_on": 1, "rules": RULES[:1]}]
    write_dump(tmp_path / "subreddit_rules_2025-01.zst", [{"subreddit": "Garden"} | version for version in versions])
    about = {"display_name": "Garden", "public_description": "Plants", "description": "Sidebar", "over18": None}
    write_dump(tmp_path / "subreddits_2025-01.zst", [about])
    garden, unknown = rules_in(tmp_path, "garden", "unknown")
    assert (garden.description, garden.over18, unknown.rules) == ("Plants", None, None)
    assert [rule.short_name_clean for rule in garden.rules] == ["Be kind.", "No ads"]


def test_saved_api_responses(tmp_path):
    (tmp_path / "golang").mkdir()
    shutil.copy(shared("real/rules/go-reddit-about.json"), tmp_path / "golang/about.json")
    shutil.copy(shared("real/rules/praw-about-rules.json"), tmp_path / "golang/rules.json")
    (row,) = rules_in(tmp_path, "golang")
    assert (row.title, row.language, row.over18) == ("The Go Programming Language", "en", False)
    assert (row.rules[1].short_name, row.rules[1].kind, row.rules[1].rule_index) == ("Test comment", "comment", 2)


def test_no_real_key_passes_for_a_slip_whichever_keys_are_absent(tmp_path, released):
    about = json.loads(shared("real/rules/go-reddit-about.json").read_bytes())["data"]
    response = json.loads(shared("real/rules/praw-about-rules.json").read_bytes())
    entry = dict.fromkeys([*about, *response, *released[0], "_meta", "retrieved_utc", "notes"])
    rule = dict.fromkeys([*response["rules"][0], *released[0]["rules"][0]])
    bare = {key: None for key in entry if key not in Entry.__struct_fields__} | {"subreddit": "garden"}
    bare_rule = {key: None for key in rule if key not in RuleEntry.__struct_fields__} | {"short_name": "x"}
    (row,) = rules_in(write_dump(tmp_path / "rules.jsonl", [bare, bare | {"rules": [bare_rule]}]), "garden")
    assert [rule.short_name for rule in row.rules] == ["x"]


def test_a_folders_files_are_read_in_any_letter_case(tmp_path):
    (tmp_path / "B.JSON").write_text(json.dumps(GARDEN))
    (tmp_path / "bees").mkdir()
    (tmp_path / "bees/Rules.Json").write_text(json.dumps({"rules": RULES}))
    for other in ("README.md", "Thumbs.db", "RC_2021-03.zst", "icon.PNG"):
        (tmp_path / other).write_text("no rules")
    assert [len(row.rules) for row in rules_in(tmp_path, "garden", "bees")] == [2, 2]


@pytest.mark.parametrize("name", ["rules.csv", "more.yaml", "b.json.txt", "rules.xlsx", "more.zip", "rules"])
def test_a_file_that_may_hold_rules_is_never_passed_over(tmp_path, name):
    (tmp_path / "a.json").write_text(json.dumps(GARDEN))
    (tmp_path / name).write_text("subreddit,rule\nbees,Be kind\n")
    with pytest.raises(UserError, match=f"{name} may hold rules"):
        rules_in(tmp_path, "garden")
    with pytest.raises(UserError, match=f"{name}.*UTF-8 JSON"):
        rules_in(tmp_path / name, "garden")


def test_an_odd_line_about_another_subreddit_stops_nothing(tmp_path):
    odd = {"subreddit": "other", "rules": [{"short_name": None}]}
    assert len(rules_in(write_dump(tmp_path / "rules.zst", [odd, GARDEN]), "garden")[0].rules) == 2
