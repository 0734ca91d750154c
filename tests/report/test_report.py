"""The report's files, and its page in a real browser."""

import csv
import io
import itertools
import json
import os
import re
import shutil

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.errors import UserError
from plurule_spark.report import figures
from plurule_spark.report.findings import scored_runs
from plurule_spark.report.formats import Table, latex, markdown
from plurule_spark.report.page import sections
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.runs import Prediction
from plurule_spark.storage.flat_files import csv_bytes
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


def test_no_two_labels_of_a_figure_overlap(finished_demo, released, mapped):
    for project in (finished_demo, released, mapped):
        with figures.styled():
            runs = scored_runs(project.workspace, project.settings)[0]
            content = sections(project.workspace, project.settings, runs, {})
            for chart in (block for blocks in content.values() for block in blocks if isinstance(block, figures.Chart)):
                canvas, drawn = FigureCanvasAgg(chart.figure), []
                canvas.draw()
                chart.figure.set_layout_engine("none")
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr(Text, "draw", lambda text, _, drawn=drawn: drawn.append(text))
                    canvas.draw()
                boxes = [
                    (text.get_text(), text.get_window_extent())
                    for text in drawn
                    if text.get_text() and text.get_visible()
                ]
                assert boxes and not [
                    (a[0], b[0]) for a, b in itertools.combinations(boxes, 2) if a[1].overlaps(b[1])
                ], chart.name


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


def test_a_cluster_named_after_an_account_is_renamed_everywhere(demo_copy):
    project = PluRule(demo_copy)
    job, instances = project.job(), [row for row in project.workspace.rows("instances", Instance) if row.split]
    for number, row in enumerate(sorted(instances, key=lambda row: row.split or "")):
        row.subreddit, row.subreddit_cluster = "U_Quilt_Maker", ["Quilt Maker", "quiltmaker"][number % 2]
        row.rule_cluster = row.submission.title = "Quilt-Maker's art"
    with job.writing():
        job.write_arrow("instances", to_table(instances, Instance))
    project.report()
    for path in [demo_copy / "report/index.html", *(demo_copy / "report/tables").iterdir()]:
        assert not re.search("quilt.?maker", path.read_text(), re.I), path
    assert "[user] 2" in (demo_copy / "report/tables/by_subreddit_cluster.csv").read_text()


def test_a_report_replaces_only_its_own_files(finished_demo, tmp_path):
    finished_demo.report(tmp_path)
    # As format 1 left it: names without hashes, and the page not among them.
    (tmp_path / "tables/stale.md").write_text("**An earlier table**")
    names = [str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")]
    (tmp_path / ".plurule-report.json").write_text(json.dumps(names))
    (tmp_path / "tables/mine.csv").write_text("mine")
    page = (tmp_path / "index.html").read_bytes()
    (tmp_path / "index.html").write_text("<title>My site</title>")
    with pytest.raises(UserError, match=r"index\.html was not written by plurule report"):
        finished_demo.report(tmp_path)
    assert (tmp_path / "tables/stale.md").exists()
    (tmp_path / "index.html").write_bytes(page)
    os.utime(tmp_path / ".plurule-report.json")
    finished_demo.report(tmp_path)
    assert (tmp_path / "tables/mine.csv").exists() and not (tmp_path / "tables/stale.md").exists()


def test_text_stays_text_in_the_tables():
    table = Table("t", "T", ["name", "n"], [["=1+1", -2], [MARKUP + "|\n", 1000]])
    assert next(csv.reader(io.StringIO(csv_bytes(table.rows).decode("utf-8-sig")))) == ["'=1+1", "-2"]
    assert r"\$\textbackslash{}input\{x\} \& 5\%\textbar{} & 1,000 \\" in latex(table)
    assert r"\</script\>\<img" in markdown(table) and r"5%\| | 1,000 |" in markdown(table)
