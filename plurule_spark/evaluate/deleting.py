"""`delete-run`: remove a run from `runs`, `metrics` and `predictions`. Its responses stay."""

from plurule_spark.evaluate.attempts import forget_attempts
from plurule_spark.evaluate.results import find_run, saved_runs
from plurule_spark.evaluate.run import write_rows, write_runs
from plurule_spark.progress import say
from plurule_spark.storage.job import Job


def delete_run(job: Job, name: str) -> None:
    job.workspace.require("instances")
    with job.writing():
        run = find_run(job.workspace, name)
        forget_attempts(job.workspace, run.run_id)
        # First, so that no run is ever shown without its other rows.
        write_runs(job, [other for other in saved_runs(job.workspace) if other.run_id != run.run_id])
        for table in ("metrics", "predictions"):
            write_rows(job, table, run.row, [])
    say(f"Deleted run {run.run_id}: {run.title} on {run.coverage}. Any responses stay in the cache.")
