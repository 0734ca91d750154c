import csv
import io
import random
import tarfile
import time

import pandas as pd
import pytest
from msgspec.structs import replace

from plurule_spark.api import PluRule
from plurule_spark.cli import main
from plurule_spark.dataset.corrections import corrections_fingerprint, read_corrections, resolve_rule
from plurule_spark.errors import UserError
from plurule_spark.report import review, templates
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.build import Correction, Match, Verdict
from plurule_spark.schema.digest import template_id
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.tables import ROW_TYPES
from plurule_spark.storage.flat_files import encode_rows, read_rows
from tests import rows
from tests.helpers import ROOT

RULES = ("Be kind", "No advertising", "Stay on topic")
KIND, ADVERT, CHAT, JOKE = "Removed: be kind.\nThanks; “the mods”", "=No ads, u/fern", "Nice tomatoes", "Kind of you"


def match(name, text, rule_index=1, **fields):
    evidence = None if fields.get("drop_reason") in ("below_threshold", "ambiguous") else "quote"
    return replace(Match(name, "garden", "p1", f"c{name}", 1000, text, rule_index, 0.8, evidence, 3, 0.25), **fields)


def instance(name, **fields):
    sides = {"thread_ids": ["c1"], "options": ["Be kind"], "answer": "(a)"}
    return Instance(
        mod_comment_id=name,
        subreddit="garden",
        subreddit_title="",
        subreddit_description="",
        language="en",
        rules=rows.subreddit(rules=RULES).rules,
        rule="Be kind",
        rule_index=1,
        rule_score=0.8,
        submission_id="p1",
        common_ancestors=0,
        **{f"{side}_{key}": value for side in ("violating", "compliant") for key, value in sides.items()},
        **fields,
    )


MATCHES = [
    match("k1", KIND, drop_reason="later_reply"),
    match("k2", KIND),
    match("k3", KIND),
    match("k4", KIND, 2),
    match("j1", JOKE, evidence="meaning"),
    match("j2", JOKE, evidence="meaning"),
    match("j3", JOKE, evidence="meaning"),
    match("a1", ADVERT, 2, drop_reason="ambiguous"),
    match("a2", ADVERT, 2, drop_reason="ambiguous"),
    match("c1", CHAT, score=0.1, drop_reason="below_threshold"),
]


def build(project, matches=MATCHES, corrections=None, rules=RULES, **later):
    """Write the tables as a build does that was given this sheet."""
    tables = {
        "mod_replies": [rows.reply(one.mod_comment_id, "c1", body=one.text) for one in matches],
        "subreddits": [rows.subreddit(name, rules) for name in ("garden", "196")],
        "matches": matches,
    }
    job, made_from = project.job(), {}
    with job.writing():
        job.workspace.manifest.settings["match.corrections"] = corrections and str(corrections)
        for table, content in (tables | later).items():
            job.write_arrow(table, to_table(content, ROW_TYPES[table]))
            if table == "matches":
                made_from |= corrections_fingerprint(corrections and str(corrections))
            record = job.finish(table, time.monotonic(), {"min_score": 0.6}, made_from)
            made_from = {f"table {table}": record.token}


@pytest.fixture
def project(tmp_path):
    project = PluRule(tmp_path / "workspace")
    verdicts = [Verdict("k2"), Verdict("k3"), Verdict("j2", drop_reason="not_a_violation")]
    build(project, verdicts=verdicts, instances=[instance("k2", drop_reason="post_only_rule"), instance("k3")])
    return project


@pytest.fixture
def sheet(project, tmp_path):
    project.review(tmp_path / "sheet.csv")
    return tmp_path / "sheet.csv"


def cells(path):
    return [row.cells for row in read_rows(str(path), ["rule"])]


def edit(path, changes):
    edited = [row | changes.get(row["template_id"], {}) for row in cells(path)]
    path.write_bytes(encode_rows(str(path), edited))


def correct(path, rules):
    edit(path, {template_id(text): {"rule": rule} for text, rule in rules.items()})


def decided(path):
    return {one.template_id: one.rule for one in read_corrections(str(path))}


def test_the_sheet_has_each_template_once_and_the_most_frequent_first(project, tmp_path, capsys):
    assert main(["review", "--workspace", str(project.place), "--out", str(tmp_path / "sheet.csv")]) == 0
    assert "Wrote 4 row(s)" in capsys.readouterr().out
    columns = ("replies", "instances", "rule", "nearest_rule", "evidence", "outcome", "example")
    found = cells(tmp_path / "sheet.csv")
    assert [tuple(row[column] for column in columns) for row in found] == [
        ("4", "1", "Be kind", "Be kind", "quote", "matched", "t1_k3"),
        ("3", "0", "", "Be kind", "meaning", "not_a_violation", "t1_j2"),
        ("2", "0", "", "No advertising", "", "ambiguous", "t1_a1"),
        ("1", "0", "", "Be kind", "", "below_threshold", "t1_c1"),
    ]
    assert [found[0][name] for name in ("reply", "runner_up", "runner_up_score")] == [KIND, "Stay on topic", "0.25"]
    assert "'=No ads, [user]" in (tmp_path / "sheet.csv").read_text()
    assert read_corrections(str(tmp_path / "sheet.csv")) == []


def test_outdated_tables_are_not_used(project, tmp_path):
    build(project)
    frame = project.review(tmp_path / "sheet.csv").to_pandas()
    assert frame["instances"].isna().all()
    assert list(frame["outcome"][:2]) == ["matched", "matched"]
    job = project.job()
    with job.writing():
        job.finish("subreddits", time.monotonic(), {})
    with pytest.raises(UserError, match="out of date"):
        project.review(tmp_path / "sheet.csv")


def test_a_large_community_leaves_out_rare_far_replies_and_the_sheet_has_a_limit(project, tmp_path, monkeypatch):
    far = {"score": 0.2, "drop_reason": "below_threshold"}
    matches = [match(f"f{number}", f"chat {number}", **far) for number in range(templates.SMALL_COMMUNITY)]
    matches += [match(f"r{number}", "repeated", **far) for number in range(3)]
    matches += [match("n", "near", score=0.55, drop_reason="below_threshold"), match("m", "matched")]
    matches += [match("s", "small", subreddit="196", **far)]
    build(project, matches)
    sheet = tmp_path / "sheet.csv"
    result = project.review(sheet)
    assert [row.reply for row in result.rows] == ["repeated", "matched", "near", "small"]
    assert "Left out: 1,000 distinct replies" in str(result)

    correct(sheet, {"small": "Be kind"})
    assert read_corrections(str(sheet)) == [Correction("196", template_id("small"), "Be kind")]
    build(project, matches, sheet)
    monkeypatch.setattr(review, "MAX_ROWS", 3)
    result = project.review(sheet)
    assert [row.reply for row in result.rows] == ["repeated", "matched", "small"]
    assert "Left out: the 1 least frequent" in str(result)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.tsv", "sheet.jsonl", "sheet.parquet"])
def test_corrections_survive_another_review_and_other_data(project, tmp_path, name):
    sheet = tmp_path / name
    project.review(sheet)
    correct(sheet, {KIND: "", ADVERT: "no  Advertising", CHAT: "None"})
    corrections = read_corrections(str(sheet))
    assert decided(sheet) == {template_id(KIND): None, template_id(ADVERT): "no Advertising", template_id(CHAT): None}

    build(project, [match("k1", KIND, evidence="correction", drop_reason="rejected"), match("n1", "New")], sheet)
    outcomes = [row.outcome for row in project.review(sheet).rows]
    assert outcomes == ["matched", "rejected", "not_in_data", "not_in_data"]
    assert read_corrections(str(sheet)) == corrections
    sheet.unlink()
    project.review(tmp_path / "other.csv")
    assert read_corrections(str(tmp_path / "other.csv")) == corrections


def test_a_row_is_confirmed_and_taken_back(project, sheet):
    edit(sheet, {template_id(KIND): {"confirmed": "Yes"}, template_id(CHAT): {"confirmed": "no"}})
    assert decided(sheet) == {template_id(KIND): "Be kind"}
    build(project, corrections=sheet)
    project.review(sheet)
    edit(sheet, {template_id(KIND): {"confirmed": ""}})
    assert decided(sheet) == {}
    with pytest.raises(UserError, match="edits that the build has not taken in"):
        project.review(sheet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "Stay on topic"}, "edits that the build has not taken in"),
        ({"my notes": "ask Moss"}, "column of your own, 'my notes'"),
        ({"confirmed": "maybe"}, "no readable review sheet.*row 2: confirmed is 'maybe'"),
    ],
)
def test_edits_are_never_overwritten(project, sheet, change, message):
    edit(sheet, {template_id(KIND): change})
    before = sheet.read_bytes()
    with pytest.raises(UserError, match=message):
        project.review(sheet)
    assert sheet.read_bytes() == before


def test_carried_corrections_are_not_overwritten_after_a_build_without_them(project, sheet):
    correct(sheet, {KIND: "none"})
    build(project, corrections=sheet)
    project.review(sheet)
    build(project)
    with pytest.raises(UserError, match="edits that the build has not taken in"):
        project.review(sheet)


def test_awkward_rule_names_come_back_from_a_program_that_reads_values(project, tmp_path):
    names = ["=SUM(A1)", "+1 posts", "- no spam", "@everyone", "1.10", "007", "1/2", "March 3", "1e5", "-5", "TRUE"]
    names += ["None", "N/A", '"Low effort"', "'=quoted", "#1"]
    build(project, [match(f"m{index}", f"text {index}", index) for index in range(1, len(names) + 1)], rules=names)
    sheet = tmp_path / "sheet.csv"
    project.review(sheet)
    frame = pd.read_csv(sheet)
    assert pd.to_numeric(frame["rule"], errors="coerce").isna().all()
    assert pd.to_datetime(frame["rule"], errors="coerce", format="%B %d").isna().all()
    assert not frame["rule"].str.match(r"[=+@-]").any()
    frame.assign(confirmed=True).to_csv(sheet)
    rules = rows.subreddit(rules=names).rules
    assert {one.template_id: resolve_rule(one, rules, "sheet") for one in read_corrections(str(sheet))} == {
        template_id(f"text {index}"): index for index in range(1, len(names) + 1)
    }


@pytest.mark.parametrize("seed", range(6))
def test_a_sheet_as_spreadsheets_save_it_gives_the_same_corrections(sheet, seed):
    correct(sheet, {KIND: "Stay on topic", ADVERT: "No advertising"})
    expected, draw = read_corrections(str(sheet)), random.Random(seed)
    saved = [row | {"reply": "#NAME?", "score": "0,8", "Notes": "a;b"} for row in cells(sheet)[:3]]
    saved.append(saved[0])
    titles = draw.sample(list(saved[0]), len(saved[0]))
    writer = csv.DictWriter(text := io.StringIO(), titles, delimiter=draw.choice(",;\t"))
    writer.writeheader()
    writer.writerows(draw.sample(saved, len(saved)))
    sheet.write_bytes(text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig"])))
    assert read_corrections(str(sheet)) == expected
    assert len(expected) == 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["r/garden,Be kind,,,ID", "Garden,none,,,ID"], "row 3 and row 2 give the same reply in r/garden two rules"),
        (["r/garden,Be kind,,,t12"], "row 2 has a rule, but not the subreddit and template_id"),
        (["r/garden,Be kind"], "row 2 has a rule, but not the subreddit and template_id"),
    ],
)
def test_unclear_rows_are_refused(tmp_path, lines, message):
    text = "\n".join(["subreddit,rule,confirmed,found_rule,template_id", *lines])
    (tmp_path / "sheet.csv").write_text(text.replace("ID", template_id(KIND)))
    with pytest.raises(UserError, match=message):
        read_corrections(str(tmp_path / "sheet.csv"))


def test_a_rule_is_found_by_its_name():
    rules = rows.subreddit(rules=["Don't be rude", "No spam", "NO SPAM", "Rule 4: Stay on topic"]).rules

    def resolve(name):
        return resolve_rule(Correction("garden", "t1", name), rules, "sheet.csv")

    names = [" don\u2019t  BE rude", "NO SPAM", "rule 4: stay on topic", None]
    assert list(map(resolve, names)) == [1, 3, 4, None]
    with pytest.raises(UserError, match=r"sheet.csv.*r/garden has several rules named 'no spam'"):
        resolve("no spam")
    with pytest.raises(UserError, match=r"sheet.csv.*r/garden has no rule named 'On topic'. The nearest: 'Stay on t"):
        resolve("On topic")


def test_show_gives_the_evidence_and_the_runner_up(project):
    runner_up = "Runner-up, with score 0.2500:\n    Stay on topic"
    assert f"Evidence: quote. The reply quotes the rule.\nScore: 0.8000\n{runner_up}" in str(project.show("t1_k3"))
    assert f"No advertising\nScore: 0.8000 (threshold 0.6000)\n{runner_up}" in str(project.show("a1"))


def test_a_format_1_workspace_is_reviewed_and_shown(tmp_path):
    with tarfile.open(ROOT / "tests/storage/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = PluRule(tmp_path / "workspace")
    found = project.review(tmp_path / "sheet.csv").rows
    stages = project.workspace.manifest.stages
    assert sum(row.replies for row in found) == stages["matches"].rows_in
    assert sum(row.instances for row in found) == stages["instances"].kept
    assert {(row.evidence, row.runner_up) for row in found} == {("", "")}
    assert "(threshold 0.5500)" in str(project.show(next(row.example for row in found if row.instances)))
