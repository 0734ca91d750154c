import datetime
import os

import pytest

from plurule_spark import config
from plurule_spark.errors import UserError
from tests.helpers import plurule


def test_a_file_and_then_set_change_only_what_they_name():
    settings = config.load("paper", ["match.min_score=1e-1", "eval.phrase=Think: why?", "engine.vllm.dtype=float32"])
    assert settings.candidates.before == datetime.date(2023, 3, 1)
    assert (settings.match.min_score, settings.match.percentile) == (0.1, 99.2)
    assert (settings.eval.phrase, settings.engine.vllm) == ("Think: why?", {"dtype": "float32"})
    assert sum(bool(model.paper_name) for model in settings.models.values()) == 8
    assert config.load(None, ["models.gpt-5.2-low.price.input=3"]).models["gpt-5.2-low"].price.input == 3


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("match.min_scor=1", "Did you mean match.min_score"),
        ("match.min_score=2", "match.min_score.*<= 1"),
        ("match.min_score=.nan", "match.min_score"),
        ("match.min_score=0,5", "match.min_score"),
        ("verify.enabled=perhaps", "verify.enabled.*bool"),
        ("candidates.before=01/03/2023", "2023-03-01"),
        ("match", "key=value"),
        ("eval.max_cost=", "no value.*eval.max_cost=null"),
    ],
)
def test_a_wrong_setting_is_refused(assignment, message):
    with pytest.raises(UserError, match=message):
        config.load(None, [assignment])


def test_a_settings_file_from_windows(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes(b"\xef\xbb\xbfmatch:\r\n  min_score: 0.5\r\nverify:\r\n# nothing\r\n")
    assert config.load(str(path)).match.min_score == 0.5
    for data, message in [
        ("seed: 1".encode("utf-16"), "UTF-8"),
        (b"match:\n\tmin_score: 1", "line 2"),
        (b"seed: 1\nseed: 2", "twice"),
        (b"eval:\n  max_cost:\n", "no value"),
    ]:
        path.write_bytes(data)
        with pytest.raises(UserError, match=f"mine.yaml.*{message}"):
            config.load(str(path))


def test_the_command_refuses_in_one_line_before_spark_starts(tmp_path):
    (tmp_path / "RC_2020-01.jsonl").touch()
    build = ["build", "--workspace", tmp_path / "w", "--until", "comments", "--dumps"]
    no_java = os.environ | {"JAVA_HOME": str(tmp_path)}
    for arguments, message in [
        ([*build, tmp_path, "--set", "sede=1"], "Did you mean seed?"),
        ([*build, tmp_path / "nowhere"], "does not exist"),
        ([*build, tmp_path], "apt install openjdk-25"),
    ]:
        result = plurule(*arguments, env=no_java)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert message in result.stderr


def test_a_threshold_selects_the_papers_method_unless_a_method_is_named():
    assert config.load().match.method == config.load("local").match.method == "cited"
    assert config.load("paper").match.method == config.load(None, ["match.percentile=99.2"]).match.method == "paper"
    assert config.load("paper", ["match.method=cited"]).match.method == "cited"
    with pytest.raises(UserError, match="match.min_score in --set applies only to match.method=paper"):
        config.load(None, ["match.method=cited", "match.min_score=0.5"])
