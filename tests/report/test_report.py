"""The report's files."""

import json
import os
import re

import pytest

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\input{x} & 5%'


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
