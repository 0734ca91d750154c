"""The rows of `runs`, `predictions` and `metrics`, and a run's headline."""

import json
from typing import Any

import msgspec

from plurule_spark.errors import UserError
from plurule_spark.evaluate.wording import wording
from plurule_spark.models.catalog import origin, without_secrets
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.schema import runs
from plurule_spark.schema.runs import FAILURES, Metric
from plurule_spark.storage.workspace import Workspace

BASELINE = "baseline"


class Run(runs.Run):
    def __post_init__(self) -> None:
        """Takes secrets out of the settings, whether the run is new or was stored with them."""
        settings = json.loads(self.settings)
        if "engine" in settings:
            settings["engine"]["vllm"] = without_secrets(settings["engine"]["vllm"])
        if "models" in settings:
            settings["models"] = [[entry, address and origin(address)] for entry, address in settings["models"]]
        self.settings = msgspec.json.encode(settings).decode()

    @property
    def title(self) -> str:
        variant = ["direct"] * (self.protocol == "direct") + [f'"{self.phrase}"'] * bool(self.phrase)
        return f"{self.model} ({', '.join(variant)})" if variant else self.model

    @property
    def has_stale_labels(self) -> bool:
        """Only a model behind a server has its labels read from text."""
        is_served = any(address for _, address in json.loads(self.settings).get("models", []))
        return is_served and self.reader_version < READER_VERSION

    def change_since(self, workspace: Workspace) -> str | None:
        """What makes the run outdated, if anything."""
        if workspace.manifest.stages["instances"].notes["versions"].get(self.split) != self.instances_version:
            return "the instances have changed"
        if self.protocol != BASELINE and self.wording != wording():
            return "the prompt's wording has changed"
        return None

    def is_current(self, workspace: Workspace) -> bool:
        return self.change_since(workspace) is None

    def caveats(self, workspace: Workspace) -> list[str]:
        """What must be said wherever its scores are shown."""
        change = self.change_since(workspace)
        remarks = {
            f"INCOMPLETE: {self.unanswered:,} unanswered, counted as wrong": not self.is_complete,
            f"SAMPLE of {self.limit} instances": self.limit is not None,
            f"{self.not_asked:,} questions were too long or had a bad image, and count as wrong": self.not_asked > 0,
            f"only {self.images_shown:,} of {self.images_wanted:,} images shown": self.images_shown
            < self.images_wanted,
            f"{self.lacking_text:,} instances lack text": self.lacking_text > 0,
            f"{self.excluded:,} left out for {', '.join(self.excluded_flaws)}": bool(self.excluded_flaws),
            f"LABELS MAY BE MISREAD until plurule rescore {self.run_id}": self.has_stale_labels,
            f"OUTDATED: {change} since": change is not None,
        }
        return [remark for remark, holds in remarks.items() if holds]

    @property
    def coverage(self) -> str:
        # Rounded down, so that a nearly whole split never reads as 100%.
        share = 1000 * self.instances // self.split_instances / 10
        return f"{self.instances:,} of {self.split_instances:,} {self.split} instances ({share:g}%)"


def read_metrics(workspace: Workspace, **equal: Any) -> list[Metric]:
    return workspace.rows("metrics", Metric, **equal)


def find_run(workspace: Workspace, name: str) -> Run:
    """By the start of its id, or by its model's name where that has one run."""
    every = workspace.rows("runs", Run)
    found = [run for run in every if run.model == name] or [run for run in every if run.run_id.startswith(name)]
    if len(found) != 1:
        choices = ", ".join(f"{run.run_id} ({run.title}, {run.split})" for run in found or every) or "none yet"
        raise UserError(f"{name} names {len(found)} runs. Give one run's id: {choices}.")
    return found[0]


def interval(metric: Metric, sign: str = "") -> str:
    return f"{metric.value:{sign}.1f} [{metric.low:{sign}.1f}, {metric.high:{sign}.1f}]"


def headline_lines(workspace: Workspace, run: Run, metrics: list[Metric]) -> list[str]:
    own = {(row.context, row.metric): row for row in metrics if row.run_id == run.run_id and row.breakdown == "all"}
    lines = [f"Run {run.run_id}: {run.title} on {run.coverage}", *(f"  {remark}" for remark in run.caveats(workspace))]
    scores = {"accuracy": "accuracy", "violating_recall": "violating recall", "compliant_recall": "compliant recall"}
    scores |= {"weighted_accuracy": "2:1 weighted"}
    lines.append(f"  {'context':<12}" + "".join(f"{title:<22}" for title in scores.values()).rstrip())
    for context in run.contexts:
        cells = "".join(f"{interval(own[context, name]):<22}" for name in scores)
        remarks = [
            f"{name} {own[context, name].value:.3g}%" for name in (*FAILURES, "text_cut") if own[context, name].value
        ]
        if wanted := own[context, "images_wanted"].value:
            remarks.append(f"{own[context, 'images_shown'].value:.0f} of {wanted:.0f} images shown")
        lines.append(f"  {context:<12}{cells}{', '.join(remarks)}".rstrip())
    return lines
