"""`compare`: one run's scores minus another's, on the instances that both scored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from plurule_spark.config import Settings
from plurule_spark.dataset.display import Result, text_table
from plurule_spark.errors import UserError
from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import METRICS, pairs_by_context
from plurule_spark.evaluate.results import RunResult, find_run, interval, read_predictions
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class Comparison(Result):
    """The first run's scores minus the second's, in points, with paired 95% intervals."""

    first: RunResult
    second: RunResult
    instances: int  # those that both runs scored
    differences: dict[str, dict[str, Estimate]]  # by context level, then by metric

    def __str__(self) -> str:
        first, second = self.first, self.second
        heading = (
            f"{first.title} less {second.title}, with paired 95% intervals, "
            f"on {self.instances:,} of {first.split_instances:,} {first.split} instances"
        )
        caveats = [f"{run.title}: {remark}" for run in (first, second) for remark in run.caveats]
        names = list(dict.fromkeys(name for level in self.differences.values() for name in level))
        header = ["context", *(name.replace("_", " ") for name in names)]
        rows = [
            [context, *(interval(level.get(name), "+") for name in names)]
            for context, level in self.differences.items()
        ]
        return "\n  ".join([heading, *caveats, *text_table(header, rows, left=len(header)).splitlines()])

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each context level and metric."""
        import pandas as pd

        rows = [
            (context, name, *estimate, self.instances)
            for context, level in self.differences.items()
            for name, estimate in level.items()
        ]
        return pd.DataFrame(rows, columns=["context", "metric", "difference", "low", "high", "instances"])


def compare(workspace: Workspace, settings: Settings, first: str, second: str) -> Comparison:
    """Compare two runs, each named by its id or its model."""
    left, right = find_run(workspace, first), find_run(workspace, second)
    if left.instances_version != right.instances_version:
        raise UserError("These runs are on different splits, or different versions of one. Run eval again for both.")
    predictions = [read_predictions(workspace, run.run_id) for run in (left, right)]
    shared = sorted(set.intersection(*({row.mod_comment_id for row in rows} for rows in predictions)))
    contexts = [context for context in left.contexts if context in right.contexts]
    if not shared or not contexts:
        raise UserError("These runs share no instance or no context level. Run eval again with the same options.")
    left_pairs, right_pairs = (pairs_by_context(rows, shared) for rows in predictions)
    differences: dict[str, dict[str, Estimate]] = {context: {} for context in contexts}
    for context in contexts:
        for name, metric in METRICS.items():
            values = metric.values(left_pairs[context]), metric.values(right_pairs[context])
            if difference := metric.difference(*values, settings.eval.resamples, settings.seed):
                differences[context][name] = difference
    return Comparison(left, right, len(shared), differences)
