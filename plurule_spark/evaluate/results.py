"""A run as `eval`, `rescore`, `status` and the report give it, and reading runs from a workspace."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import msgspec

from plurule_spark.dataset.display import Result, text_table
from plurule_spark.dataset.questions import AnswerKey, label_of_no_rule
from plurule_spark.errors import UserError
from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import METRICS, RECALL_WEIGHTS
from plurule_spark.evaluate.names import holder_of, method_name, name_older_runs, namesakes
from plurule_spark.models.labels import READER_VERSION
from plurule_spark.models.secrets import origin, without_secrets
from plurule_spark.schema.arrow import to_table
from plurule_spark.schema.runs import FAILURES, Metric, Prediction, Run
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

HEADLINE = ("all", "subreddit_in_train")  # the breakdowns that are printed


@dataclass(repr=False)
class RunResult(Result):
    """A run with its scores. Each column of `runs` is an attribute too, such as `run_id` or `is_complete`."""

    row: Run
    headline: Sequence[Metric] = ()  # none for a dry run
    read_metrics: Callable[[], list[Metric]] = list
    outdated_because: str | None = None
    estimate: Sequence[str] = ()  # what a dry run would ask and cost
    namesakes: Sequence[str] = ()  # where it was asked for by name: the runs that found that name taken

    def __getattr__(self, name: str) -> Any:
        if name in Run.__struct_fields__:
            return getattr(self.row, name)
        raise AttributeError(f"A run has no attribute {name!r}.")

    @cached_property
    def metrics(self) -> list[Metric]:
        """The run's rows of `metrics`. With those by subreddit they are many, so they are read only when asked for."""
        return self.read_metrics()

    @property
    def title(self) -> str:
        """The run's name, with its method where the name does not tell that."""
        method = method_name(self.row)
        if self.name.startswith(method) or method.endswith(f"/{self.name}"):
            return self.row.name
        return f"{self.name} ({method})"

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
    def training_caveats(self) -> list[str]:
        remarks = []
        if self.trained_on:
            remarks.append(f"TRAINED ON {self.trained_on:,} of these {self.instances:,} instances")
        if self.trained_on_one_side:
            remarks.append(
                f"in {self.trained_on_one_side:,} instance(s), one of the two comments has the same text as one that "
                "it learned from"
            )
        return remarks

    @property
    def caveats(self) -> list[str]:
        """What must be said wherever its scores are shown."""
        remarks = self.training_caveats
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
        if self.namesakes:
            remarks.append(f"ANOTHER VERSION of this method was run as {', '.join(self.namesakes)}")
        return remarks

    def __str__(self) -> str:
        if self.estimate:
            return "\n".join([f"{self.title} on {self.coverage}", *self.training_caveats, *self.estimate])
        levels: dict[str, dict[str, Metric]] = {context: {} for context in self.contexts}
        for row in self.headline:
            if row.breakdown == "all" and row.context in levels:
                levels[row.context][row.metric] = row
        lines = [f"Run {self.run_id}: {self.title} on {self.coverage}", *self.caveats]
        others = [
            name for name in METRICS if name not in RECALL_WEIGHTS and any(name in row for row in levels.values())
        ]
        # One table of all the metrics would be too wide for a terminal.
        for names in filter(None, (list(RECALL_WEIGHTS), others)):
            header = ["context", *(column_title(name) for name in names), ""]
            rows = [
                [
                    context,
                    *(interval(level.get(name)) for name in names),
                    level_remarks(level) if "accuracy" in names else "",
                ]
                for context, level in levels.items()
            ]
            lines += text_table(header, rows, left=len(header)).splitlines()
        return "\n  ".join(lines + self.seen_and_unseen())

    def seen_and_unseen(self) -> list[str]:
        """A line with the accuracy at the highest level in the subreddits that train has, and in the others."""
        level = self.contexts[-1]
        groups = {row.group: row for row in self.headline if (row.context, row.metric) == (level, "accuracy")}
        if "seen" not in groups or "unseen" not in groups:
            return []
        seen, unseen = groups["seen"], groups["unseen"]
        return [
            f"accuracy at the {level} level: {interval(seen)} on {seen.instances:,} from subreddits "
            f"of this workspace's train split, {interval(unseen)} on {unseen.instances:,} from others"
        ]

    def to_pandas(self) -> "pd.DataFrame":
        """The run's rows of the `metrics` table."""
        frame: pd.DataFrame = to_table(self.metrics, Metric).to_pandas()
        return frame


def column_title(name: str) -> str:
    title = METRICS[name].title
    return title if title.isupper() else title.lower()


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


def has_present_instances(workspace: Workspace, run: Run) -> bool:
    return bool(workspace.manifest.stages["instances"].notes["versions"].get(run.split) == run.instances_version)


def why_outdated(workspace: Workspace, run: Run) -> str | None:
    if not has_present_instances(workspace, run):
        return "the instances have changed"
    if run.is_prompted:
        from plurule_spark.evaluate.methods.prompted.wording import (
            wording,
        )  # slow to import, and only these runs need it

        if run.wording != wording():
            return "the prompt's wording has changed"
    return None


def saved_runs(workspace: Workspace) -> list[Run]:
    """The rows of `runs`, each with a name, from the oldest to the newest."""
    runs = sorted(workspace.rows("runs", Run), key=lambda run: (run.finished_utc, run.run_id))
    for run in runs:
        run.settings = public_settings(json.loads(run.settings))  # a run of format 1 can hold a key
    name_older_runs(runs)
    return runs


def read_runs(workspace: Workspace) -> list[RunResult]:
    """Every run of the workspace, with its stored scores."""
    headlines = defaultdict(list)
    for breakdown in HEADLINE:
        for row in workspace.rows("metrics", Metric, breakdown=breakdown):
            headlines[row.run_id].append(row)
    return [
        RunResult(
            run,
            headlines[run.run_id],
            partial(workspace.rows, "metrics", Metric, run_id=run.run_id),
            why_outdated(workspace, run),
        )
        for run in saved_runs(workspace)
    ]


def find_run(workspace: Workspace, name: str, exact: bool = False) -> RunResult:
    """Find a run by its name or id. Unless `exact`, its model or the start of its id will do if one run has that."""
    every, name = read_runs(workspace), " ".join(name.split())
    rows, found = [run.row for run in every], []
    if holder := holder_of(name, rows):
        result = next(run for run in every if run.row is holder)
        result.namesakes = namesakes(name, rows)
        return result
    if not exact:
        found = [run for run in every if run.model == name] or [
            run for run in every if name and run.run_id.startswith(name)
        ]
    if len(found) != 1:
        choices = ", ".join(f"{run.name} ({run.run_id})" for run in found or every) or "none yet"
        raise UserError(f"{name} names {len(found)} runs. Give one run's name or id: {choices}.")
    return found[0]


def read_predictions(workspace: Workspace, run_id: str) -> list[Prediction]:
    """A run's predictions. Older rows get their `no_rule_label`, unless the instances have changed since."""
    predictions = workspace.rows("predictions", Prediction, run_id=run_id)
    if older := [row for row in predictions if row.no_rule_label is None]:
        for run in workspace.rows("runs", Run, run_id=run_id):
            if has_present_instances(workspace, run):
                keys = {key.mod_comment_id: key for key in workspace.rows("instances", AnswerKey, split=run.split)}
                for row in older:
                    row.no_rule_label = label_of_no_rule(keys[row.mod_comment_id].options(row.side))
    return predictions
