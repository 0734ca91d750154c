"""Every verb as a function, for the command, spark-submit jobs and notebooks alike."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from plurule_spark import config
from plurule_spark.sources.reddit.text import subreddit_name
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from plurule_spark.evaluate.compare import Comparison
    from plurule_spark.evaluate.results import RunResult

Place = str | os.PathLike[str]
Places = Place | Sequence[Place]


def listed(places: Places) -> list[str]:
    return [os.fspath(place) for place in ([places] if isinstance(places, str | os.PathLike) else places) if place]


def names(subreddits: str | Sequence[str]) -> list[str]:
    return sorted(set(map(subreddit_name, ",".join(listed(subreddits)).split(","))) - {""})


class PluRule:
    """One workspace with its settings. A `spark` that is given is never stopped or reconfigured.

    Each method imports what it needs, so that the verbs that only read start quickly.
    """

    def __init__(
        self,
        workspace: Place,
        conf: str | None = None,
        settings: Mapping[str, Any] | Sequence[str] = (),
        spark: "SparkSession | None" = None,
    ) -> None:
        changes = config.read_changes(conf, settings)
        self.settings, self.given_settings = config.apply_changes(changes), {change.key for change in changes}
        self.place, self.spark = workspace, spark

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.place)

    def job(self) -> Job:
        return Job(self.workspace, self.settings, self.spark)

    def refresh_metrics(self) -> None:
        from plurule_spark.evaluate.run import refresh_metrics

        if (job := self.job()).workspace.version("runs") is not None:
            with job.writing():
                refresh_metrics(job)

    def build(
        self,
        dumps: Places = (),
        rules: Places = (),
        subreddits: str | Sequence[str] = (),
        until: str = "instances",
        force: str | Sequence[str] = (),
        dry_run: bool = False,
        reset_settings: bool = False,
    ) -> None:
        from plurule_spark.build.pipeline import build

        made = build(
            self.job(),
            listed(dumps),
            listed(rules),
            names(subreddits),
            until,
            listed(force),
            dry_run,
            self.given_settings,
            reset_settings,
        )
        if "instances" in made:
            self.refresh_metrics()

    def sample(
        self, dumps: Places, out: Place, subreddits: str | Sequence[str] = (), share: float | None = None
    ) -> None:
        from plurule_spark.sources.dumps.sample import sample

        sample(self.settings, listed(dumps), os.fspath(out), names(subreddits), share)

    def fetch_rules(self, out: Place, subreddits: str | Sequence[str] = ()) -> None:
        from plurule_spark.sources.reddit.api import fetch_rules

        fetch_rules(names(subreddits) or list(self.workspace.count_by("mod_replies", "subreddit")), os.fspath(out))

    def import_release(self, files: Places) -> None:
        from plurule_spark.release.importing import import_release

        import_release(self.job(), listed(files))
        self.refresh_metrics()

    def hydrate(self, dumps: Places, dry_run: bool = False) -> None:
        from plurule_spark.release.hydrating import hydrate

        hydrate(self.job(), listed(dumps), dry_run)

    def export(self, out: Place, format: str = "release", split: str | None = None, with_text: bool = False) -> None:
        from plurule_spark.release.exporting import export

        export(self.workspace, self.settings, os.fspath(out), format, split, with_text)

    def audit(self, as_json: bool = False) -> Any:
        from plurule_spark.dataset.flaws import audit, audit_text

        return (audit if as_json else audit_text)(self.workspace)

    def cluster(self, keep: bool = False) -> None:
        from plurule_spark.build.recluster import recluster

        recluster(self.job(), self.given_settings, keep)
        self.refresh_metrics()

    def annotation_sheets(self, out: Place, annotators: str = "a,b,c", count: int = 100) -> str:
        from plurule_spark.report.annotation import write_sheets

        people = [name.strip() for name in annotators.split(",")]
        return write_sheets(self.workspace, os.fspath(out), people, count, self.settings.seed)

    def annotation_score(self, sheets: Places) -> str:
        from plurule_spark.report.annotation import score_sheets

        return score_sheets(self.workspace, listed(sheets))

    def report(self, out: Place | None = None) -> str:
        """Returns the page's path."""
        from plurule_spark.report.page import report

        return report(self.workspace, self.settings, os.fspath(out) if out else None)

    def evaluate(
        self,
        model: str,
        context: str | Sequence[str] = "all",
        split: str = "test",
        limit: int | None = None,
        dry_run: bool = False,
    ) -> "RunResult":
        from plurule_spark.evaluate.run import evaluate

        return evaluate(self.job(), model, context, split, limit, dry_run)

    def rescore(self, run: str) -> "RunResult":
        from plurule_spark.evaluate.run import rescore

        return rescore(self.job(), run)

    def compare(self, first: str, second: str) -> "Comparison":
        from plurule_spark.evaluate.compare import compare

        return compare(self.workspace, self.settings, first, second)

    def status(self, as_json: bool = False) -> Any:
        from plurule_spark.report.status import status, status_text

        return (status if as_json else status_text)(self.workspace, self.settings)

    def show(self, mod_comment_id: str) -> str:
        from plurule_spark.report.show import show

        return show(self.workspace, mod_comment_id)

    def table(self, name: str) -> "DataFrame":
        return self.job().read(name)
