import pytest

from plurule_spark import config
from plurule_spark.storage.job import Job
from plurule_spark.storage.workspace import Workspace


@pytest.fixture
def light_job(tmp_path):
    """A job that holds its workspace's lease, and starts no Spark."""
    job = Job(Workspace(tmp_path / "workspace"), config.load())
    with job.writing():
        yield job
