"""Import, hydrate, export, audit and sample."""

import contextlib
import itertools
import json
import re
import shutil

import datasets
import pyarrow.parquet as pq
import pytest
import zstandard

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import load_sample
from plurule_spark.errors import UserError
from plurule_spark.release.card import HOLDS_NO_TEXT
from plurule_spark.release.importing import find_media
from plurule_spark.release.reading import record_of
from plurule_spark.release.writing import comment_json
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.runs import Metric
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.month_index import MonthIndex, month_start
from plurule_spark.sources.dumps.records import CommentLine, base36
from tests.helpers import comment, read_zst, shared, write_dump


def prompts_of(project, folder):
    project.export(folder, "prompts")
    return [json.loads(line) for line in (folder / "prompts.jsonl").read_bytes().splitlines()]


def test_the_release_gives_the_papers_table_and_flaws(released):
    rows = {row.split: row for row in released.status(as_json=True)["dataset"]}
    columns = ["instances", "comments", "images", "subreddits", "subreddit_clusters", "rules", "rule_clusters"]
    assert [getattr(rows["train"], name) for name in columns] == [9155, 51968, 2077, 861, 25, 1336, 27]
    assert [getattr(rows["val"], name) for name in columns] == [1382, 7631, 376, 537, 25, 586, 27]
    audit = released.audit(as_json=True)
    assert {name: count for name, count in audit.items() if isinstance(count, int)} == {
        "instances": 10_537,
        "submission_in_train": 249,
        "violation_in_train": 8,
        "repeated_violations": 45,
        "conflicting_rules": 2,
        "compliant_through_violation": 147,
        "post_only_rule": 804,
        "rule_newer_than_comment": 322,
        "unknown_edits": 0,
        "unknown_post_marks": 0,
    }
    assert len(audit["ids"]["post_only_rule"]) == 804


def test_export_gives_back_the_imported_json(released, tmp_path):
    released.export(tmp_path)
    for original in shared("released").iterdir():
        assert json.loads(read_zst(tmp_path / original.name)) == json.loads(read_zst(original))


def test_the_baseline_scores_a_release_without_text_and_a_model_is_refused(released):
    scores = {
        row.metric: row.value for row in released.workspace.rows("metrics", Metric, breakdown="all", context="images")
    }
    assert (scores["accuracy"], round(scores["weighted_accuracy"], 1)) == (50, 33.3)
    with pytest.raises(UserError, match="Run plurule hydrate first"):
        released.evaluate("openai/any", split="val", dry_run=True)
    picky = PluRule(released.place, settings={"eval.exclude": ["submission_in_train"]})
    run = picky.evaluate("baseline", split="val", dry_run=True)
    assert (run.instances, run.caveats) == (1382 - 249, ["249 left out for submission_in_train"])


def test_our_prompts_equal_the_authors(tmp_path):
    project = PluRule(tmp_path / "w")
    project.import_release(shared("protocol/test_hydrated_clustered.json"))
    expected = [json.loads(line) for line in shared("protocol/prompts.jsonl").read_bytes().splitlines()]
    ours = prompts_of(project, tmp_path / "out")
    assert [{key: line[key] for key in expected[0]} for line in ours] == expected
    assert (tmp_path / "out/im1_direct.png").read_bytes() == shared("protocol/im1_direct.png").read_bytes()


def test_a_built_benchmark_comes_back_whole_through_export_import_and_hydrate(finished_demo, spark, tmp_path, capsys):
    sample, source = load_sample(), finished_demo.place / "sample"
    finished_demo.export(tmp_path / "release")
    project = PluRule(tmp_path / "w", settings={"images.folder": str(source / "images")}, spark=spark)
    project.import_release(tmp_path / "release")

    first = tmp_path / "first"
    write_dump(first / "BreadClub_comments.zst", [row for row in sample.comments if row["subreddit"] == "breadclub"])
    shutil.copy(source / "dumps/RS_2021-03.zst", first)
    (first / "unwanted_comments.zst").write_bytes(b"damaged, and never opened")
    project.hydrate(first, dry_run=True)
    plan = capsys.readouterr().out
    assert (
        "BreadClub_comments.zst" in plan
        and "trailtalk_comments.zst" in plan.partition("missing:")[2]
        and "unwanted" not in plan
    )
    project.hydrate(first)
    assert {row.subreddit for row in project.workspace.rows("instances", Instance) if row.has_text} == {"breadclub"}
    assert project.evaluate("openai/any", dry_run=True).coverage.startswith("1 of 4 test instances")

    project.hydrate(source / "dumps/RC_2021-03.zst")

    def by_question(prompts):
        return {(row["mod_comment_id"], row["side"], row["context"]): row["content"] for row in prompts}

    built = by_question(prompts_of(finished_demo, tmp_path / "built"))
    assert by_question(prompts_of(project, tmp_path / "hydrated")) == built
    project.export(tmp_path / "whole", "hydrated")
    again = PluRule(tmp_path / "w2")
    again.import_release(tmp_path / "whole")
    again.import_release(tmp_path / "release")
    assert by_question(prompts_of(again, tmp_path / "again")) == built


def test_default_exports_hold_no_text_name_or_image(finished_demo, tmp_path):
    finished_demo.export(tmp_path, "parquet")
    finished_demo.export(tmp_path)
    dataset = datasets.load_dataset(str(tmp_path), cache_dir=str(tmp_path / ".cache"))
    assert dataset["test"].num_rows == 4 and "arXiv:2605.17187" in (tmp_path / "README.md").read_text()
    exported = str([dataset[split][:] for split in dataset]) + str([read_zst(path) for path in tmp_path.glob("*.zst")])
    for private in ("crustpunk", "hazel", "sliced white", "Third sourdough", ".png"):
        assert private not in exported
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UserError, match=r"README\.md was not written by plurule export"):
        finished_demo.export(tmp_path)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_order_of_exports_leaves_text_under_a_card_that_denies_it(finished_demo, tmp_path):
    forms = [("release", False), ("parquet", False), ("parquet", True), ("hydrated", False), ("prompts", False)]
    for number, order in enumerate(itertools.permutations(forms, 2)):
        out = tmp_path / str(number)
        for form, with_text in order:
            with contextlib.suppress(UserError):
                finished_demo.export(out, form, with_text=with_text)
        held = contents(out)
        has_text = any(name.endswith((".png", ".jpg", ".jsonl")) for name in held)
        assert has_text != (HOLDS_NO_TEXT.encode() in held.get("README.md", b"")), order
    finished_demo.export(out := tmp_path / "public")
    before = contents(out)
    for write in (finished_demo.report, finished_demo.annotation_sheets):
        with pytest.raises(UserError, match="holds no Reddit users' content"):
            write(out)
    with pytest.raises(UserError, match="holds no Reddit users' content"):
        finished_demo.export(out / "prompts", "prompts")
    assert contents(out) == before


@pytest.mark.parametrize("has_listing", [True, False])
@pytest.mark.parametrize("name", ["train.parquet", "val_dehydrated_clustered.json.zst", "README.md"])
def test_an_export_replaces_only_its_own_files(finished_demo, tmp_path, name, has_listing):
    for form in ("release", "parquet"):
        finished_demo.export(tmp_path, form)
    ours = (tmp_path / name).read_bytes()
    theirs = zstandard.compress(read_zst(tmp_path / name)) if name.endswith(".zst") else ours + b"Mine.\n"
    (tmp_path / name).write_bytes(theirs)
    if not has_listing:
        (tmp_path / ".plurule-export.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"{name} was not written"):
        finished_demo.export(tmp_path, "parquet", "test")
    assert contents(tmp_path) == before
    (tmp_path / name).write_bytes(ours)
    finished_demo.export(tmp_path, "parquet", "test")
    # Without a listing, nothing says that the other files come from these instances.
    assert (tmp_path / "train.parquet").exists() == has_listing
    assert ("train.parquet" in (tmp_path / "README.md").read_text()) == has_listing


def test_an_export_without_text_names_no_profile_and_still_scores(demo_copy, spark, tmp_path):
    project = PluRule(demo_copy, spark=spark)
    project.export(tmp_path / "out", "parquet")
    project.export(tmp_path / "whole", "hydrated")
    for path in (tmp_path / "whole").glob("*.zst"):
        document = json.loads(read_zst(path).replace(b"breadclub", b"U_Quilt_Maker"))
        document["metadata"]["note"] = "Thanks to quilt_maker"
        for community in (row for row in document["subreddits"] if row["subreddit"] == "U_Quilt_Maker"):
            community |= {"title": "Jo Doe", "description": "I am Jo Doe", "subreddit_cluster_label": "Quilt Maker"}
            names = {rule["short_name_clean"] for rule in community["rules"]}
            for rule in community["rules"]:
                rule["description_html"] = rule["description"] = "Ask quilt\\_maker"
            text = json.dumps(community)
            for name in names:
                text = text.replace(json.dumps(name), json.dumps(f"{name}, says QuiltMaker"))
            community |= json.loads(text)
        path.write_bytes(zstandard.compress(json.dumps(document).encode()))
    source = PluRule(tmp_path / "source", spark=spark)
    source.import_release(tmp_path / "whole")
    source.export(tmp_path / "out")
    assert not list((tmp_path / "out").glob("*.parquet"))  # they were of other instances
    source.export(tmp_path / "out", "parquet")
    exported = [read_zst(path) for path in (tmp_path / "out").glob("*.zst")]
    exported += [pq.read_table(path).to_pylist() for path in (tmp_path / "out").glob("*.parquet")]
    assert not re.search("quilt|Jo Doe", str([exported, (tmp_path / "out/README.md").read_text()]), re.I)
    assert len(set(re.findall(r"u_profile_\w+", str(exported)))) == 1
    again = PluRule(tmp_path / "again", spark=spark)
    again.import_release(tmp_path / "out")
    assert again.evaluate("baseline").instances == 4


@pytest.mark.parametrize(("removal_type", "takedown"), [("removed", "removed"), ("deleted", "withdrawn")])
def test_a_takedown_survives_a_hydrated_export(removal_type, takedown):
    line = comment("c1") | {"_meta": {"was_deleted_later": True, "removal_type": removal_type}}
    record = record_of(line, CommentLine)
    assert record.takedown == takedown and record_of(comment_json(record), CommentLine) == record


def test_a_bad_release_file_is_refused_and_changes_nothing(finished_demo, tmp_path):
    finished_demo.export(tmp_path / "good")
    packed = (tmp_path / "good/test_dehydrated_clustered.json.zst").read_bytes()
    text = zstandard.decompress(packed)
    for name, data, reason in [
        ("cut.json.zst", packed[:-9], "cut off"),
        ("cut.json", text[:-9], "cut off"),
        ("other.json", b'{"name": "a package"}', "not a PluRule release"),
        ("wrong.json", text.replace(b'"No rules broken"', b'"None"'), "compliant answer is not the right option"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(UserError, match=f"{name}.*{reason}"):
            PluRule(tmp_path / "w").import_release(
                [tmp_path / "good/train_dehydrated_clustered.json.zst", tmp_path / name]
            )
    assert not (tmp_path / "w").exists()
    with pytest.raises(UserError, match="holds a build"):
        finished_demo.import_release(tmp_path / "good")


def test_a_media_name_cannot_lead_out_of_its_folder(tmp_path):
    (folder := tmp_path / "images/garden").mkdir(parents=True)
    (tmp_path / "private.png").write_bytes(b"x")
    (folder / "p1_direct.png").write_bytes(b"x")
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    places = [str(folder.parent)]
    assert find_media("/their/disk/media/garden/p1_direct.png", "garden", places).uri == str(folder / "p1_direct.png")
    for name in ("../private.png", str(tmp_path / "private.png"), "link.png", "..\\private.png"):
        assert find_media(name, "garden", places) is None


def test_only_months_that_can_hold_an_id_are_chosen(tmp_path):
    for month in (1, 2, 3, 6, 7, 8):
        first = comment(base36(10**9 + month * 1000), created_utc=month_start(f"2021-0{month}"))
        write_dump(tmp_path / f"RC_2021-0{month}.zst", [first])
    month_index = MonthIndex(find_dumps([str(tmp_path)])[0], 1 << 20)

    def months(number, likely_only):
        return [dump.month[-1] for dump in month_index.files_for({base36(10**9 + number): "garden"}, likely_only)]

    assert (months(2500, True), months(2500, False)) == (["2"], ["1", "2", "3"])
    assert month_index.gaps({base36(10**9 + 2500): "garden"}) == {}
    assert month_index.gaps({base36(10**9 + 4500): "garden"}) == {"garden": {"2021-04", "2021-05"}}
    write_dump(tmp_path / "RC_2021-09.zst", [comment("a", created_utc=month_start("2021-09"))])
    month_index = MonthIndex(find_dumps([str(tmp_path)])[0], 1 << 20)
    assert len(months(2500, True)) == 7  # ids that do not rise with time rule nothing out


def test_a_sample_holds_whole_discussions(finished_demo, tmp_path):
    everything, dumps = load_sample(), finished_demo.place / "sample/dumps"
    for name, options in {"share": {"share": 0.5}, "names": {"subreddits": "BreadClub,velo_en_ville"}}.items():
        finished_demo.sample(dumps, tmp_path / name, **options)
        comments, posts = (
            [json.loads(line) for line in read_zst(tmp_path / name / f"R{kind}_2021-03.zst").splitlines()]
            for kind in "CS"
        )
        held = {row["link_id"] for row in comments}
        assert 0 < len(comments) < len(everything.comments)
        assert comments == [row for row in everything.comments if row["link_id"] in held]
        assert posts == [row for row in everything.submissions if f"t3_{row['id']}" in held]
    assert comments == [row for row in everything.comments if row["subreddit"] in ("breadclub", "velo_en_ville")]
    with pytest.raises(UserError, match="new or empty"):
        finished_demo.sample(dumps, dumps, share=0.5)


def test_hydrate_follows_takedown_marks(finished_demo, spark, tmp_path):
    sample, built = load_sample(), [row for row in finished_demo.workspace.rows("instances", Instance) if row.split]
    with_image = next(row for row in built if row.images)
    violating, compliant, withdrawn = [row for row in built if row.submission_id != with_image.submission_id][-3:]
    marks = {
        violating.violating_thread_ids[-1]: "removed",
        compliant.compliant_thread_ids[-1]: "removed",
        withdrawn.violating_thread_ids[-1]: "deleted",
        with_image.submission_id: "moderator",
    }
    for name, records in {"RC_2021-03.zst": sample.comments, "RS_2021-03.zst": sample.submissions}.items():
        for record in records:
            if record["id"] in marks:
                record["_meta"] = {"was_deleted_later": True, "removal_type": marks[record["id"]]}
        write_dump(tmp_path / "dumps" / name, records)
    finished_demo.export(tmp_path / "release")
    project = PluRule(tmp_path / "w", settings={"images.folder": str(finished_demo.place / "sample/images")})
    project.import_release(tmp_path / "release")
    project.hydrate(tmp_path / "dumps")
    rows = {row.mod_comment_id: row for row in project.workspace.rows("instances", Instance)}
    has_text = [rows[row.mod_comment_id].has_text for row in (violating, compliant, withdrawn, with_image)]
    assert has_text == [True, False, False, False] and rows[with_image.mod_comment_id].images == []
    assert withdrawn.violating_thread[-1].body not in str(rows) and with_image.submission.title not in str(rows)
