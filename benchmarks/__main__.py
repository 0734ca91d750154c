"""`make bench`: prints each figure beside its baseline, as the rows of a Markdown table."""

import argparse
import os
import shutil
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks.bench import Bench, heading
from plurule_spark import files

# Suites and their modules. Those that time a subprocess come first, before this process's Spark takes memory.
SUITES = {
    **dict.fromkeys(["scan", "memory"], "scanning"),
    **dict.fromkeys(["dense", "dense_by_paper", "tenfold", "large_verbs", "demo"], "builds"),
    "without_java": "verbs",
    "evaluation": "evaluation",
    "server": "server",
    "vllm": "levels",
    "judge": "judge",
    "gpu": "gpu",
    "report": "report",
    **dict.fromkeys(["hydrate", "readers", "layouts", "wanted_ids"], "scanning"),
    "new_month": "incremental",
    "parquet": "parquet",
    "trees": "trees",
    "matching": "matching",
    "labels": "labels",
    "clusters": "clustering",
    "interfaces": "interfaces",  # these two last, as they have tables of their own
    "verbs": "verbs",
}
NEEDS = {"release": ["clusters", "verbs", "without_java", "labels"], "baseline": ["clusters", "demo"]}


def main() -> None:
    parser = argparse.ArgumentParser("make bench BENCH=", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--data", type=Path, default=Path("bench-data"), help="where the corpus is kept between runs")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--megabytes", type=int, default=8200, help="of text in the large corpus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--release", help="the authors' release files, with the folder `real` beside them")
    parser.add_argument("--baseline", help="the command that runs version 0.1.0, which has its own Python and Java")
    options = parser.parse_args()
    lacking = {name: f"--{option}" for option, names in NEEDS.items() if not vars(options)[option] for name in names}
    suites = options.suites or [name for name in SUITES if name not in lacking]
    if "vllm" in suites and not find_spec("vllm"):
        if options.suites:
            parser.error(
                "the suite vllm needs vLLM; after `make test-vllm`, run .venv-vllm/bin/python -m benchmarks vllm"
            )
        suites.remove("vllm")
    for name in suites:
        if name not in SUITES:
            parser.error(f"the suites are {', '.join(SUITES)}")
        if name in lacking:
            parser.error(f"the suite {name} needs {lacking[name]}")
    if not shutil.which("zstd"):
        parser.error("the baseline is the zstd command; install it with `apt install zstd` or `brew install zstd`")
    release = options.release and files.absolute(options.release)
    bench = Bench(options.data.absolute(), options.seed, options.megabytes, options.repeats, release, options.baseline)
    heading("Work", "plurule-spark", "Baseline", "Ratio")
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        for name in suites:
            bench.clean()
            getattr(import_module(f"benchmarks.{SUITES[name]}"), name)(bench)


if __name__ == "__main__":
    main()
