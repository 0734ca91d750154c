"""The report's page, in a real browser."""

import itertools
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.report.findings import scored_runs
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.runs import Prediction
from tests.helpers import plurule

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\input{x} & 5%'


@pytest.fixture
def visit():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        yield lambda path: (page.goto(f"file://{path}"), page)[1]
        assert problems == []


def count(page):
    return int(page.inner_text("#count").split()[0])


def test_the_demos_page_filters_by_right_and_wrong_and_names_no_account(finished_demo, visit):
    page = visit(finished_demo.place / "report/index.html")
    assert "synthetic" in page.inner_text(".notice") and count(page) == 4
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0) && document.images.length") >= 5
    runs = scored_runs(finished_demo.workspace, finished_demo.settings)[0]
    for scored, level in itertools.product(runs, ("comment", "images")):
        rows = finished_demo.workspace.rows("predictions", Prediction, run_id=scored.run.run_id, context=level)
        page.select_option("[name=run]", label=scored.label)
        page.select_option("[name=level]", level)
        for choice, sides in {"wrong": ("violating", "compliant"), "compliant": ("compliant",)}.items():
            page.select_option("[name=result]", choice)
            assert count(page) == len({row.mod_comment_id for row in rows if not row.is_correct and row.side in sides})
    source = (finished_demo.place / "report/index.html").read_text()
    assert not [row["author"] for row in load_sample().comments if len(row["author"]) > 5 and row["author"] in source]


def test_the_releases_report_needs_no_jvm_and_filters_by_cluster(released, visit):
    result = plurule("report", "--workspace", released.place, env=os.environ | {"JAVA_HOME": "/nowhere"})
    page = visit(result.stdout.strip())
    assert "baseline-val, val\t50.0 [50.0, 50.0]" in page.inner_text("#accuracy")
    assert "Paper: GPT-5.2, high effort (published)" in page.inner_text("#accuracy")
    assert "52.6" in (released.place / "report/tables/weighted_accuracy.md").read_text()
    instances = released.workspace.rows("instances", Instance, split="val")
    assert count(page) == 1382 and page.locator("article").count() == 10
    page.click("#next")
    assert "showing 11 to 20" in page.inner_text("#count")
    page.select_option("[name=rule_cluster]", name := instances[0].rule_cluster)
    assert count(page) == sum(row.rule_cluster == name for row in instances)
    page.select_option("[name=result]", "right")
    assert count(page) == 0


def test_text_stays_text_in_the_page(demo_copy, visit):
    project = PluRule(demo_copy)
    job, instances = project.job(), [row for row in project.workspace.rows("instances", Instance) if row.split]
    for row in instances:
        row.rule_cluster = MARKUP
        row.violating_thread[-1].body = f"{MARKUP} ask u/some_one or {row.mod_comment.author}"
    with job.writing():
        job.write_arrow("instances", to_table(instances, Instance))
    page = visit(project.report())
    assert page.inner_text("blockquote.target") == f"{MARKUP} ask [user] or [user]"
    assert page.title() == "PluRule report" and MARKUP in page.inner_text("#by_rule_cluster")
