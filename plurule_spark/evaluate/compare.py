"""`compare`: one run's scores less another's, on the instances that both answered."""

from plurule_spark.config import Settings
from plurule_spark.errors import UserError
from plurule_spark.evaluate.metrics import SCORES, marks_by_context, scores_of
from plurule_spark.evaluate.results import find_run
from plurule_spark.schema.runs import Prediction
from plurule_spark.storage.workspace import Workspace


def compare(workspace: Workspace, settings: Settings, first: str, second: str) -> str:
    runs = [find_run(workspace, name) for name in (first, second)]
    if runs[0].instances_version != runs[1].instances_version:
        raise UserError("These runs are on different splits, or different versions of one. Run eval again for both.")
    predictions = [workspace.rows("predictions", Prediction, run_id=run.run_id) for run in runs]
    shared = sorted(set.intersection(*({row.mod_comment_id for row in rows} for rows in predictions)))
    contexts = [context for context in runs[0].contexts if context in runs[1].contexts]
    if not shared or not contexts:
        raise UserError("These runs share no instance or no context level. Run eval again with the same options.")
    left, right = (marks_by_context(rows, shared) for rows in predictions)
    lines = [
        f"{runs[0].title} less {runs[1].title}, with paired 95% intervals, "
        f"on {len(shared):,} of {runs[0].split_instances:,} {runs[0].split} instances",
        *(f"  {run.title}: {remark}" for run in runs for remark in run.caveats(workspace)),
        f"  {'context':<12}" + "".join(f"{name.replace('_', ' '):<26}" for name in SCORES),
    ]
    for context in contexts:
        cells = (
            "{:+.1f} [{:+.1f}, {:+.1f}]".format(*values)
            for _, values in scores_of(left[context] - right[context], settings)
        )
        lines.append(f"  {context:<12}" + "".join(f"{cell:<26}" for cell in cells))
    return "\n".join(line.rstrip() for line in lines)
