"""The report's page, in a real browser."""

import itertools
import os
import random
import tarfile
import time
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.evaluate.methods.base import Answer
from plurule_spark.release.importing import save_release
from plurule_spark.report import browser, layout
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import NO_RULE, SIDES, Instance
from plurule_spark.schema.responses import Response
from plurule_spark.schema.runs import Prediction
from tests import rows
from tests.helpers import ROOT, plurule

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\input{x} & 5%'
OPTIONS = ["Be kind", "No advertising", NO_RULE]
LONG = "A long thought. " * 200 + "The end."
LEVELS = ("comment", "discussion")


def instance(number):
    community = rows.subreddit(["garden", "pond", "shed"][number % 3], language=["en", "de"][number % 2])
    community.rules[0].description_clean = "No insults &amp; no slurs"
    violating = [rows.comment(f"v{number}x{depth}", author="some_fern") for depth in range(12)]
    violating[0].body = LONG
    violating[-1].body = f"&gt; {MARKUP}&amp;#33; ask u/some_one or Some&#32;Fern"
    compliant = [rows.comment(f"c{number}", body=f"Tulips (number {number})" if number % 5 else "Roses")]
    broken = number // 2 % 2
    return Instance(
        mod_comment_id=f"m{number}",
        split="test" if number < 36 else "val",
        subreddit=community.subreddit,
        subreddit_title=community.title,
        subreddit_description=community.description,
        language=community.language,
        rules=community.rules,
        rule=OPTIONS[broken],
        rule_index=broken + 1,
        rule_score=None,
        evidence=["quote", "number"][number % 7 == 0],
        submission_id=f"p{number}",
        violating_thread_ids=[own.id for own in violating],
        compliant_thread_ids=[own.id for own in compliant],
        common_ancestors=0,
        violating_options=OPTIONS,
        compliant_options=OPTIONS[::-1],
        violating_answer=["(a)", "(b)"][broken],
        compliant_answer="(a)",
        mod_comment=rows.reply(f"m{number}", violating[-1].id),
        submission=rows.submission(f"p{number}"),
        violating_thread=violating,
        compliant_thread=compliant,
        has_text=True,
        rule_cluster=[MARKUP, "Trade"][broken],
    )


INSTANCES = [instance(number) for number in range(48)]


def project_of(place, instances):
    project = PluRule(place, settings={"eval.resamples": 1000})
    with (job := project.job()).writing():
        save_release(job, instances, time.monotonic(), {"release": {}})
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Three runs that guess on test, and one on val."""
    project, rng = project_of(tmp_path_factory.mktemp("page"), INSTANCES), random.Random(1)

    def guess(questions):
        labels = rng.choices(["(a)", "(b)", "(c)", None], [5, 2, 2, 1], k=len(questions))
        return [Answer(label, failure="refused", response_key="key") for label in labels]

    for name, split in {"ash": "test", "birch": "test", "cedar": "test", "damson": "val"}.items():
        project.evaluate(guess, context=LEVELS, split=split, name=name)
    with (job := project.job()).writing():
        job.write_arrow("responses", to_table([Response("key", "stop", f"some_fern {MARKUP} {LONG}")], Response))
    project.report()
    return project


@pytest.fixture
def path(project):
    return project.place / "report/index.html"


def count(page):
    return int(page.inner_text("#count").split()[0].replace(",", ""))


def choose(page, within="#browser", **labels):
    for name, label in labels.items():
        page.select_option(f"{within} [name={name}]", label=label)


def listed(page):
    return page.locator(".card h3 a").evaluate_all("links => links.map(link => link.id.slice('open-'.length))")


def test_the_page_opens_with_the_finding_and_compares_any_two_runs_as_compare_does(project, path, visit):
    page = visit(path)
    expect(page.locator(".finding:visible")).to_be_in_viewport()
    expect(page.locator("#ranking_test")).to_be_in_viewport()
    for (first, second), level in zip(itertools.combinations(["ash", "birch", "cedar"], 2), itertools.cycle(LEVELS)):
        value, low, high = project.compare(first, second).differences[level]["accuracy"]
        choose(page, "#test-comparison", first=first, second=second, level=level)
        assert page.locator(".gaps td").nth(1).inner_text() == f"{value:+.1f} [{low:+.1f}, {high:+.1f}]"
        choose(page, "#test-comparison", first=second)
        assert page.locator(".gaps td").nth(1).inner_text() == f"{0 - value:+.1f} [{0 - high:+.1f}, {0 - low:+.1f}]"


def test_the_filters_count_what_the_predictions_hold(project, path, visit):
    page, ids = visit(path), [own.mod_comment_id for own in INSTANCES[:36]]
    runs = {row["name"]: row["run_id"] for row in project.workspace.select("runs")}
    given = {
        (row.run_id, row.mod_comment_id, row.side): row
        for row in project.workspace.rows("predictions", Prediction, context="comment")
    }
    outcomes = {
        "Right": lambda row: row.is_correct,
        "Wrong in any way": lambda row: not row.is_correct,
        "Missed violation": lambda row: row.side == "violating" and row.label == row.no_rule_label,
        "Wrong rule": lambda row: row.side == "violating" and row.finds_violation and not row.is_correct,
        "False alarm": lambda row: row.side == "compliant" and row.finds_violation,
        "No answer": lambda row: row.label is None,
    }
    choose(page, first="cedar", second="ash", level="comment", second_is="Right")
    for outcome, holds in outcomes.items():
        sides = [
            [holds(given[runs["cedar"], name, side]) and given[runs["ash"], name, side].is_correct for side in SIDES]
            for name in ids
        ]
        for side, rule in {"Either": any, "Both": all, "Violating": lambda pair: pair[0]}.items():
            choose(page, first_is=outcome, side=side)
            assert count(page) == sum(map(rule, sides)), (outcome, side)


def test_groups_and_words_narrow_the_list(path, visit):
    page = visit(path)
    choose(page, subreddit="garden", language="en", rule="Be kind", evidence="quote")
    assert sorted(listed(page)) == ["m12", "m24"]
    page.click("text=Clear the filters")
    choose(page, rule_cluster="Trade")
    assert count(page) == 18
    page.fill("[name=search]", "TULIPS 34)")
    assert listed(page) == ["m34"]
    assert page.locator("[name=subreddit_cluster]").count() == 0


def test_an_instance_shows_its_rules_and_whole_texts_as_text_without_accounts(path, visit):
    page = visit(path, "instance=m0")
    expect(page.locator(".instance h3")).to_be_in_viewport()
    assert page.inner_text(".violating .target") == f"> {MARKUP}! ask [user] or [user]"
    assert page.inner_text(".rules .broken") == "Be kind (the broken rule)\nNo insults & no slurs"
    page.click(".earlier summary")
    assert page.locator(".violating blockquote:visible").count() == 12
    assert page.inner_text(".earlier blockquote") == LONG
    page.click(".written summary")
    assert page.inner_text(".written blockquote") == f"[user] {MARKUP} {LONG}"
    for answer in page.locator(".answers li > span").all_inner_texts():
        assert any(name in answer for name in [*OPTIONS, "It refused"])
    assert page.title() == "PluRule report" and "some_fern" not in path.read_text()


def test_the_address_holds_the_view_and_back_and_forward_keep_in_step(path, visit):
    def state(page):
        controls = page.locator("select:visible, input").evaluate_all("all => all.map(control => control.value)")
        return controls, page.inner_text("#count"), page.locator("#results :is(h3, .pager)").all_inner_texts()

    page = visit(path)
    steps = [
        lambda: choose(page, first="birch", second="cedar", level="comment"),
        lambda: choose(page, language="de"),
        lambda: page.type("[name=search]", "tulips"),
        lambda: page.click("a:text-is('Next')"),
        lambda: page.click(".card a"),
        lambda: page.select_option("[name=split]", "val"),
    ]
    states = []
    for step in steps:
        step()
        states.append(state(page))
        assert states[-1] not in states[:-1]
        assert state(visit(path, urlsplit(page.url).fragment)) == states[-1]
    for earlier in reversed(states[:-1]):
        page.go_back()
        assert state(page) == earlier
    page.go_forward()
    assert state(page) == states[1]


def test_an_address_that_names_what_the_page_lacks_still_opens(path, visit):
    page = visit(path, "split=x&first=x&level=x&page=99&instance=x")
    assert "no test instance x" in page.inner_text("#results") and "Page 4 of 4" in page.inner_text("#results")


def test_each_split_is_named_and_defines_each_term_once(path, visit):
    page = visit(path)
    for split, run, instances in [("val", "damson", 12), ("test", "birch", 36)]:
        page.select_option("[name=split]", split)
        text = page.inner_text("main")
        assert f"on the {split} split" in text and run in text and count(page) == instances
        assert ("damson" in text) == (split == "val")
        terms = page.locator("dt:visible").all_inner_texts()
        assert len(terms) == len(set(terms)) and {"Accuracy", "Level", "False alarm"} <= set(terms)


def test_every_table_and_chart_links_to_its_files(path, visit):
    links = visit(path).locator(".files a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    files = {str(own.relative_to(path.parent)) for own in path.parent.glob("*/*")}
    assert set(map(unquote, links)) == files - {"tables/metrics.csv"}


def test_a_phone_needs_no_sideways_scroll_and_the_keyboard_reaches_an_instance(path, visit):
    page = visit(path, "section=instances", width=390)
    first_page = listed(page)

    def press(text):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText").startswith(text):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {text}")

    press("Next")
    opened = listed(page)[0]
    assert opened not in first_page and page.evaluate("document.documentElement.scrollWidth") == 390
    press("r/")
    assert f"instance={opened}" in page.url and page.evaluate("document.documentElement.scrollWidth") == 390
    press("Back to the list")
    expect(page.locator(f"#open-{opened}")).to_be_focused()


def test_a_page_that_would_be_too_large_has_a_seeded_sample_and_says_so(project, path, visit, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "MOST_BYTES", path.stat().st_size - 100_000)
    page = visit(project.report(tmp_path))
    first = (tmp_path / "index.html").read_bytes()
    assert len(first) <= layout.MOST_BYTES + 2000 and 0 < count(page) < 36
    assert f"seeded sample of {count(page)} of the 36 test instances" in page.inner_text("#sample")
    assert listed(page) == listed(visit(path))[: count(page)]


def test_a_sample_has_the_instances_of_a_run_on_a_few(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(browser, "MOST_INSTANCES", 5)
    project = project_of(tmp_path, INSTANCES)
    project.evaluate("baseline", limit=3)
    scored = {row["mod_comment_id"] for row in project.workspace.select("predictions")}
    shown = listed(visit(project.report()))
    assert len(shown) == 5 and set(shown[:3]) == scored


def test_a_workspace_without_runs_has_no_controls_for_them(tmp_path, visit):
    page = visit(project_of(tmp_path, INSTANCES[:2]).report())
    assert count(page) == 2 and page.locator("[name=first], [name=split], .finding, .pager").count() == 0


def test_the_whole_funnel_is_open(tmp_path, visit):
    with tarfile.open(ROOT / "tests/storage/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    page = visit(PluRule(tmp_path / "workspace").report(tmp_path / "report"))
    assert page.locator("#funnel tr:visible").count() > 25


def test_the_demos_page_has_the_models_texts_and_names_no_account(finished_demo, visit):
    page = visit(finished_demo.place / "report/index.html")
    assert "synthetic" in page.inner_text(".notice") and count(page) == 4
    page.click(".card a")
    expect(page.locator(".written").first).to_be_visible()
    source = (finished_demo.place / "report/index.html").read_text()
    assert not [row["author"] for row in load_sample().comments if len(row["author"]) > 5 and row["author"] in source]


def test_the_releases_report_needs_no_jvm_and_opens_an_instance_without_text(released, visit):
    result = plurule("report", "--workspace", released.place, env=os.environ | {"JAVA_HOME": "/nowhere"})
    page = visit(result.stdout.strip())
    instances = released.workspace.rows("instances", Instance, split="val")
    assert count(page) == 1382 and len(listed(page)) == 10
    choose(page, rule_cluster=(name := instances[0].rule_cluster))
    assert count(page) == sum(row.rule_cluster == name for row in instances)
    page.click(".card a")
    assert "no text yet" in page.inner_text(".instance") and page.locator(".rules .broken").count() == 1
