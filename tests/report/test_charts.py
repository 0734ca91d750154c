"""The charts: their numbers, what they leave out, and how a real browser shows them."""

import itertools
import json
import random
import re
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import pytest

from plurule_spark import config
from plurule_spark.dataset.groups import Grouping
from plurule_spark.evaluate.scoring import score
from plurule_spark.report.cells import Table
from plurule_spark.report.figures import breakdown_charts, dataset_charts, matching_charts, mistake_charts
from plurule_spark.report.figures.mistakes import kind_charts
from plurule_spark.report.figures.months import month_charts
from plurule_spark.report.figures.panels import score_ticks
from plurule_spark.report.figures.tradeoff import curve
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.build import Membership
from plurule_spark.schema.instance import EVIDENCE, OTHER
from plurule_spark.schema.runs import Metric, Prediction

MARKUP = '</svg><img src=x onerror="document.title=1"> $\\x{ & 5%'
RIGHT, WRONG, NO_RULE = "(a)", "(b)", "(c)"
JANUARY_2020, MONTH = 1579046400, 2629746  # the middle of the month, and a month's mean length in seconds


def instance(number, month=0, cluster=OTHER, **fields):
    known = {"split": "test", "subreddit": f"s{number}", "rule": "r", "language": None} | fields
    utc = JANUARY_2020 + month * MONTH
    return Grouping(f"m{number:05}", **known, subreddit_cluster=cluster, rule_cluster=cluster, violation_utc=utc)


def prediction(row, side, answer):
    """`answer` is a label, None, or the probabilities of the three options."""
    right = RIGHT if side == "violating" else NO_RULE
    chances = answer if isinstance(answer, list) else None
    chosen = (RIGHT, WRONG, NO_RULE)[chances.index(max(chances))] if chances else answer
    known = ("r1", row.mod_comment_id, side, "comment", right, chosen, chosen == right)
    return Prediction(*known, probabilities=chances, no_rule_label=NO_RULE)


def scored_run(dataset, answers, label="a run"):
    """A run that gives each test instance the next pair of answers."""
    asked = [row for row in dataset if row.split == "test"]
    rows = [
        prediction(row, side, answer)
        for row, pair in zip(asked, itertools.cycle(answers))
        for side, answer in zip(("violating", "compliant"), pair, strict=True)
    ]
    used = json.dumps({"seed": 0, "eval": {"resamples": 1000}})
    run = SimpleNamespace(run_id="r1", settings=used, split="test", contexts=["comment"], trained_on=0)
    run.instances, run.split_instances, run.is_complete, run.row = len(asked), len(asked), True, run
    return ScoredRun(run, label, rows, score(run, rows, dataset, config.load()))


def confusions(rows):
    return Table("confusions", "", ["Model", "Level", "Rule cited", "Rule answered", "Times", "Subreddits"], list(rows))


def tooltips(chart):
    return [title.text for title in fromstring(f"<div>{chart.html}</div>").iter("title")]


@pytest.fixture(scope="module")
def every_chart():
    """One chart of each kind, from awkward names, 45 clusters, 200 months and 20,000 points."""
    draw = random.Random(0)
    names = [MARKUP, "W" * 60, "規則" * 30, "a\x00b\x1b\nc", OTHER, *(f"Cluster {number}" for number in range(40))]
    dataset = [
        instance(
            number,
            month=number % 200,
            cluster=names[int(len(names) * draw.random() ** 2)],
            split="train" if number < 100 else "test",
            subreddit=f"s{number % 300}",
            language=draw.choice(["en", "en", "de", "fr"]),
            evidence=draw.choice(EVIDENCE),
        )
        for number in range(1000)
    ]

    def chances(*weights):
        drawn = [weight * draw.random() for weight in weights]
        return [value / sum(drawn) for value in drawn]

    answers = [(chances(2, 1, 2), chances(1, 1, 3)) for _ in dataset] + [(None, None)]
    run = scored_run(dataset, answers[::-1], f"Qwen3-VL-30B-A3B-Thinking {MARKUP}, test, 900 of 2,834 instances")
    points = []
    for kind, number in itertools.product(("subreddit", "rule"), range(10_000)):
        cluster = number % len(names)
        x, y = draw.gauss(cluster % 7, 0.3), draw.gauss(cluster // 7, 0.3)
        points.append(Membership(kind, "s", None, "", cluster=names[cluster], x=x, y=y))
    histogram = [0] * 100 + [1_000_000 // (1 + abs(number - 30)) for number in range(100)]
    notes = {"histogram": histogram, "min_score": 0.8, "ambiguous_score": 0.78, "sampled_replies": 100_000}
    confused = confusions([run.label, "comment", name, "Be civil", 9, 1] for name in names)
    scores = [*mistake_charts([run], confused), *breakdown_charts([run], dataset)]
    return [*scores, *dataset_charts(dataset, points), *matching_charts(notes)]


def test_every_chart_has_its_files_and_a_bounded_size(every_chart):
    assert [chart.name for chart in every_chart] == [
        *("mistakes_by_run", "confusions_by_run", "recall_tradeoff"),
        *("seen_and_unseen", "accuracy_by_month", "accuracy_by_evidence", "languages"),
        *("accuracy_by_cluster_r1", "recall_by_cluster_r1", "universality_r1", "maps", "score_distribution"),
    ]
    for chart in every_chart:
        assert chart.files[f"figures/{chart.name}.pdf"].startswith(b"%PDF")
        assert chart.files[f"figures/{chart.name}.png"].startswith(b"\x89PNG")
        assert 0 < len(tooltips(chart)) < 600 and len(chart.html) < 600_000, chart.name


@pytest.mark.parametrize("width", [390, 1200])
def test_a_browser_shows_legible_labels_and_each_marks_value(every_chart, visit, tmp_path, width):
    body = "".join(f'<figure id="{chart.name}" style="margin:12px">{chart.html}</figure>' for chart in every_chart)
    (tmp_path / "charts.html").write_text(f'<!doctype html><meta charset="utf-8"><title>Charts</title>{body}', "utf-8")
    page = visit(tmp_path / "charts.html", width=width)
    assert page.title() == "Charts" and page.evaluate("document.documentElement.scrollWidth") <= width
    faults = page.evaluate("""() => [...document.querySelectorAll("svg")].flatMap(svg => {
        const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
        const boxes = texts.map(text => text.getBoundingClientRect());
        const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
        return texts.filter((text, index) => {
            const box = boxes[index], pixels = parseFloat(getComputedStyle(text).fontSize) * svg.getScreenCTM().a;
            return pixels < 10.5 || box.left < frame.left || box.right > frame.right || box.top < frame.top
                || box.bottom > frame.bottom || boxes.slice(index + 1).some(other => overlap(box, other));
        }).map(text => `${svg.closest("figure").id}: ${text.textContent}`);
    })""")
    assert faults == []
    # The pointer goes to a mark that matplotlib drew, and not to the area that holds its tooltip.
    mark = page.locator("#accuracy_by_cluster_r1 svg use[style*='stroke: #0072b2']").last
    mark.hover(force=True)
    shown = page.locator("rect:hover > title").text_content()
    name, value = re.fullmatch(r"(.+): ([\d.]+) \[.+\], \d+ instances.*", shown).groups()
    label = page.locator("#accuracy_by_cluster_r1 svg").last.get_by_text(name, exact=True).bounding_box()
    assert label["y"] < mark.bounding_box()["y"] + 3 < label["y"] + label["height"]
    page.locator("#accuracy_by_cluster_r1 summary").press("Enter")
    table = page.inner_text("#accuracy_by_cluster_r1 table")
    assert f"{name}\t{value} [" in table and MARKUP in table


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [
        (50, 50, [40, 50, 60]),
        (56.3, 58.9, [50, 55, 60]),
        (21, 69, [20, 30, 40, 50, 60, 70]),
        (3, 99, [0, 25, 50, 75, 100]),
    ],
)
def test_an_axis_spans_the_intervals_and_the_baseline(low, high, ticks):
    assert list(score_ticks([{"a": Metric("r1", "comment", "language", "a", "accuracy", low, low, high, 9)}])) == ticks


def test_each_mistake_is_counted_once_against_its_own_side():
    answers = [(RIGHT, NO_RULE), (WRONG, WRONG), (NO_RULE, RIGHT), (NO_RULE, WRONG), (None, NO_RULE)]
    (chart,) = kind_charts([scored_run([instance(number) for number in range(5)], answers)])
    assert [tip.removeprefix("a run, comment level (small group): ") for tip in tooltips(chart)] == [
        "40.0%, 2 of 5 instances",
        "20.0%, 1 of 5 instances",
        "60.0%, 3 of 5 instances",
        "20.0%, 1 of 5 instances",
    ]


def test_the_trade_counts_a_wrong_rule_as_noticed_only_and_no_answer_as_wrong():
    dataset = [instance(number) for number in range(4)]
    answers = [
        ([0.75, 0.0, 0.25], [0.25, 0.0, 0.75]),
        ([0.25, 0.5, 0.25], [0.5, 0.25, 0.25]),
        ([0.25, 0.0, 0.75], None),
        (None, [0.0, 0.0, 1.0]),
    ]
    points = curve(scored_run(dataset, answers).predictions)
    assert points == [(0, 0, 75, 50), (0.25, 25, 75, 50), (0.75, 50, 50, 25), (float("inf"), 75, 0, 0)]
    assert curve(scored_run(dataset, [*answers[:3], (RIGHT, NO_RULE)]).predictions) == []


@pytest.mark.parametrize(
    ("months", "first", "last", "marks"),
    [
        (2, "2020-01: 100.0 [no interval], 1 instance", "2020-02: 0.0 [no interval], 1 instance", 2),
        (60, "2020 Q1: 100.0 [no interval], 3 instances", "2024 Q4: 0.0 [no interval], 3 instances", 20),
        (200, "2020: 100.0 [no interval], 12 instances", "2036: 0.0 [no interval], 8 instances", 17),
    ],
)
def test_a_drop_in_time_shows_by_month_quarter_or_year(months, first, last, marks):
    dataset = [instance(number, month=number) for number in range(months)]
    answers = [(RIGHT, NO_RULE) if number < months / 2 else (WRONG, WRONG) for number in range(months)]
    (chart,) = month_charts([scored_run(dataset, answers)], dataset)
    tips = tooltips(chart)
    assert (tips[0], tips[-1], len(tips)) == (f"{first} (small group)", f"{last} (small group)", marks)


def test_what_has_no_data_is_left_out_and_only_the_best_runs_are_drawn():
    dataset = [instance(number) for number in range(10)]
    assert list(dataset_charts(dataset, [Membership("rule", "s", "r", "")])) == []
    assert list(matching_charts({})) == list(matching_charts({"histogram": [0, 0]})) == []
    runs = [scored_run(dataset, [(RIGHT, NO_RULE)] * right + [(WRONG, WRONG)] * 10, str(right)) for right in range(10)]
    assert breakdown_charts(runs, dataset) == []
    (chart,) = mistake_charts(runs, confusions([]))
    assert chart.name == "mistakes_by_run" and "Of the 10 runs" in chart.caption
    assert [tip[0] for tip in tooltips(chart)[:8]] == list("98765432")
