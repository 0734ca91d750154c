import csv
import io
import shutil

import pytest

from plurule_spark.errors import UserError
from plurule_spark.schema.instance import Instance
from plurule_spark.storage.flat_files import csv_bytes


def fill(path, answers, delimiter=",", encoding="utf-8", above=""):
    header, *rows = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
    filled = [[*row[:-1], answers[row[0]]] for row in reversed(rows) if row[0]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([header, *filled, [""] * len(header)])
    path.write_bytes((above + text.getvalue()).encode(encoding, "replace"))


@pytest.fixture
def sheets(finished_demo, tmp_path):
    finished_demo.annotation_sheets(tmp_path)
    rows = finished_demo.workspace.rows("instances", Instance, language="en")
    return tmp_path, {f"t1_{row.mod_comment_id}": row.rule_index for row in rows if row.split}


def test_majorities_and_an_adjudicator(finished_demo, sheets):
    folder, truth = sheets
    first, second, third, *_ = truth
    assert len(truth) == 10 and "hazel" not in (folder / "a.csv").read_text()
    fill(folder / "a.csv", truth | {second: "none"}, encoding="cp1252")
    fill(
        folder / "b.csv",
        {name: f"{rule},0" for name, rule in truth.items()} | {second: 0, third: 0},
        ";",
        above="sep=;\r\n",
    )
    fill(
        folder / "c.csv",
        {name: f" Rule {rule}" for name, rule in truth.items()} | {first: 0, third: 5},
        "\t",
        "utf-8-sig",
        "My sheet\r\n",
    )
    with pytest.raises(UserError, match="1 have no majority"):
        finished_demo.annotation_score(folder)
    fill(folder / "adjudicator.csv", truth)
    result = " ".join(finished_demo.annotation_score(folder).split())
    assert "overall 9 of 10 (90.0%) full agreement 7 of 7 (100.0%) majority 1 of 2 (50.0%) adjudicated 1 of 1" in result
    with pytest.raises(UserError, match="may hold someone's answers"):
        finished_demo.annotation_sheets(folder)


def drop_sheet_column(path):
    rows = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
    path.write_bytes(csv_bytes([row[0], *row[2:]] for row in rows))


@pytest.mark.parametrize("has_column", [True, False])
def test_a_copy_is_no_annotator_and_people_who_agree_are(finished_demo, sheets, has_column):
    folder, truth = sheets
    (folder / "backup").mkdir()
    for name in "abc":
        if not has_column:
            drop_sheet_column(folder / f"{name}.csv")
        shutil.copy(folder / f"{name}.csv", folder / "backup")
        fill(folder / f"{name}.csv", truth | {min(truth): 0} if name == "a" else truth)
    copies = ["a - Copy.csv", "a - Copy (2).csv", "a (1).csv", "Copy of a.csv", "a copy 2.CSV", "backup/a_old.csv"]
    for name in [*copies, "from ana.csv"] if has_column else copies:
        shutil.copy(folder / "a.csv", folder / name)
    result = " ".join(finished_demo.annotation_score(folder).split())
    assert "3 annotator(s) agree fully on 9 of 10" in result and "overall 10 of 10" in result
    assert f"a (1).csv is a copy of {folder}/a.csv" in result
    assert ("they count as two people's" in result) != has_column
    fill(folder / "a (1).csv", truth)
    with pytest.raises(UserError, match=f"copies of one sheet, and differ on {min(truth)}"):
        finished_demo.annotation_score(folder)


def test_a_copy_of_the_adjudicators_sheet_has_no_vote(finished_demo, sheets):
    folder, truth = sheets
    (folder / "c.csv").unlink()
    fill(folder / "a.csv", truth)
    fill(folder / "b.csv", truth | {min(truth): 0})
    with pytest.raises(UserError, match="1 have no majority"):
        finished_demo.annotation_score(folder)
    shutil.copy(folder / "adjudicator.csv", folder / "ruling.csv")
    fill(folder / "ruling.csv", truth)
    result = " ".join(finished_demo.annotation_score(folder).split())
    assert "2 annotator(s)" in result and "adjudicated 1 of 1" in result


@pytest.mark.parametrize(
    ("answer", "encoding", "message"),
    [
        ("", "utf-8", "no answer for 1"),
        ("1, 2", "utf-8", "row .*one rule's number"),
        ("9", "utf-8", "1 to 5"),
        ("1", "utf-16", "CSV UTF-8"),
    ],
)
def test_a_sheet_that_cannot_be_read_names_the_cause(finished_demo, sheets, answer, encoding, message):
    folder, truth = sheets
    fill(folder / "a.csv", truth | {min(truth): answer}, encoding=encoding)
    with pytest.raises(UserError, match=f"a.csv.*{message}"):
        finished_demo.annotation_score(folder / "a.csv")
