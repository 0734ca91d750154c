"""The verbs that need no extra and no Java, with the extras' libraries hidden. check_install.py has a real install."""

import json
import os
import subprocess
import sys

from plurule_spark.errors import EXTRAS
from tests.servers import chat_reply, serving

HEAVY = [*(name for names in EXTRAS.values() for name in names), "vllm", "delta", "numba", "sklearn", "threadpoolctl"]
# Runs command lines in one process, in which the hidden libraries look as if they were not installed.
RUNNER = """
import contextlib, io, json, sys
from importlib.machinery import PathFinder

hidden, commands = json.load(sys.stdin)

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in hidden else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
from plurule_spark.cli import main

results = []
for words in commands:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
        results.append([main(words), text.getvalue()])
print(json.dumps(results))
"""


def run_all(lines, folder, python, hidden, **variables):
    """Each command line's exit code and output."""
    environment = os.environ | {"JAVA_HOME": "/nowhere", "PATH": "", "HF_HUB_OFFLINE": "1"} | variables
    if not hidden:
        environment.pop("PYTHONPATH", None)  # the installed package is meant, not the checkout
    given = json.dumps([hidden, [line.split() for line in lines]])
    done = subprocess.run(
        [python, "-c", RUNNER], input=given, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(lines, json.loads(done.stdout), strict=True))


def check_light_verbs(demo, folder, python, hidden):
    demo.export(folder / "release", "hydrated")
    (folder / "dumps").symlink_to(demo.place / "sample/dumps")
    name = demo.workspace.select("instances", ["mod_comment_id"], split="test")[0]["mod_comment_id"]
    expected = {
        "import release": "14 (100%)",
        "eval --model baseline": "baseline on 4 of 4 test instances",
        "eval --model openai/scripted --context comment": "openai/scripted on 4 of 4 test instances",
        "rescore openai/scripted": "openai/scripted on 4 of 4 test instances",
        "compare baseline openai/scripted": "accuracy",
        "export --out parquet --format parquet": "parquet",
        "export --out again": "again",
        "report": "workspace/report/index.html",
        "status": "openai/scripted on 4 of 4 test instances",
        "audit": "14 instances",
        f"show {name}": f"Instance {name}",
        "annotate sheets": "Wrote sheets of 10 instances",
        "sample --dumps dumps --out few --share 0.5": "few",
    }
    with serving(lambda _: chat_reply("(a)")) as server:
        results = run_all(expected, folder, python, hidden, OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="none")
    for line, (code, output) in results.items():
        assert code == 0 and expected[line] in output, (line, output)
    assert results["eval --model baseline"][1].count("Run ") == 1
    assert server.seen


def check_missing_extras(folder, python, hidden):
    """`folder` holds the workspace of `check_light_verbs`."""
    extras = {
        "demo": "local",
        "prepare": "local",
        "build --dumps dumps --workspace new": "local",
        "hydrate --dumps dumps": "local",
        "cluster": "local",
        "eval --model transformers/some/model": "models",
        "eval --model vllm/some/model": "vllm",
    }
    for line, (code, output) in run_all(extras, folder, python, hidden).items():
        assert (code, len(output.splitlines())) == (1, 1) and f"pip install '.[{extras[line]}]'" in output, output
    assert not (folder / "new").exists() and not (folder / "demo-workspace").exists()


def test_the_light_verbs_run_and_the_others_name_their_extra(finished_demo, tmp_path):
    check_light_verbs(finished_demo, tmp_path, sys.executable, HEAVY)
    check_missing_extras(tmp_path, sys.executable, HEAVY)


def test_a_cluster_that_has_spark_is_not_told_to_install_it(tmp_path):
    for code, output in run_all(["build --dumps dumps", "cluster"], tmp_path, sys.executable, ["torch"]).values():
        assert code == 1 and "pip install '.[models]'" in output
    assert not list(tmp_path.iterdir())
