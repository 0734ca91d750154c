"""`delete-run`: remove a run from `runs`, `metrics` and `predictions`. Its responses stay."""

from plurule_spark.evaluate.results import find_run
from plurule_spark.evaluate.run import remove_run
from plurule_spark.progress import say
from plurule_spark.storage.job import Job


def delete_run(job: Job, name: str) -> None:
    job.workspace.require("instances")
    with job.writing():
        # Exact, or repeating the command would go on to delete another run of the same model.
        run = find_run(job.workspace, name, exact=True)
        remove_run(job, run.row)
    say(f"Deleted run {run.run_id}: {run.title} on {run.coverage}. Any responses stay in the cache.")
