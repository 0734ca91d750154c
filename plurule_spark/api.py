"""Every verb as a function, for the command, spark-submit jobs and notebooks alike."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from plurule_spark import config
from plurule_spark.job import Job
from plurule_spark.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from plurule_spark.evaluate.results import Run

Place = str | os.PathLike[str]
Places = Place | Sequence[Place]


def listed(places: Places) -> list[str]:
    return [text for text in map(os.fspath, [places] if isinstance(places, str | os.PathLike) else places) if text]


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
        self.settings = config.load(conf, settings)
        self.place, self.spark = workspace, spark

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.place)

    def job(self) -> Job:
        return Job(self.workspace, self.settings, self.spark)

    def build(
        self,
        dumps: Places = (),
        rules: Places = (),
        subreddits: str | Sequence[str] = (),
        until: str = "instances",
        force: str | Sequence[str] = (),
        dry_run: bool = False,
    ) -> None:
        from plurule_spark.pipeline import build

        names = ",".join(listed(subreddits)).split(",")
        build(self.job(), listed(dumps), listed(rules), names, until, listed(force), dry_run)

    def evaluate(
        self, model: str, context: str = "all", split: str = "test", limit: int | None = None, dry_run: bool = False
    ) -> "Run":
        from plurule_spark.evaluate.run import evaluate

        return evaluate(self.job(), model, context, split, limit, dry_run)

    def rescore(self, run: str) -> "Run":
        from plurule_spark.evaluate.run import rescore

        return rescore(self.job(), run)

    def compare(self, first: str, second: str) -> str:
        from plurule_spark.evaluate.compare import compare

        return compare(self.workspace, self.settings, first, second)

    def status(self, as_json: bool = False) -> Any:
        from plurule_spark.report.status import status, status_text

        return (status if as_json else status_text)(self.workspace)

    def show(self, mod_comment_id: str) -> str:
        from plurule_spark.report.show import show

        return show(self.workspace, mod_comment_id)

    def table(self, name: str) -> "DataFrame":
        return self.job().table(name)
