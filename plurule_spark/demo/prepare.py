"""`prepare`: download Spark's packages, and record the Java classes that a job loads, for a quicker start."""

import io
import os
import tempfile
from contextlib import redirect_stdout

from plurule_spark import config
from plurule_spark.build.pipeline import build
from plurule_spark.build.stages.threads import threads
from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import UserError
from plurule_spark.spark import session
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace


def exercise_spark(job: Job, sample: str) -> None:
    """Do each kind of Spark work that the verbs do, with no model, so that Java loads its classes."""
    write_sample(sample)
    build(job, [f"{sample}/dumps"], [f"{sample}/rules.jsonl"], until="candidates")
    with job.writing():
        comments, candidates, folder = job.read("comments"), job.read("candidates"), job.table("threads").parts_folder
        job.write_parts("threads", threads(comments, candidates, folder, job.compute, {}, job.settings))
        job.table("threads").save(job.read("threads").where("depth = 0"), append=False, replace_where="depth = 0")


def prepare() -> str:
    archive, settings = session.CLASS_ARCHIVE, config.load("demo", ["spark.small_data=false"])
    if not os.access(archive.parent, os.W_OK):
        raise UserError(f"Cannot write to {archive.parent}. Run this as the user who installed plurule-spark.")
    recording, log = archive.with_suffix(".partial"), str(archive.with_suffix(".log"))
    recording.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="plurule-") as folder, redirect_stdout(io.StringIO()):
        job = Job(Workspace(folder), settings)
        with session.recording_classes(settings.spark, log, recording):
            exercise_spark(job, f"{folder}/sample")
    if not recording.exists():
        raise UserError(f"This Java recorded no classes; see {log}. Everything works without them.")
    # Only a whole file gets the name that sessions look for.
    recording.replace(archive)
    return f"Spark is ready. Its classes are in {archive}."
