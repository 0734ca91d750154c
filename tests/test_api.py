"""`PluRule` as a library: its docstrings, and the results that it returns."""

import html
import inspect

import pytest

from plurule_spark.api import PluRule
from plurule_spark.dataset.display import text_table
from plurule_spark.demo.sample import load_sample
from plurule_spark.errors import UserError
from plurule_spark.report.show import Shown

METHODS = {name: method for name, method in vars(PluRule).items() if callable(method) and not name.startswith("_")}


@pytest.mark.parametrize("documented", [PluRule, *METHODS.values()], ids=["PluRule", *METHODS])
def test_each_public_method_documents_its_arguments(documented):
    text = inspect.getdoc(documented)
    assert text and not [
        name for name in inspect.signature(documented).parameters if f"{name}: " not in f"self: {text}"
    ]


def test_status_gives_the_same_numbers_as_text_frame_and_json(finished_demo):
    status, plain = finished_demo.status(), finished_demo.status(as_json=True)
    assert list(plain) == ["workspace", "stages", "dataset", "runs"]
    frame = status.to_pandas().set_index("table")
    assert frame.rows_kept.to_dict() == {stage["table"]: stage["rows_kept"] for stage in plain["stages"]}
    assert (frame.rows_in["instances"], frame.rows_kept["instances"]) == (19, 14)
    assert "instances 19 in 14 kept" in " ".join(str(status).split())
    assert [row.instances for row in status.dataset] == [9, 1, 4, 14]
    assert [run.model for run in status.runs] == [run.model for run in plain["runs"]]
    assert [run.model for run in status.runs] == ["smolvlm", "judge/demo"]


def test_audit_gives_the_same_numbers_as_text_frame_and_json(released):
    audit, plain = released.audit(), released.audit(as_json=True)
    frame = audit.to_pandas()
    assert len(frame) == 9 and frame["count"].sum() > 0
    for flaw, meaning, count, ids in frame.to_numpy():
        assert (count, ids) == (plain[flaw], plain["ids"][flaw])
        assert f"{count:,}  {meaning} ({flaw})" in str(audit)


def test_show_gives_an_instance_or_the_reason_for_a_drop(finished_demo):
    row = finished_demo.workspace.select("instances", ["mod_comment_id", "rule"], split="val")[0]
    kept = finished_demo.show(f"t1_{row['mod_comment_id']}")
    assert (kept.drop_reason, kept.instance.rule) == (None, row["rule"])
    assert kept.to_pandas()[["table", "split", "rule"]].to_numpy().tolist() == [["instances", "val", row["rule"]]]
    name = next(name for name, fate in load_sample().fates.items() if fate == "ambiguous")
    dropped = finished_demo.show(name)
    assert dropped.to_pandas().to_numpy().tolist() == [[name, "matches", "ambiguous"]]
    assert str(dropped).startswith(f"{name} was dropped at matches: ambiguous.")


def test_a_table_comes_as_a_pandas_frame(finished_demo):
    instances = finished_demo.to_pandas("instances", ["split", "drop_reason"])
    assert instances[instances.drop_reason.isna()].split.value_counts().to_dict() == {"train": 9, "test": 4, "val": 1}
    assert "violating_thread" in finished_demo.to_pandas("instances")
    with pytest.raises(UserError, match="no table instance. Its tables are.*instances"):
        finished_demo.to_pandas("instance")
    with pytest.raises(UserError, match="no column splt"):
        finished_demo.to_pandas("instances", ["split", "splt"])


def test_text_stays_text_in_a_notebook_and_in_a_text_table():
    result = Shown("a", "matches", "<script>&")
    assert repr(result) == "<script>&" and result._repr_html_() == f"<pre>{html.escape('<script>&')}</pre>"
    assert text_table(["id", "n"], [["12e45", "0.50"], ["007", "1,000"]]).split() == "id n 12e45 0.50 007 1,000".split()
