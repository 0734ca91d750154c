"""`compare`: one run's scores minus another's, on the instances that both scored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from plurule_spark.dataset.display import Result, text_table
from plurule_spark.errors import UserError
from plurule_spark.evaluate.bootstrap import Estimate
from plurule_spark.evaluate.metrics import metrics_for, pairs_by_context
from plurule_spark.evaluate.results import RunResult, column_title, find_run, interval, read_predictions
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = 3  # metrics side by side; more are too wide for a terminal


@dataclass(repr=False)
class Comparison(Result):
    """The first run's scores minus the second's, in points, with paired 95% intervals and two-sided p-values."""

    first: RunResult
    second: RunResult
    instances: int  # those that both runs scored
    differences: dict[str, dict[str, Estimate]]  # by context level, then by metric
    p_values: dict[str, dict[str, float]]  # in the same way

    @property
    def caveats(self) -> list[str]:
        return [f"{run.name}: {remark}" for run in (self.first, self.second) for remark in run.caveats]

    def cell(self, context: str, name: str) -> str:
        if name not in self.differences[context]:
            return "n/a"
        p_value = self.p_values[context][name]
        shown = "p<0.001" if p_value < 0.001 else f"p={p_value:.3f}"
        return f"{interval(self.differences[context][name], '+')} {shown}"

    def __str__(self) -> str:
        first, second = self.first, self.second
        heading = (
            f"{first.title} less {second.title}, with paired 95% intervals and p-values, "
            f"on {self.instances:,} of {first.split_instances:,} {first.split} instances"
        )
        lines = [heading, *self.caveats]
        names = list(dict.fromkeys(name for level in self.differences.values() for name in level))
        for start in range(0, len(names), COLUMNS):
            columns = names[start : start + COLUMNS]
            header = ["context", *map(column_title, columns)]
            rows = [[context, *(self.cell(context, name) for name in columns)] for context in self.differences]
            lines += text_table(header, rows, left=len(header)).splitlines()
        return "\n  ".join(lines)

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each context level and metric."""
        import pandas as pd

        rows = [
            (context, name, *estimate, self.instances, self.p_values[context][name], "; ".join(self.caveats))
            for context, level in self.differences.items()
            for name, estimate in level.items()
        ]
        columns = ["context", "metric", "difference", "low", "high", "instances", "p_value", "caveats"]
        return pd.DataFrame(rows, columns=columns)


def compare(workspace: Workspace, settings: Settings, first: str, second: str) -> Comparison:
    """Compare two runs, each given as `find_run` takes it."""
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
    p_values: dict[str, dict[str, float]] = {context: {} for context in contexts}
    metrics = metrics_for([*predictions[0], *predictions[1]])
    for context in contexts:
        for name, metric in metrics.items():
            values = metric.values(left_pairs[context]), metric.values(right_pairs[context])
            if difference := metric.difference(*values, settings.eval.resamples, settings.seed):
                differences[context][name] = difference
                p_values[context][name] = metric.p_value(*values, settings.seed)
    return Comparison(left, right, len(shared), differences, p_values)
