"""Every verb from start to exit, on a small and a large input. It needs --release."""

import csv
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pyspark

from benchmarks.bench import CORES, PLURULE, Bench, as_long, heading, plurule, row, run, seconds
from benchmarks.corpus import subreddit_name
from benchmarks.scanning import release_of
from plurule_spark.demo.sample import write_sample
from plurule_spark.storage.workspace import Workspace
from tests.servers import serving

ROOT = Path(__file__).parent.parent
JOBS = {"build": "build", "hydrate": "hydrate", "eval": "evaluate"}


def submit(verb: str, *arguments: object) -> None:
    command = [Path(pyspark.__file__).parent / "bin/spark-submit", "--master", f"local[{CORES}]"]
    command += ["--properties-file", "conf/cpu-cluster.properties", f"jobs/{JOBS[verb]}.py"]
    run([*command, *arguments], cwd=ROOT, env=os.environ | {"PYSPARK_PYTHON": sys.executable})


def timed(verb: str, *inputs: Sequence[object] | None, through: Callable[..., None] = plurule) -> None:
    """Print a row with the verb's time on each list of arguments. None leaves a cell empty."""
    times = [f"{seconds(partial(through, *verb.split(), *own)):.1f} s" if own else "" for own in inputs]
    row(f"`{verb}` through spark-submit" if through is submit else f"`{verb}`", *times)


def on_dumps(bench: Bench, built: Path, release: Path) -> None:
    heading("Verb", "The demo's sample", f"{bench.megabytes / 1000:g} GB of dumps")
    only = ",".join(write_sample(str(sample := bench.scratch())).subreddits)
    few, many = ["--dumps", sample / "dumps"], ["--dumps", bench.monthly()]
    small = [*few, "--rules", sample / "rules.jsonl", "--subreddits", only, "--conf", "demo"]
    small += ["--set", f"images.folder={sample}/images"]
    large = [*many, "--rules", bench.root / "rules.jsonl"]

    def fresh(arguments: Sequence[object], start: Path | None = None) -> list[object]:
        return [*arguments, "--workspace", shutil.copytree(start, bench.scratch()) if start else bench.scratch()]

    builds = [*small, "--workspace", built], fresh(large)
    timed("build", *builds)
    row("`build` with nothing to do", *(f"{seconds(partial(plurule, 'build', *own)):.1f} s" for own in builds))
    timed("build", fresh(small), fresh(large), through=submit)
    timed("sample --share 0.1", *([*dumps, "--out", bench.scratch()] for dumps in (few, many)))
    plurule("export", "--workspace", built, "--out", release)
    plurule("import", release, "--workspace", wants_few := bench.scratch())
    wants_many = release_of(bench, bench.monthly(), bench.megabytes // 4)
    for through in (plurule, submit):
        timed("hydrate", fresh(few, wants_few), fresh(many, wants_many), through=through)


def on_instances(bench: Bench, built: Path, release: Path) -> None:
    heading("Verb", "The demo's instances", "The authors' release")
    places = built, bench.scratch()
    timed("import", [release, "--workspace", bench.scratch()], [bench.release, "--workspace", places[1]])

    def both(*arguments: object) -> list[list[object]]:
        return [[*arguments, "--workspace", place] for place in places]

    def writing(verb: str) -> None:
        timed(verb, *([*own, "--out", bench.scratch()] for own in both()))

    copies = [["--workspace", shutil.copytree(place, bench.scratch())] for place in places]
    timed("eval --model baseline --split val", *both())
    timed("eval --model baseline --split val", *copies, through=submit)
    timed("rescore baseline", *both())
    timed("compare baseline baseline", *both())
    timed("status", *both())
    timed("audit", *both())
    first = [Workspace(place).select("instances", ["mod_comment_id"])[0]["mod_comment_id"] for place in places]
    timed("show", *([name, *own] for name, own in zip(first, both(), strict=True)))
    writing("export")
    writing("export --format parquet")
    writing("report")
    # The sheets need the moderators' text, which the release lacks until it is hydrated.
    timed("annotate sheets --count 5", ["--workspace", built, "--out", sheets := bench.scratch()], None)
    for sheet in sheets.glob("[abc].csv"):
        answer_none(sheet)
    timed("annotate score", [sheets, "--workspace", built], None)
    # On the release, the suite `clusters` times it.
    timed("cluster", ["--workspace", shutil.copytree(built, bench.scratch())], None)
    timed("cluster --keep", *both())


def answer_none(sheet: Path) -> None:
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([*cells[:-1], "0"] for cells in rows)])


def on_the_api(bench: Bench) -> None:
    heading("Verb", "1 subreddit", "50 subreddits")
    # It passes for a token, a listing and a subreddit's rules.
    answer = {"access_token": "token", "expires_in": 3600, "scope": "*", "data": {"children": []}, "rules": []}
    with serving(lambda _: answer) as server:
        given = {"REDDIT_API_URL": server.url, "REDDIT_CLIENT_ID": "id", "REDDIT_CLIENT_SECRET": "secret"}
        given["REDDIT_USERNAME"] = "benchmark"
        lists = (",".join(map(subreddit_name, range(count))) for count in (1, 50))
        timed(
            "fetch-rules",
            *(["--subreddits", names, "--out", bench.scratch()] for names in lists),
            through=lambda *arguments: run([PLURULE, *arguments], env=os.environ | given),
        )


def without_java(bench: Bench) -> None:
    """The verbs that write without Spark, beside `status`, which only starts Python and reads a little."""
    plurule("import", bench.release, "--workspace", imported := bench.scratch())
    scored = shutil.copytree(imported, bench.scratch())
    plurule("eval", "--model", "baseline", "--split", "val", "--workspace", scored)
    commands: dict[str, tuple[Sequence[object], Path | None]] = {
        "status": (["status"], imported),
        "import": (["import", bench.release], None),
        "eval of val": (["eval", "--model", "baseline", "--split", "val"], imported),
        "eval of train": (["eval", "--model", "baseline", "--split", "train"], imported),
        "rescore": (["rescore", "baseline"], scored),
    }

    def once(arguments: Sequence[object], start: Path | None) -> float:
        workspace = shutil.copytree(start, bench.scratch()) if start else bench.scratch()
        return seconds(partial(plurule, *arguments, "--workspace", workspace))

    turns = [[once(*command) for command in commands.values()] for _ in range(bench.repeats)]
    status, *others = map(min, zip(*turns, strict=True))
    for name, ours in zip(list(commands)[1:], others, strict=True):
        as_long(name, ours, "`status`", status)


def verbs(bench: Bench) -> None:
    built, release = bench.scratch(), bench.scratch()
    on_dumps(bench, built, release)
    on_instances(bench, built, release)
    on_the_api(bench)
