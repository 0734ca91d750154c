"""`PluRule`: every verb as a method, for the command, spark-submit jobs and notebooks alike.

A method with `@verb` is also a verb of the command, which reads its options and help from the signature and the
docstring. Each method imports what it needs, so that the verbs start quickly and run without the extras of others.
"""

import datetime
import os
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from plurule_spark import config
from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UserError, require_extra
from plurule_spark.evaluate.methods.base import Answer
from plurule_spark.sources.reddit.text import subreddit_name
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

    from plurule_spark.dataset.flaws import Audit
    from plurule_spark.evaluate.compare import Comparison
    from plurule_spark.evaluate.predict import Predicted
    from plurule_spark.evaluate.results import RunResult
    from plurule_spark.report.review import Review
    from plurule_spark.report.show import Shown
    from plurule_spark.report.status import Status

__all__ = ["Answer", "PluRule", "Question", "prompt_text"]

Place = str | os.PathLike[str]  # a path or a URI
Places = Place | Sequence[Place]
Names = str | Sequence[str]
Date = str | datetime.date
ModelOrFunction = str | Callable[..., Any]
Split = Literal["train", "val", "test"]


class Task(Enum):
    """The headings under which `plurule --help` lists the verbs."""

    START = "Get started"
    RELEASE = "Use or share a release"
    SCORE = "Score a model"
    METHOD = "Try a method of your own"
    BUILD = "Build a benchmark"
    INSPECT = "Inspect a workspace"


class Verb(NamedTuple):
    task: Task
    name: str
    positional: int
    prints_result: bool


def verb[Function: Callable[..., Any]](
    task: Task, name: str = "", positional: int = 0, prints_result: bool = False
) -> Callable[[Function], Function]:
    """Make a method a verb of the command.

    Args:
        task: Its heading in the help.
        name: The verb, where it differs from the method's name.
        positional: How many of its first arguments are typed without an option's name.
        prints_result: The method prints its result itself, so the command does not print it again.
    """

    def mark(method: Function) -> Function:
        verb_name = name or method.__name__.replace("_", "-")
        method.verb = Verb(task, verb_name, positional, prints_result)  # type: ignore[attr-defined]
        return method

    return mark


def _as_list(values: Places) -> list[str]:
    """One value or several as a list of strings. An empty one, as from a notebook's blank widget, is left out."""
    if isinstance(values, str | os.PathLike):
        values = [values]
    return [os.fspath(value) for value in values if value]


def _subreddit_names(subreddits: Names) -> list[str]:
    return sorted(set(map(subreddit_name, ",".join(_as_list(subreddits)).split(","))) - {""})


def prompt_text(question: Question) -> str:
    """The paper's prompt for a question, as a model that takes no images gets it."""
    from plurule_spark.dataset.prompts import prompt
    from plurule_spark.evaluate.methods.prompted.protocol import without_images

    return "".join(part for part in prompt(without_images(question)) if isinstance(part, str))


class PluRule:
    """One workspace with its settings.

    Args:
        workspace: The folder or URI that holds the tables.
        conf: A settings file, or one of the names local, paper and demo.
        settings: Changes on top of `conf`, as `{"seed": 1}` or `["seed=1"]`.
        spark: A session to use. It is never stopped or reconfigured. Without one, a local one starts when needed.
    """

    def __init__(
        self,
        workspace: Place,
        conf: str | None = None,
        settings: Mapping[str, Any] | Sequence[str] = (),
        spark: "SparkSession | None" = None,
    ) -> None:
        changes = config.read_changes(conf, settings)
        self.settings = config.apply_changes(changes)
        self.place = workspace
        self.spark = spark
        self._given_settings = {change.key for change in changes}

    @property
    def workspace(self) -> Workspace:
        """The workspace as it is now, for reading its manifest and rows."""
        return Workspace(self.place)

    def job(self) -> Job:
        """A handle for writing to the workspace, inside `with job.writing():`."""
        return Job(self.workspace, self.settings, self.spark)

    @verb(Task.RELEASE, "import", positional=1)
    def import_release(self, files: Places) -> None:
        """Load the authors' release files, dehydrated or hydrated.

        Args:
            files: Files, folders, URIs or hf:// addresses.
        """
        from plurule_spark.release.importing import import_release

        import_release(self.job(), _as_list(files))
        self._refresh_metrics()

    @verb(Task.RELEASE)
    def hydrate(
        self, dumps: Places = (), dry_run: bool = False, split: Split | None = None, full_list: bool = False
    ) -> None:
        """Fill an imported release with its text and images, from the Arctic Shift archive or from dumps.

        Args:
            dumps: Dump files or folders. Without them, the archive at archive.url is asked.
            dry_run: Only say what would be asked of the archive, or which dump files are needed and missing.
            split: Only this split. By default, all.
            full_list: Make a dry run list every id or file.
        """
        if _as_list(dumps) and not dry_run:
            require_extra("local")
        from plurule_spark.release.hydrating import hydrate

        hydrate(self.job(), _as_list(dumps), split, dry_run, full_list)

    @verb(Task.RELEASE)
    def export(
        self,
        out: Place,
        format: Literal["release", "hydrated", "parquet", "prompts", "predictions"] = "release",
        split: Split | None = None,
        with_text: bool = False,
    ) -> None:
        """Write the benchmark out as files.

        Args:
            out: The folder to write to.
            format: The kind of files.
            split: Only this split. By default, all three.
            with_text: Put comments, account names and images in the Parquet export.
        """
        from plurule_spark.release.exporting import export

        if format == "predictions":
            from plurule_spark.evaluate.exporting import export_predictions

            export_predictions(self.workspace, os.fspath(out), split)
            return
        export(self.workspace, self.settings, os.fspath(out), format, split, with_text)

    @verb(Task.SCORE, "eval", prints_result=True)
    def evaluate(
        self,
        model: ModelOrFunction | None = None,
        context: Names = "all",
        split: Split = "test",
        limit: int | None = None,
        dry_run: bool = False,
        name: str | None = None,
        answers: Place | None = None,
        no_cache: bool = False,
    ) -> "RunResult":
        """Put a split's questions to a model, and score its answers.

        Args:
            model: baseline, a name from the settings, judge/NAME, vllm/ID, transformers/ID or openai/ID. In Python,
                also a function from a batch of questions to their answers.
            context: One or more of the levels comment, discussion, submission, user and images, or all.
            split: The split to ask about.
            limit: Ask about a seeded sample of this many whole instances.
            dry_run: Only count the uncached requests and tokens, and give the most that they can cost.
            name: What to call the run.
            answers: A CSV, JSON lines or Parquet file of answers that were made elsewhere, in place of a model.
            no_cache: Ask the model again, though its answers are cached.
        """
        from plurule_spark.evaluate.outside import choose_method
        from plurule_spark.evaluate.run import evaluate

        job = self.job()
        method, context = choose_method(job, model, os.fspath(answers) if answers else None, name, context, split)
        return evaluate(job, method, context, split, limit, dry_run, name, no_cache)

    @verb(Task.METHOD)
    def train(self, name: str, base: str | None = None, data: Place | None = None, rules: Places = ()) -> None:
        """Train a judge on the train split, choosing by val. It is then the model judge/NAME.

        Args:
            name: What to call the judge.
            base: The encoder to start from, as a Hugging Face id or a folder. By default, the setting judge.base.
            data: A file of your own labelled comments to learn from, in place of the workspace's instances.
            rules: Rules files or folders for the subreddits in that file.
        """
        require_extra("models")
        from plurule_spark.evaluate.training import train

        train(self.job(), name, base, os.fspath(data) if data else None, _as_list(rules))

    @verb(Task.METHOD, positional=1, prints_result=True)
    def predict(self, file: Place, rules: Places, model: ModelOrFunction, out: Place) -> "Predicted":
        """Judge a file of your own comments, and score the answers if it has labels.

        Args:
            file: CSV, JSON lines or Parquet, with subreddit and body, and optionally title, parent and label.
            rules: Rules files or folders for its subreddits.
            model: Any model that eval takes.
            out: The file to write: the same rows, with answer and probability.
        """
        from plurule_spark.evaluate.predict import predict

        return predict(self.job(), os.fspath(file), _as_list(rules), model, os.fspath(out))

    @verb(Task.SCORE, positional=1)
    def delete_run(self, run: str) -> None:
        """Delete a run with its predictions and metrics. Its cached responses stay.

        Args:
            run: A run's name or id.
        """
        from plurule_spark.evaluate.deleting import delete_run

        delete_run(self.job(), run)

    @verb(Task.SCORE, positional=1, prints_result=True)
    def rescore(self, run: str) -> "RunResult":
        """Score a run again from its stored responses.

        Args:
            run: A run's name or id.
        """
        from plurule_spark.evaluate.run import rescore

        return rescore(self.job(), run)

    @verb(Task.SCORE, positional=2)
    def compare(self, first: str, second: str) -> "Comparison":
        """Give the difference between two runs, with paired intervals.

        Args:
            first: A run's name or id.
            second: The run to compare it with.
        """
        from plurule_spark.evaluate.compare import compare

        return compare(self.workspace, self.settings, first, second)

    @verb(Task.SCORE)
    def report(self, out: Place | None = None) -> str:
        """Write the HTML report with its tables and figures, and give the page's path.

        Args:
            out: A folder, or the page's own path ending in .html. By default, the workspace's folder report.
        """
        from plurule_spark.report.page import report

        return report(self.workspace, self.settings, os.fspath(out) if out else None)

    @verb(Task.BUILD)
    def build(
        self,
        dumps: Places = (),
        rules: Places = (),
        subreddits: Names = (),
        until: str = "instances",
        force: Names = (),
        dry_run: bool = False,
        reset_settings: bool = False,
    ) -> None:
        """Turn Reddit dumps into a benchmark.

        Args:
            dumps: Dump files or folders. By default, those of the last build.
            rules: Rules files or folders. By default, those of the last build.
            subreddits: Only these subreddits, as in A,B.
            until: Stop after this table.
            force: Make this table again, even if it is up to date. It can be given for several.
            dry_run: Only say which stages would run, and why.
            reset_settings: Do not take over the settings of the last build.
        """
        require_extra("local")
        from plurule_spark.build.pipeline import TABLES, build

        if until in TABLES[TABLES.index("scores") :] and not dry_run:
            require_extra("models")
        made = build(
            self.job(),
            _as_list(dumps),
            _as_list(rules),
            _subreddit_names(subreddits),
            until,
            _as_list(force),
            dry_run,
            self._given_settings,
            reset_settings,
        )
        if "instances" in made:
            self._refresh_metrics()

    @verb(Task.BUILD)
    def review(self, out: Place) -> "Review":
        """Write a sheet of the distinct replies with their rules, to edit and give back as match.corrections.

        Args:
            out: The file to write: CSV, JSON lines or Parquet, by its name.
        """
        from plurule_spark.report.review import review

        return review(self.workspace, os.fspath(out))

    @verb(Task.BUILD)
    def sample(self, dumps: Places, out: Place, subreddits: Names = (), share: float | None = None) -> None:
        """Cut a small dump set of whole discussions out of a large one.

        Args:
            dumps: Dump files or folders.
            out: A new folder.
            subreddits: Only these subreddits, as in A,B.
            share: The share of the discussions to keep, such as 0.01.
        """
        from plurule_spark.sources.dumps.sample import sample

        sample(self.settings, _as_list(dumps), os.fspath(out), _subreddit_names(subreddits), share)

    @verb(Task.BUILD)
    def fetch_dumps(self, subreddits: Names, after: Date, before: Date | None = None, out: Place = "dumps") -> None:
        """Save some communities from the Arctic Shift archive, as a dump set that a build takes.

        Args:
            subreddits: The subreddits, as in A,B.
            after: The first day, as in 2024-01-01. Days are in UTC.
            before: The day after the last. By default, up to 36 hours ago.
            out: The folder to write to. What it already holds is not fetched again.
        """
        from plurule_spark.sources.archive.fetch_dumps import fetch_dumps

        fetch_dumps(self.settings.archive, _subreddit_names(subreddits), after, before, os.fspath(out))

    @verb(Task.BUILD)
    def fetch_rules(self, out: Place, subreddits: Names = ()) -> None:
        """Save rules as files that a build takes: from the archive, or from Reddit if its credentials are set.

        Args:
            out: The folder to write to.
            subreddits: The subreddits, as in A,B. By default, those in the table mod_replies.
        """
        from plurule_spark.sources.archive import fetch_rules as archive
        from plurule_spark.sources.reddit import api as reddit

        names = _subreddit_names(subreddits) or sorted(self.workspace.count_by("mod_replies", "subreddit"))
        if not names:
            raise UserError("Give --subreddits, or a --workspace that is built as far as mod_replies.")
        if reddit.has_credentials():
            reddit.fetch_rules(names, os.fspath(out))
        else:
            archive.fetch_rules(self.settings.archive, names, os.fspath(out))

    @verb(Task.BUILD)
    def cluster(self, keep: bool = False) -> None:
        """Cluster and name the subreddits and rules anew.

        Args:
            keep: Keep the present clusters, and only make the maps and apply overrides.
        """
        require_extra("local")
        require_extra("models")
        from plurule_spark.build.recluster import recluster

        recluster(self.job(), self._given_settings, keep)
        self._refresh_metrics()

    @overload
    def status(self, as_json: Literal[False] = False) -> "Status": ...
    @overload
    def status(self, as_json: Literal[True]) -> dict[str, Any]: ...
    @verb(Task.INSPECT)
    def status(self, as_json: bool = False) -> "Status | dict[str, Any]":
        """List what each stage kept and dropped, the dataset's size, and the runs.

        Args:
            as_json: Give plain data: JSON from the command, and a dictionary in Python.
        """
        from plurule_spark.report.status import status

        result = status(self.workspace, self.settings)
        return result.to_dict() if as_json else result

    @verb(Task.INSPECT, positional=1)
    def show(self, mod_comment_id: str, run: str | None = None) -> "Shown":
        """Show an instance, or why a moderator's reply was dropped.

        Args:
            mod_comment_id: The id of the moderator's reply, with or without its prefix.
            run: Print exactly what this run sent and got for the instance.
        """
        from plurule_spark.report.show import show

        return show(self.workspace, mod_comment_id, run)

    @overload
    def audit(self, as_json: Literal[False] = False) -> "Audit": ...
    @overload
    def audit(self, as_json: Literal[True]) -> dict[str, Any]: ...
    @verb(Task.INSPECT)
    def audit(self, as_json: bool = False) -> "Audit | dict[str, Any]":
        """List the benchmark's flaws, and how well length and depth alone tell its two sides apart.

        Args:
            as_json: Give plain data with every id: JSON from the command, and a dictionary in Python.
        """
        from plurule_spark.dataset.flaws import audit

        result = audit(self.workspace)
        return result.to_dict() if as_json else result

    @verb(Task.INSPECT, "annotate sheets")
    def annotation_sheets(self, out: Place = "annotation", annotators: str = "a,b,c", count: int = 100) -> str:
        """Write one sheet for each annotator.

        Args:
            out: The folder to write to.
            annotators: Their names, with commas between.
            count: How many English instances to draw.
        """
        from plurule_spark.report.annotation import write_sheets

        people = [name.strip() for name in annotators.split(",")]
        return write_sheets(self.workspace, os.fspath(out), people, count, self.settings.seed)

    @verb(Task.INSPECT, "annotate score", positional=1)
    def annotation_score(self, sheets: Places = "annotation") -> str:
        """Read the filled sheets, and give the annotators' agreement and the labels' accuracy.

        Args:
            sheets: The sheets, or their folder.
        """
        from plurule_spark.report.annotation import score_sheets

        return score_sheets(self.workspace, _as_list(sheets))

    def table(self, name: str) -> "DataFrame":
        """Read a table as a Spark DataFrame, dropped rows included.

        Args:
            name: The table, such as instances, predictions or metrics.
        """
        require_extra("local")
        return self.job().read(name, follow=True)

    def to_pandas(self, name: str, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """Read a table into memory as a pandas frame, dropped rows included. It needs no Spark.

        Args:
            name: The table, such as instances, predictions or metrics.
            columns: Only these columns. By default, all.
        """
        table = self.workspace.arrow(name, columns)
        if unknown := [column for column in columns or () if column not in table.column_names]:
            raise UserError(f"The table {name} has no column {unknown[0]}.")
        return table.to_pandas()

    def _refresh_metrics(self) -> None:
        """Compute the runs' metrics again, after the instances or their clusters have changed."""
        job = self.job()
        if job.workspace.version("runs") is not None:
            from plurule_spark.evaluate.run import refresh_metrics

            with job.writing():
                refresh_metrics(job)
