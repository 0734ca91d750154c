"""A run as `eval`, `rescore`, `status` and the report give it, and reading runs from a workspace."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from plurule_spark.dataset.display import Result, text_table
from plurule_spark.errors import UserError
from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import METRICS
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.models.secrets import origin, without_secrets
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.runs import FAILURES, Metric, Prediction, Run
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class RunResult(Result):
    """A run with its scores. Each column of `runs` is an attribute too, such as `run_id` or `is_complete`."""

    row: Run
    metrics: list[Metric]  # none for a dry run
    outdated_because: str | None = None
    estimate: Sequence[str] = ()  # what a dry run would ask and cost

    def __getattr__(self, name: str) -> Any:
        if name in Run.__struct_fields__:
            return getattr(self.row, name)
        raise AttributeError(f"A run has no attribute {name!r}.")

    @property
    def title(self) -> str:
        """The method's name, with what sets this run apart from the paper's protocol."""
        variant = []
        if self.protocol == "direct":
            variant.append("direct")
        if self.phrase:
            variant.append(f'"{self.phrase}"')
        return f"{self.model} ({', '.join(variant)})" if variant else self.row.model

    @property
    def coverage(self) -> str:
        """How much of its split the run scored."""
        # Rounded down, so that a nearly whole split never reads as 100%.
        share = 1000 * self.instances // self.split_instances / 10
        return f"{self.instances:,} of {self.split_instances:,} {self.split} instances ({share:g}%)"

    @property
    def is_current(self) -> bool:
        return self.outdated_because is None

    @property
    def has_stale_labels(self) -> bool:
        """Whether an earlier reader took its labels from text, as is done only for a model behind a server."""
        is_served = any(address for _, address in json.loads(self.settings).get("models", []))
        return is_served and self.reader_version < READER_VERSION

    @property
    def caveats(self) -> list[str]:
        """What must be said wherever its scores are shown."""
        remarks = []
        if not self.is_complete:
            remarks.append(f"INCOMPLETE: {self.unanswered:,} unanswered, counted as wrong")
        if self.limit is not None:
            remarks.append(f"SAMPLE of {self.limit} instances")
        if self.not_asked:
            remarks.append(f"{self.not_asked:,} questions were too long or had a bad image, and count as wrong")
        if self.images_shown < self.images_wanted:
            remarks.append(f"only {self.images_shown:,} of {self.images_wanted:,} images shown")
        if self.lacking_text:
            remarks.append(f"{self.lacking_text:,} instances lack text")
        if self.excluded_flaws:
            remarks.append(f"{self.excluded:,} left out for {', '.join(self.excluded_flaws)}")
        if self.has_stale_labels:
            remarks.append(f"LABELS MAY BE MISREAD until plurule rescore {self.run_id}")
        if self.outdated_because:
            remarks.append(f"OUTDATED: {self.outdated_because} since")
        return remarks

    def __str__(self) -> str:
        if self.estimate:
            return "\n".join([f"{self.title} on {self.coverage}", *self.estimate])
        overall = [row for row in self.metrics if row.breakdown == "all"]
        names = [name for name in METRICS if any(row.metric == name for row in overall)]
        rows = []
        for context in self.contexts:
            level = {row.metric: row for row in overall if row.context == context}
            rows.append([context, *(interval(level.get(name)) for name in names), level_remarks(level)])
        header = ["context", *(METRICS[name].title.lower() for name in names), ""]
        table = text_table(header, rows, left=len(header))
        return "\n  ".join([f"Run {self.run_id}: {self.title} on {self.coverage}", *self.caveats, *table.splitlines()])

    def to_pandas(self) -> "pd.DataFrame":
        """The run's rows of the `metrics` table."""
        frame: pd.DataFrame = to_table(self.metrics, Metric).to_pandas()
        return frame


def interval(score: Metric | Estimate | None, sign: str = "") -> str:
    """A value with its interval, such as `57.7 [56.4, 59.0]`. With `sign="+"`, a difference."""
    if score is None:
        return "n/a"
    return f"{score.value:{sign}.1f} [{score.low:{sign}.1f}, {score.high:{sign}.1f}]"


def level_remarks(level: dict[str, Metric]) -> str:
    """The failures and the images of one level of context."""
    values = {name: row.value for name, row in level.items() if row.value}
    remarks = [f"{name} {values[name]:.3g}%" for name in (*FAILURES, "text_cut") if name in values]
    if "images_wanted" in values:
        remarks.append(f"{values.get('images_shown', 0):.0f} of {values['images_wanted']:.0f} images shown")
    return ", ".join(remarks)


def public_settings(settings: dict[str, Any]) -> str:
    """A run's settings as JSON, without anything that could be a key."""
    if "engine" in settings:
        settings["engine"]["vllm"] = without_secrets(settings["engine"]["vllm"])
    if "models" in settings:
        settings["models"] = [[entry, address and origin(address)] for entry, address in settings["models"]]
    return msgspec.json.encode(settings).decode()


def why_outdated(workspace: Workspace, run: Run) -> str | None:
    if workspace.manifest.stages["instances"].notes["versions"].get(run.split) != run.instances_version:
        return "the instances have changed"
    if run.is_prompted:
        from plurule_spark.evaluate.methods.prompted.wording import (
            wording,
        )  # slow to import, and only these runs need it

        if run.wording != wording():
            return "the prompt's wording has changed"
    return None


def read_runs(workspace: Workspace) -> list[RunResult]:
    """Every run of the workspace, with its stored scores."""
    metrics = defaultdict(list)
    for row in workspace.rows("metrics", Metric):
        metrics[row.run_id].append(row)
    runs = workspace.rows("runs", Run)
    for run in runs:
        run.settings = public_settings(json.loads(run.settings))  # a run of format 1 can hold a key
    return [RunResult(run, metrics[run.run_id], why_outdated(workspace, run)) for run in runs]


def find_run(workspace: Workspace, name: str) -> RunResult:
    """Find a run by the start of its id, or by its model's name where that has one run."""
    every = read_runs(workspace)
    found = [run for run in every if run.model == name] or [run for run in every if run.run_id.startswith(name)]
    if len(found) != 1:
        choices = ", ".join(f"{run.run_id} ({run.title}, {run.split})" for run in found or every) or "none yet"
        raise UserError(f"{name} names {len(found)} runs. Give one run's id: {choices}.")
    return found[0]


def read_predictions(workspace: Workspace, run_id: str) -> list[Prediction]:
    return workspace.rows("predictions", Prediction, run_id=run_id)
