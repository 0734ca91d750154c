"""The `plurule` command."""

import argparse
import io
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from plurule_spark import __version__
from plurule_spark.api import PluRule
from plurule_spark.errors import plain_cause


def run_demo(project: PluRule) -> None:
    from plurule_spark.demo.run import demo

    demo(project)


def run_prepare(_: PluRule) -> str:
    from plurule_spark.demo.prepare import prepare

    return prepare()


class StoreOnce(argparse.Action):
    """Left alone, argparse drops all but the last of a repeated option."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if self.dest in parser.seen:
            parser.error(f"{option} is given twice")
        parser.seen.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.seen: set[str] = set()
        self.register("action", None, StoreOnce)


def make_parser() -> argparse.ArgumentParser:
    parser = Parser("plurule", description="Build, extend and run the PluRule benchmark.")
    parser.add_argument("--version", action="version", version=__version__)
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)

    def verb(name: str, action: Callable[..., Any], summary: str, parent: Any = verbs) -> Callable[..., Any]:
        own = parent.add_parser(name, help=summary, description=summary)
        common = own.add_argument_group("for every verb").add_argument
        folder, conf = ("demo-workspace", "demo") if name == "demo" else ("workspace", None)
        common("--workspace", default=folder, metavar="PATH_OR_URI", help="where the tables are (default: %(default)s)")
        common("--conf", default=conf, metavar="FILE_OR_NAME", help="a settings file, or local, paper or demo")
        common("--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting; repeats")
        own.set_defaults(action=action)
        return own.add_argument

    paths: dict[str, Any] = {"action": "extend", "nargs": "+", "default": [], "metavar": "PATH"}
    as_json: dict[str, Any] = {"action": "store_true", "dest": "as_json", "help": "print JSON"}

    verb("demo", run_demo, "build, evaluate and report on the bundled synthetic sample")
    verb("prepare", run_prepare, "once after installing: download Spark's packages, and make it start sooner")

    option = verb("build", PluRule.build, "turn Reddit dumps into a benchmark")
    option("--dumps", **paths, help="dump files or folders; repeats (default: those of the last build)")
    option("--rules", **paths, help="rules files or folders; repeats (default: those of the last build)")
    option("--subreddits", action="append", default=[], metavar="A,B", help="only these subreddits")
    option("--until", default="instances", metavar="TABLE", help="stop after this table")
    option("--force", action="append", default=[], metavar="TABLE", help="make this table again; repeats")
    option("--reset-settings", action="store_true", help="do not take over the settings of the last build")
    option("--dry-run", action="store_true", help="say which stages would run, and why")

    option = verb("sample", PluRule.sample, "cut a small dump set of whole discussions")
    option("--dumps", **paths, required=True, help="dump files or folders; repeats")
    option("--out", required=True, metavar="DIR", help="a new folder")
    option("--subreddits", action="append", default=[], metavar="A,B", help="only these subreddits")
    option("--share", type=float, help="of the discussions, such as 0.01")

    option = verb("fetch-rules", PluRule.fetch_rules, "save rules from the Reddit API, as files for build --rules")
    option("--out", required=True, metavar="DIR")
    option("--subreddits", action="append", default=[], metavar="A,B", help="default: those in mod_replies")

    option = verb("import", PluRule.import_release, "load the authors' release files, dehydrated or hydrated")
    option("files", nargs="+", metavar="FILE", help="paths, folders, URIs or hf:// addresses")

    option = verb("hydrate", PluRule.hydrate, "fill an imported release with its text and images")
    option("--dumps", **paths, required=True, help="dump files or folders; repeats")
    option("--dry-run", action="store_true", help="list the dump files that are needed and those that are missing")

    option = verb("export", PluRule.export, "write the benchmark out")
    option("--format", default="release", choices=["release", "hydrated", "parquet", "prompts"])
    option("--out", required=True, metavar="DIR")
    option("--split", choices=["train", "val", "test"], help="default: all")
    option("--with-text", action="store_true", help="put comments, account names and images in the Parquet export")

    option = verb("cluster", PluRule.cluster, "cluster and name the subreddits and rules anew")
    option("--keep", action="store_true", help="keep the present clusters: only make the maps and apply overrides")

    steps = verbs.add_parser("annotate", help="the audit of labels by people").add_subparsers(required=True)
    option = verb("sheets", PluRule.annotation_sheets, "write one sheet for each annotator", steps)
    option("--out", default="annotation", metavar="DIR", help="default: %(default)s")
    option("--annotators", default="a,b,c", metavar="A,B,C", help="their names (default: %(default)s)")
    option("--count", type=int, default=100, help="English instances to draw (default: %(default)s)")
    option = verb("score", PluRule.annotation_score, "read the filled sheets, and print agreement and accuracy", steps)
    option("sheets", nargs="*", default=["annotation"], metavar="SHEET", help="files or a folder (default: annotation)")

    option = verb("eval", PluRule.evaluate, "put a split to a model and score it")
    option("--model", required=True, help="baseline, a name from the settings, vllm/ID, transformers/ID or openai/ID")
    option(
        "--context",
        action="append",
        default=argparse.SUPPRESS,
        metavar="LEVEL",
        help="comment, discussion, submission, user, images or all",
    )
    option("--split", default="test", choices=["train", "val", "test"])
    option("--limit", type=int, metavar="N", help="a seeded sample of N whole instances")
    option("--dry-run", action="store_true", help="count the uncached requests and tokens, and bound the cost")

    verb("rescore", PluRule.rescore, "score a run again from its stored responses")("run", metavar="RUN")
    option = verb(
        "compare",
        lambda project, **runs: str(project.compare(**runs)),
        "the difference between two runs, with paired intervals",
    )
    option("first", metavar="RUN", help="a run's id, or its model's name")
    option("second", metavar="OTHER_RUN")

    option = verb("report", PluRule.report, "write the HTML report, with its tables and figures as files")
    option("--out", metavar="DIR_OR_HTML", help="default: WORKSPACE/report")
    verb("status", PluRule.status, "the funnel of each stage, and the runs")("--json", **as_json)
    verb("show", PluRule.show, "an instance, or why a moderator's reply was dropped")("mod_comment_id", metavar="ID")
    verb("audit", PluRule.audit, "the benchmark's flaws, with the instances that have them")("--json", **as_json)
    return parser


def describe_bug(error: Exception) -> str:
    with tempfile.NamedTemporaryFile("w", prefix="plurule-error-", suffix=".txt", delete=False) as file:
        traceback.print_exception(error, file=file)
    # An error from Java names its cause in the second line, after a colon.
    headline = (str(error).strip() or "no message").replace("\n: ", " ", 1).splitlines()[0][:300]
    return f"{type(error).__name__}: {headline} (the whole trace is in {file.name}). Finished work is kept."


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(argv))
    action, place, conf, overrides = (options.pop(key) for key in ("action", "workspace", "conf", "set"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Reddit's text, in any locale
    # A scheduler's SIGTERM saves as much as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = action(PluRule(place, conf, overrides), **options)
        if isinstance(result, dict):
            result = msgspec.json.format(msgspec.json.encode(result)).decode()
        if isinstance(result, str):
            print(result, flush=True)
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; repeat the command to resume.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print(f"plurule: {plain_cause(error) or describe_bug(error)}", file=sys.stderr)
        return 1
    return 0
