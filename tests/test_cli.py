"""The command line: what each documented form passes to its method, and what is refused."""

import functools
import os
import signal

import pydantic  # noqa: F401  Once it is imported, cyclopts checks values and defaults against their types.
import pytest

from plurule_spark import __version__
from plurule_spark.api import PluRule
from plurule_spark.cli import main, make_app
from plurule_spark.errors import UserError
from tests.helpers import plurule


@pytest.fixture(autouse=True)
def own_signal_handler():
    before = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, before)


def parsed(line):
    _, given, _ = make_app().parse_args(line.split(), exit_on_error=False)
    return given.arguments


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("build", {}),
        (
            "build --dumps a s3://b//c/ --rules r --dumps [1] --workspace s3://w/",
            {"dumps": ["a", "s3://b//c/", "[1]"], "rules": ["r"], "workspace": "s3://w/"},
        ),
        (
            "build --set seed=-1 --force pairs --set a=[1,2] --force images --subreddits a,b --subreddits c",
            {"set": ["seed=-1", "a=[1,2]"], "force": ["pairs", "images"], "subreddits": ["a,b", "c"]},
        ),
        ("build --dry-run --reset-settings --until=pairs", {"dry_run": True, "reset_settings": True, "until": "pairs"}),
        ("sample --dumps a --out 1e5 --share 0.01", {"dumps": ["a"], "out": "1e5", "share": 0.01}),
        ("fetch-rules --out none --conf null", {"out": "none", "conf": "null"}),
        ("import a hf://datasets/b --workspace w", {"files": ["a", "hf://datasets/b"], "workspace": "w"}),
        ("import --workspace w --set seed=1 a", {"files": ["a"], "workspace": "w", "set": ["seed=1"]}),
        (
            "eval --model m --context comment --context user,images --split val --limit 3",
            {"model": "m", "context": ["comment", "user,images"], "split": "val", "limit": 3},
        ),
        ("export --out o --format parquet --with-text", {"out": "o", "format": "parquet", "with_text": True}),
        ("compare 12e45 --workspace w none", {"first": "12e45", "second": "none", "workspace": "w"}),
        ("rescore 0012", {"run": "0012"}),
        ("status --json", {"as_json": True}),
        ("cluster --keep", {"keep": True}),
        ("annotate sheets --annotators a,b --count 5", {"annotators": "a,b", "count": 5}),
        ("annotate score", {}),
        ("report", {}),
        ("demo", {}),
        ("eval --model none", {"model": "none"}),
        ("export --out o", {"out": "o"}),
        ("hydrate --dumps a b --dry-run", {"dumps": ["a", "b"], "dry_run": True}),
        ("annotate score --workspace w a b", {"sheets": ["a", "b"], "workspace": "w"}),
    ],
)
def test_a_command_line_reaches_its_method_as_typed(line, expected):
    assert parsed(line) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["status", "--workspace", "a", "--workspace", "b"], "--workspace"),
        (["eval", "--model", "a", "--model", "b"], "--model"),
        (["eval", "--model", "a", "--limit", "1", "--limit", "2"], "--limit"),
        (["build", "--dumps", ""], "empty"),
        (["build", "--dumps", "a", ""], "empty"),
        (["build", "--subreddits", ""], "empty"),
        (["status", "--workspace="], "empty"),
        (["report", "--out", " "], "empty"),
        (["show", ""], "empty"),
        (["build", "--dumps"], "--dumps"),
        (["build", "--dumps", "--dry-run"], "--dumps"),
        (["train"], "--name"),
        (["import"], "FILES"),
        (["eval", "--model", "a", "--limit", "0.5"], "--limit"),
        (["eval", "--model", "a", "--limit", "none"], "--limit"),
        (["export", "--out", "o", "--split", "dev"], "train"),
        (["status", "--jsn"], "--jsn"),
        (["biuld"], "build"),
    ],
)
def test_wrong_usage_is_refused_in_one_line(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


def test_the_help_groups_the_verbs_and_explains_their_arguments(capsys):
    assert main(["--help"]) == 0
    text = capsys.readouterr().out
    assert text.index("Score a model") < text.index("rescore") < text.index("Build a benchmark")
    assert main(["compare", "--help"]) == 0
    assert "The run to compare it with." in capsys.readouterr().out
    assert main([]) == main(["annotate"]) == 2


def test_the_installed_command_gives_its_version():
    assert plurule("--version").stdout.strip() == __version__


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_shell_completes_verbs_and_options(shell):
    script = make_app().generate_completion(shell=shell)
    assert all(word in script for word in ("fetch-rules", "sheets", "reset-settings", "workspace"))


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (lambda: fail(UserError("Give another.")), 1, "plurule: Give another."),
        (lambda: fail(KeyError("x")), 1, "the whole trace is in"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), 130, "Interrupted"),
    ],
)
def test_a_verb_that_fails_or_is_stopped_says_so_in_one_line(fault, code, message, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(PluRule, "cluster", functools.wraps(PluRule.cluster)(lambda _: fault()))
    assert main(["cluster"]) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
