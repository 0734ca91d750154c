"""That no question shows a removal, and `audit`'s scores for length and depth."""

import random

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from plurule_spark import config
from plurule_spark.dataset.giveaways import measure_cues
from plurule_spark.dataset.prompts import paper_template, prompt
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.evaluate.methods.judge import case_of
from plurule_spark.evaluate.methods.prompted.examples import ExamplePool
from plurule_spark.evaluate.methods.prompted.wording import probe_instances
from plurule_spark.release.data_files import prompt_lines
from plurule_spark.release.importing import best_by_id
from plurule_spark.release.reading import record_of
from plurule_spark.schema.instance import EVIDENCE, NO_RULE, SIDES, Instance
from plurule_spark.sources.dumps.records import CommentLine
from tests.helpers import comment, reply
from tests.rows import submission

REMOVED = {"was_deleted_later": True, "removal_type": "removed", "retrieved_2nd_on": 1_800_000_000}


def instance_of(lines, number, **fields):
    """An instance from these dump lines: a thread that ends in `v`, the comment `c`, and the reply `m`."""
    comments = best_by_id(record_of(line, CommentLine) for line in lines)
    options = ["Name", NO_RULE]
    row = replace(
        probe_instances()[0],
        mod_comment_id=f"m{number}",
        submission_id=f"p{number}",
        violating_thread_ids=[name for name in comments if name[0] in "av"],
        compliant_thread_ids=["c"],
        violating_options=options,
        compliant_options=options,
        **fields,
    )
    row.fill(comments, {row.submission_id: submission(row.submission_id)})
    return row


def ordinary_and_removed(chance, number):
    """One instance twice: as if its comment had stayed, and with every trace that a removal leaves in the dumps."""
    lines = [
        comment(
            name,
            author=chance.choice(["fern", "moss", "ivy"]),
            author_flair_text=chance.choice([None, "", "Grower"]),
            body=chance.choice(["Hello", "Why was it [removed]?", " ask u/ivy "]) + name,
        )
        for name in [*(f"a{depth}" for depth in range(chance.randrange(3))), "c", "v"]
    ]
    *others, target = lines
    marks = {"_meta": REMOVED, "score": -chance.randrange(99), "collapsed": True, "locked": True, "banned_by": "warden"}
    blanked = {"author": "[deleted]", "body": "[removed]", "author_flair_text": None}
    copies = chance.choice([[marks], [marks, blanked], [blanked, marks], [{}, blanked | marks], [blanked | marks, {}]])
    notice = reply(f"m{number}", "v", author="Garden-ModTeam", body="Your comment was removed: Name")
    removed = [*others, *(target | copy for copy in copies), notice]
    return instance_of(lines, number), instance_of(removed, number, evidence=chance.choice(EVIDENCE))


def all_that_is_shown(instances, settings):
    questions = [question_of(row, side, level) for row in instances for side in SIDES for level in CONTEXTS]
    pool = ExamplePool(instances, shots=2)
    return [
        questions,  # all that a function or a template gets
        [prompt(question) for question in questions],
        [case_of(question) for question in questions],
        [pool.examples_for(question, paper_template()) for question in questions],
        [list(prompt_lines(instances, settings, context)) for context in CONTEXTS],
    ]


def test_a_removed_comment_is_shown_exactly_as_one_that_stayed():
    chance, settings = random.Random(0), config.load()
    ordinary, removed = zip(*(ordinary_and_removed(chance, number) for number in range(40)), strict=True)
    assert {row.violating_thread[-1].takedown for row in removed} == {"removed"}
    assert all_that_is_shown(removed, settings) == all_that_is_shown(ordinary, settings)


@pytest.mark.parametrize("name", ["a0", "c", "v"])
@pytest.mark.parametrize("trace", [{"author": "[deleted]"}, {"body": "[ Removed by moderator ]"}])
def test_a_thread_with_a_visible_trace_of_removal_is_never_shown(name, trace):
    lines = [comment(own) | trace if own == name else comment(own) for own in ("a0", "c", "v")]
    assert not instance_of(lines, 0).has_text


def scores_of(lengths, depths):
    return {(row.cue, row.measure): row for row in measure_cues(depths, np.stack([lengths, depths], axis=2)).rows}


def drawn(random, count):
    """Lengths and depths as in a benchmark: violations are a little longer, and never the shallower of a pair."""
    depth = random.integers(0, 6, count)
    lengths = random.lognormal([3.3, 3], 1, (count, 2)).round()
    return lengths, np.column_stack([depth, depth - (depth >= 2) * (random.random(count) < 0.5)])


def test_the_scores_and_intervals_agree_with_plain_references():
    random = np.random.default_rng(0)
    lengths, depths = drawn(random, 400)
    scores = scores_of(lengths, depths)
    references = {
        "paired_accuracy": lambda rows: np.mean([1 if v > c else 0.5 if v == c else 0 for v, c in rows]),
        "auc": lambda rows: roc_auc_score([1, 0] * len(rows), rows.ravel()),
    }
    for cue, rows in {"length": lengths, "depth": depths}.items():
        for measure, reference in references.items():
            resampled = [100 * reference(rows[random.integers(0, 400, 400)]) for _ in range(200)]
            found = scores[cue, measure]
            assert found.value == pytest.approx(100 * reference(rows))
            assert [found.low, found.high] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=0.8)


def test_both_cues_together_find_what_is_there_in_either_direction_and_nothing_else():
    random = np.random.default_rng(0)
    lengths, depths = drawn(random, 5000)
    scores, swapped = scores_of(lengths, depths), scores_of(lengths[:, ::-1], depths[:, ::-1])
    noise = scores_of(random.integers(1, 500, (5000, 2)), random.integers(0, 5, (5000, 2)))
    for measure in ("paired_accuracy", "auc"):
        both = scores["length_and_depth", measure]
        assert both.high > max(scores["length", measure].value, scores["depth", measure].value) > 55
        assert swapped["length_and_depth", measure].value == pytest.approx(both.value, abs=0.5)
        assert noise["length_and_depth", measure].value == pytest.approx(50, abs=2)


def test_the_release_without_text_is_scored_by_depth_alone(released):
    rows = released.workspace.rows("instances", Instance)
    deeper = sum(len(row.violating_thread_ids) > len(row.compliant_thread_ids) for row in rows)
    shallower = sum(len(row.violating_thread_ids) < len(row.compliant_thread_ids) for row in rows)
    expected = 50 + 50 * (deeper - shallower) / len(rows)
    audit, plain = released.audit(), released.audit(as_json=True)["giveaways"]
    assert list(plain) == ["depth"] and plain["depth"]["paired_accuracy"]["value"] == pytest.approx(expected)
    assert audit.giveaways.to_pandas().value[0] == pytest.approx(expected) and f" {expected:.1f} [" in str(audit)
