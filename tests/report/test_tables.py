"""What the report's tables say, and their files."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import tarfile
import time
from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest

from plurule_spark.api import PluRule
from plurule_spark.dataset import paper_release
from plurule_spark.dataset.anonymous import cluster_aliases
from plurule_spark.release.importing import save_release
from plurule_spark.report import gaps
from plurule_spark.report.aliases import read_aliases
from plurule_spark.report.cells import Score, Table, cell_text
from plurule_spark.report.figures import scores
from plurule_spark.report.findings import scored_runs
from plurule_spark.report.formats import csv_file, markdown
from plurule_spark.report.funnel import funnel_tables, settings_behind
from plurule_spark.report.latex import latex
from plurule_spark.report.ranking import rank
from plurule_spark.report.sections import report_content
from plurule_spark.schema.instance import Instance
from tests.helpers import ROOT

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\input{x} & 5%'
SIZES = {"train": 10, "val": 20, "test": 80}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A build of format 1, whose records hold no meanings of their reasons."""
    place = tmp_path_factory.mktemp("built")
    with tarfile.open(ROOT / "tests/storage/format_1.tar.xz") as archive:
        archive.extractall(place, filter="data")
    return PluRule(place / "workspace")


def imported(place, instances):
    project = PluRule(place)
    with (job := project.job()).writing():
        save_release(job, instances, time.monotonic(), {"release": {}})
    return project


@pytest.fixture(scope="module")
def project(built, tmp_path_factory):
    """Copies of one instance, with runs whose mistakes are known. A rule's name holds an account's."""
    model = next(row for row in built.workspace.rows("instances", Instance) if row.split)
    options = ["Be kind", f"Ask {model.mod_comment.author}", "No rules broken"]
    splits = [split for split, size in SIZES.items() for _ in range(size)]
    instances = []
    for number, split in enumerate(splits):
        row = msgspec.structs.replace(model, mod_comment_id=f"m{number}", split=split, language=None)
        row.violating_options, row.compliant_options = options, options[::-1]
        row.violating_answer = row.compliant_answer = "(a)"
        instances.append(row)
    project = imported(tmp_path_factory.mktemp("tables"), instances)

    def guesser(share_right, seed):
        draw = random.Random(seed)
        return lambda batch: ["(a)" if draw.random() < share_right else draw.choice(["(b)", "(c)"]) for _ in batch]

    project.evaluate(guesser(0.8, 0), name="good", context=["comment", "discussion"])
    project.evaluate(guesser(0.78, 1), name="close", context=["comment", "discussion"])
    project.evaluate(guesser(0.3, 2), name="poor", context="comment")
    project.evaluate(guesser(1, 3), name="lucky", context="discussion", limit=5)
    project.evaluate("baseline", split="val", context="comment")
    return project


@pytest.fixture(scope="module")
def content(project):
    return report_content(project.workspace, project.settings)


def tables_of(content):
    return {block.name: block for block in content.blocks if isinstance(block, Table)}


def csv_rows(table):
    return list(csv.DictReader(io.StringIO(csv_file(table).decode("utf-8-sig"))))


def run_named(content, name):
    return next(scored for scored in content.runs if scored.run.name == name)


def test_each_scored_split_has_its_own_runs_and_files(content):
    assert [(split.name, len(split.runs)) for split in content.splits] == [("test", 4), ("val", 1)]
    names = [block.name for block in content.blocks]
    assert len(names) == len(set(names)) and {"accuracy_test", "accuracy_val", "dataset"} <= set(names)
    assert {"false alarm", "missed violation", "wrong rule"} <= set(tables_of(content)["mistakes_test"].terms)


def test_a_ranking_tells_a_real_gap_from_chance_and_does_not_rank_a_sample(content):
    ranking = content.splits[0].ranking
    first, second, poor, lucky = ranking.standings
    assert [row.rank for row in ranking.standings] == [1, 2, 3, None]
    assert first.accuracy.value > second.accuracy.value and lucky.accuracy.value == 100
    assert second.to_best.difference.value == pytest.approx(second.accuracy.value - first.accuracy.value)
    assert not second.to_best.is_real and poor.to_best.is_real and lucky.to_best.instances == 5
    assert ranking.finding.startswith(f"On test, {first.name} has the highest") and "be chance" in ranking.finding


def test_the_last_ranked_run_has_no_gap_to_a_sample(content):
    assert [row.to_next is None for row in content.splits[0].ranking.standings] == [False, False, True, True]


@pytest.mark.parametrize("seed", range(5))
def test_a_pair_of_runs_has_one_interval_whichever_comes_first(project, content, seed):
    settings = PluRule(project.place, settings={"seed": seed, "eval.resamples": 1000}).settings
    runs = [run_named(content, name) for name in ("close", "good")]
    first, second = rank(runs, settings).standings
    assert first.to_next == second.to_best.mirrored()
    assert {first.to_next.difference, second.to_best.difference} & {
        gap.difference for gap in gaps.all_gaps(runs, settings)
    }


def test_a_lucky_sample_does_not_take_a_ranked_runs_place_in_the_charts(content, monkeypatch):
    monkeypatch.setattr(scores, "MAX_RUNS", 3)
    chart = scores.mistake_charts(content.splits[0].runs, tables_of(content)["confusions_test"])[0]
    assert "poor" in chart.html and "lucky" not in chart.html and "first 3 of the ranking" in chart.caption


def test_every_gap_is_that_of_compare(project, content):
    found = content.splits[0].gaps
    assert len(found) == 6 * len(gaps.COMPARED)  # good and close share two levels; poor and lucky share none
    compared = {pair: project.compare(*pair) for pair in {(gap.first, gap.second) for gap in found}}
    for gap in found:
        comparison = compared[gap.first, gap.second]
        assert gap.difference == comparison.differences[gap.level][gap.metric]
        assert (gap.p_value, gap.instances) == (comparison.p_values[gap.level][gap.metric], comparison.instances)


def test_many_runs_are_compared_once_for_each_pair(project, content, monkeypatch):
    monkeypatch.setattr(gaps, "RUNS_COMPARED_IN_FULL", 3)
    assert len(gaps.all_gaps(content.splits[0].runs, project.settings)) == 5


def test_a_runs_cost_is_its_tokens_at_its_models_price(built):
    scored = next(run for run in scored_runs(built.workspace, built.settings)[0] if "scripted" in run.label)
    stored = json.loads(scored.run.settings)
    for entry, _ in stored["models"]:  # the model that answers, and the one that reads its label
        assert rank([scored], built.settings).standings[0].dollars is None
        entry["price"] = {"input": 2, "output": 10}
        scored.run.row.settings = json.dumps(stored)
    for row in scored.predictions:
        row.prompt_tokens, row.completion_tokens = 1000, 100
    assert rank([scored], built.settings).standings[0].dollars == pytest.approx(0.003 * len(scored.predictions))


def test_mistakes_are_counted_by_kind_and_name_no_account(content):
    tables = tables_of(content)
    counts = Counter((row.side, row.label) for row in run_named(content, "poor").predictions)
    row = next(row for row in csv_rows(tables["mistakes_test"]) if row["Model"].startswith("poor"))
    assert float(row["Missed violations"]) == 100 * counts["violating", "(c)"] / 80
    assert float(row["Wrong rules"]) == 100 * counts["violating", "(b)"] / 80
    assert float(row["False alarms"]) == 100 * (80 - counts["compliant", "(a)"]) / 80
    confused = [row[2:5] for row in tables["confusions_test"].rows if row[0].startswith("poor")]
    assert confused == [["Be kind", "Ask [user]", counts["violating", "(b)"]]]


def test_the_papers_figures_stand_only_beside_the_release_and_its_scores_beside_test(project, content, monkeypatch):
    def with_paper(content):
        return {name for name, table in tables_of(content).items() if "Paper" in markdown(table)}

    assert with_paper(content) == set()
    monkeypatch.setattr(paper_release, "RELEASE_INSTANCES", SIZES)
    scores = ("accuracy", "violating_recall", "compliant_recall", "weighted_accuracy")
    release = report_content(project.workspace, project.settings)
    assert with_paper(release) == {"dataset", *(f"{name}_test" for name in scores)}
    assert "52.6" in markdown(tables_of(release)["weighted_accuracy_test"])


def test_what_has_no_data_is_left_out_and_a_small_group_says_so(content):
    tables = tables_of(content)
    assert not {"by_rule_cluster_test", "by_language_test", "failures_test", "confusions_val", "funnel"} & set(tables)
    assert not {"Languages", "Rule clusters", "Subreddit clusters"} & set(tables["dataset"].header)
    assert tables["accuracy_val"].header == ["Model", "comment"]
    assert cell_text(tables["accuracy_val"].rows[0][1]) == "50.0 [no interval]"
    small = {row["Instances"]: row["Size"] for row in csv_rows(tables["by_month_test"])}
    assert small == {"80": "", "5": "small group"} and "under 30 instances" in tables["by_month_test"].note


def test_the_funnel_follows_one_unit_at_a_time_and_gives_each_loss_in_words(built):
    stages, tables = built.workspace.manifest.stages, funnel_tables(built.workspace)[:-1]
    rows = {table.name: csv_rows(table) for table in tables}
    for name, first, last in [("funnel", "candidates", "pairs"), ("funnel_pairs", "images", "instances")]:
        start, *losses = rows[name]
        assert int(start["Left"]) == stages[first].rows_in
        assert int(start["Left"]) - sum(int(row["Lost"]) for row in losses) == stages[last].kept
    losses = {row.get("Name in plurule status"): row for own in rows.values() for row in own}
    assert losses.keys() >= {reason for record in stages.values() for reason in record.dropped}
    assert losses["thread_too_deep"]["Setting"] == "threads.max_depth = 5"
    assert losses["no_compliant_thread"]["Why"].startswith("No clean, unanswered comment")


def test_the_funnel_does_not_name_the_accounts_in_a_setting():
    record = SimpleNamespace(fingerprint={"candidates.bot_names": ["bot", "some_fern"]})
    workspace = SimpleNamespace(manifest=SimpleNamespace(stages={"mod_replies": record}))
    assert settings_behind(workspace, "bot", "A bot (candidates.bot_names).") == "candidates.bot_names = a list of 2"


def test_aliases_from_columns_are_those_from_whole_instances(built, tmp_path):
    instances = [row for row in built.workspace.rows("instances", Instance) if row.split]
    for number, row in enumerate(instances):
        record = [row.submission, row.mod_comment, row.violating_thread[0], row.compliant_thread[-1]][number % 4]
        row.rule_cluster = f"Fans of {record.author.replace('_', ' ').title()}"
    instances[0].subreddit, instances[1].subreddit_cluster = "u_Quilt_Maker", "Quilt makers"
    aliases, profiles = read_aliases(imported(tmp_path, instances).workspace)
    assert aliases == cluster_aliases(instances) and len(aliases) > 4
    assert profiles == {"u_Quilt_Maker": f"u_profile_{instances[0].mod_comment_id}"}


def test_numbers_are_numbers_and_text_stays_text():
    rows = [["=1+1", -2, Score(-1.5, -3, 0.25, change=-4, is_signed=True)], [MARKUP + "|\n", 1000, Score(50, 50, 50)]]
    table = Table("t", "T", ["name", "n", "score"], rows)
    first, second = csv_rows(table)
    assert list(first) == ["name", "n", "score", "score low", "score high", "score change"]
    assert list(first.values()) == ["'=1+1", "-2", "-1.5", "-3.0", "0.25", "-4.0"]
    assert list(second.values())[1:] == ["1000", "50.0", "", "", ""]
    assert r"\$\textbackslash{}input\{x\} \& 5\%\textbar{} & 1,000 &" in latex(table)
    assert r"\</script\>\<img" in markdown(table) and r"5%\| | 1,000 |" in markdown(table)


def large_table():
    scores = [Score(-100, -100, -99.9, change=-100, is_signed=True, is_best=True)] * 12
    rows = [[f"{MARKUP} {'W' * (number % 90)}", *scores] for number in range(300)]
    return Table("large", "Large", ["Model", *(f"Score{number}" for number in range(12))], rows)


def test_a_large_table_is_set_in_parts_and_says_what_is_cut():
    source = latex(large_table())
    assert all(f"Score{number}" in source for number in range(12)) and "of 300 rows are set" in source
    for part in source.split(r"\begin{table*}")[1:]:
        assert 0.5 < sum(map(float, re.findall(r"([\d.]+)\\linewidth", part))) <= 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_every_table_fits_a_two_column_paper(built, content, tmp_path):
    tables = [*tables_of(content).values(), *funnel_tables(built.workspace), large_table()]
    lines = [
        r"\documentclass[11pt,twocolumn,a4paper]{article}\usepackage[margin=2.5cm,columnsep=0.6cm]{geometry}",
        r"\usepackage{array,booktabs}\begin{document}",
        *(latex(table) + r"Text.\clearpage" for table in tables),
        r"\end{document}",
    ]
    (tmp_path / "paper.tex").write_text("\n".join(lines))
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert not re.findall(rb"(?m)^(?:!|Overfull|.*too large).*", result.stdout) and result.returncode == 0
