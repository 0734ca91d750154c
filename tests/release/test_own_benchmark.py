"""Publishing a benchmark that was built from dumps with removed comments and team notices."""

import json
import time
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml
import zstandard
from msgspec.structs import replace

from plurule_spark.api import PluRule
from plurule_spark.build.tasks.assembling import Outline, assemble
from plurule_spark.dataset.paper_release import is_paper_release
from plurule_spark.dataset.versions import split_notes
from plurule_spark.errors import UserError
from plurule_spark.release import data_files, reading
from plurule_spark.release.card import is_unedited
from plurule_spark.release.reading import record_of
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.instance import Instance
from plurule_spark.sources.dumps.records import CommentLine, SubmissionLine
from plurule_spark.storage.manifest import StageRecord
from tests.archive import ScriptedArchive, asking
from tests.helpers import comment, read_zst, reply, write_dump
from tests.rows import subreddit

FEBRUARY = 1_738_368_000  # 2025-02-01 UTC
REMOVED = {"_meta": {"was_deleted_later": True, "removal_type": "removed"}}
# Each instance's split, evidence, the time of its violation and the author of its reply.
PLAN = [
    ("test", "quote", FEBRUARY - 1, "Garden-ModTeam"),
    ("test", "quote", FEBRUARY, "Garden-ModTeam"),
    ("test", "meaning", FEBRUARY + 86_400, "warden"),
    ("train", "number", FEBRUARY + 2 * 86_400, "Garden-ModTeam"),
]
# Each earlier stage's fingerprint and notes.
STAGES = {
    "scores": ({}, {"embedding_model": "maker/embedder"}),
    "matches": ({}, {}),
    "verdicts": ({}, {"model": "transformers/maker/verifier"}),
    "clusters": ({"match.model": "maker/other"}, {}),
}


def discussion(number, at, moderator):
    post, top = f"p{number}", f"a{number}"
    comments = [
        comment(top, None, post, created_utc=at - 50, author="hazel", author_flair_text="Grower"),
        comment(f"v{number}", top, post, created_utc=at, body="Buy my seeds, all of you") | REMOVED,
        comment(f"c{number}", top, post, created_utc=at + 5),
        reply(f"m{number}", f"v{number}", post, created_utc=at + 9, author=moderator, body="We took this down"),
    ]
    return comments, {"id": post, "title": "Tulips", "author": "moss", "subreddit": "Garden", "created_utc": at - 99}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A workspace as a build leaves it, with the records that it was made from and its default export."""
    folder, comments, posts, instances = tmp_path_factory.mktemp("own"), [], [], []
    community = subreddit()
    community.rules = [replace(rule, created_utc=FEBRUARY - 10**7) for rule in community.rules]
    for number, (split, evidence, at, moderator) in enumerate(PLAN):
        lines, post = discussion(number, at, moderator)
        comments, posts = comments + lines, [*posts, post]
        outline = Outline(
            mod_comment_id=f"m{number}",
            rule_index=2,
            score=0.9,
            evidence=evidence,
            violating_thread_ids=[f"a{number}", f"v{number}"],
            compliant_thread_ids=[f"a{number}", f"c{number}"],
            common_ancestors=1,
            submission=record_of(post, SubmissionLine),
            subreddit=community.subreddit,
            images=[],
            split=split,
        )
        instances.append(assemble(outline, community, {line["id"]: record_of(line, CommentLine) for line in lines}))
    project = PluRule(folder / "w")
    with (job := project.job()).writing():
        for table, (fingerprint, notes) in STAGES.items():
            job.workspace.manifest.stages[table] = StageRecord(fingerprint, 0, table, 0, 0, {}, notes)
        job.begin("instances")
        job.write_arrow("instances", to_table(instances, Instance))
        job.finish("instances", time.monotonic(), split_notes(instances), {"instances.max_per_rule": 7})
    project.export(folder / "release")
    return SimpleNamespace(project=project, comments=comments, posts=posts, release=folder / "release")


def prompts_of(project, folder):
    project.export(folder, "prompts")
    return sorted((folder / "prompts.jsonl").read_text().splitlines())


def card_of(project, folder, **options):
    project.export(folder, **options)
    return (folder / "README.md").read_text()


def test_the_default_export_holds_no_text_and_no_account(built, tmp_path):
    built.project.export(tmp_path)
    card = card_of(built.project, tmp_path, format="parquet")
    held = [card, *map(read_zst, tmp_path.glob("*.zst"))]
    held += [pq.read_table(path).to_pylist() for path in tmp_path.glob("*.parquet")]
    fields = ("author", "body", "title", "author_flair_text")
    private = {record[field] for record in built.comments + built.posts for field in fields if field in record}
    assert len(held) == 5 and not [text for text in private if text.lower() in str(held).lower()]


@pytest.mark.parametrize("source", ["archive", "dumps"])
def test_it_hydrates_to_the_same_prompts(built, tmp_path, source, request):
    with asking(ScriptedArchive(built.comments, built.posts), tmp_path / "w") as project:
        project.import_release(built.release)
        if source == "archive":
            project.hydrate()
        else:
            request.getfixturevalue("spark")
            # An older dump set has the removed comments too, without their text.
            blanked = [row | {"author": "[deleted]", "body": "[removed]"} for row in built.comments if "_meta" in row]
            write_dump(tmp_path / "dumps/old/Garden_comments.zst", blanked)
            write_dump(tmp_path / "dumps/new/Garden_comments.zst", built.comments)
            write_dump(tmp_path / "dumps/new/Garden_submissions.zst", built.posts)
            project.hydrate(tmp_path / "dumps/old")
            assert not any(row.has_text for row in project.workspace.rows("instances", Instance))
            project.hydrate(tmp_path / "dumps/new")
    prompts = prompts_of(project, tmp_path / "theirs")
    assert prompts == prompts_of(built.project, tmp_path / "ours") and str(prompts).count("Buy my seeds") == 20
    rows = {
        row.mod_comment_id: replace(row, release_extras=None) for row in project.workspace.rows("instances", Instance)
    }
    assert rows == {row.mod_comment_id: row for row in built.project.workspace.rows("instances", Instance)}
    assert card_of(project, tmp_path / "again") == (built.release / "README.md").read_text()


def test_its_card_is_its_own(built, tmp_path):
    card = (built.release / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["pretty_name"] == "Reddit rule violations, 2025-01-31 to 2025-02-03"
    for fact in (
        "Method `cited`",
        "`maker/embedder`",
        "`transformers/maker/verifier`",
        "The cap is 7 ",
        "3 of 4 instances come from the notices",
        "| quote | The reply quotes the rule | 2 |",
        "posted by a tool",
        "automatic matching",
        "silent removals",
    ):
        assert fact in card
    assert "PluRule" not in card and is_unedited(card) and not is_unedited(card.replace("cap is 7", "cap is 8"))
    one_split = card_of(built.project, tmp_path, split="test")
    assert "2025-01-31 to 2025-02-02" in one_split and "2 of 3 instances" in one_split and "| number" not in one_split


def test_an_import_without_text_keeps_the_card_the_dates_and_the_breakdowns(built, tmp_path):
    (project := PluRule(tmp_path / "w")).import_release(built.release)
    assert card_of(project, tmp_path / "again") == (built.release / "README.md").read_text()
    for path in built.release.glob("*.zst"):
        assert json.loads(read_zst(tmp_path / "again" / path.name)) == json.loads(read_zst(path))
    assert project.audit().counts["rule_newer_than_comment"] == 0  # the rules are newer than the paper's cut-off

    def knows_only_the_first(questions):
        return ["No advertising" if row.submission_id == "p0" else "Be kind" for row in questions]

    for owner, method, recall in ((project, "baseline", 0), (built.project, knows_only_the_first, 100)):
        scores = owner.evaluate(method, "comment", name="run").to_pandas()
        scores = scores.query("metric == 'violating_recall' and breakdown in ('evidence', 'month')")
        assert scores[["group", "instances", "value", "high"]].to_numpy().tolist() == [
            ["meaning", 1, 0, 0],
            ["quote", 2, recall / 2, recall],
            ["2025-01", 1, recall, recall],
            ["2025-02", 2, 0, 0],
        ]
        owner.export(tmp_path / str(recall), "predictions")
        assert ",quote,2025-01\n" in (tmp_path / str(recall) / "predictions.csv").read_text()


def test_audit_measures_the_target_comments(built):
    found = built.project.audit(as_json=True)["giveaways"]
    assert {cue: scores["paired_accuracy"]["value"] for cue, scores in found.items()} == {"length": 100, "depth": 50}


@pytest.mark.parametrize(
    ("right", "wrong", "problem"),
    [
        (b'"quote"', b'"We took this down"', "its evidence is none of correction, quote"),
        (b'"v0"]', b'"v0","m0"]', "a thread holds the moderator's reply"),
    ],
)
def test_a_pair_that_would_leak_is_refused(built, tmp_path, right, wrong, problem):
    text = read_zst(built.release / "test_dehydrated_clustered.json.zst").replace(right, wrong)
    (path := tmp_path / "test.json.zst").write_bytes(zstandard.compress(text))
    with pytest.raises(UserError, match=problem):
        PluRule(tmp_path / "w").import_release(path)


def test_only_whole_splits_of_the_release_are_the_release(released, built, tmp_path):
    assert is_paper_release(released.workspace) and not is_paper_release(built.project.workspace)
    assert "\n# PluRule\n" in (card := card_of(released, tmp_path / "out", split="val")) and is_unedited(card)
    assert not {"evidence", "month"} & set(released.workspace.count_by("metrics", "breakdown"))
    (project := PluRule(tmp_path / "w")).import_release(tmp_path / "out")
    assert is_paper_release(project.workspace)
    project.import_release(built.release)
    assert not is_paper_release(project.workspace)
    mixed = card_of(project, tmp_path / "mixed")
    assert "Method `paper`: `Qwen/" in mixed and "Method `cited`" in mixed and "Not every comment's date" in mixed


def test_a_large_export_holds_the_same_and_both_verbs_name_the_limit_of_import(built, tmp_path, monkeypatch, capsys):
    built.project.export(tmp_path / "small", "parquet")
    monkeypatch.setattr(data_files, "ROWS_PER_BATCH", 2)
    monkeypatch.setattr(data_files, "MAX_DOCUMENT_BYTES", 100)
    monkeypatch.setattr(reading, "MAX_DOCUMENT_BYTES", 100)
    for form in ("release", "parquet"):
        built.project.export(tmp_path / "large", form)
    name = "test_dehydrated_clustered.json.zst"
    assert read_zst(tmp_path / "large" / name) == read_zst(built.release / name)
    assert pq.read_table(tmp_path / "large/test.parquet") == pq.read_table(tmp_path / "small/test.parquet")
    assert f"{name} holds over 1 GB of JSON" in "".join(capsys.readouterr())
    with pytest.raises(UserError, match="up to 1 GB for each split"):
        PluRule(tmp_path / "w").import_release(tmp_path / "large")


def test_rows_can_be_chosen_by_a_set_of_values(built):
    rows = built.project.workspace.rows("instances", Instance, ("mod_comment_id", {"m1", "m3", "m9"}), split="test")
    assert [row.mod_comment_id for row in rows] == ["m1"]
    assert built.project.workspace.rows("instances", Instance, ("mod_comment_id", [])) == []
