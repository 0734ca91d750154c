import shutil
import time

import pytest

from plurule_spark import config
from plurule_spark.api import PluRule
from plurule_spark.demo.run import demo
from plurule_spark.release.importing import save_release
from plurule_spark.schema.instance import Instance
from plurule_spark.sources.archive.client import Archive
from plurule_spark.spark import session
from tests.helpers import shared


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share a costly fixture in one worker, so that it is made once."""
    for item in items:
        if {"finished_demo", "mapped"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("demo"))
        else:
            item.add_marker(pytest.mark.xdist_group(item.path.name))


@pytest.fixture(autouse=True)
def no_real_archive(monkeypatch):
    """A test that forgets to set archive.url fails, and does not reach the real service."""
    connect = Archive.__init__

    def on_loopback_only(archive, settings):
        assert settings.url.startswith("http://127.0.0.1:")
        connect(archive, settings)

    monkeypatch.setattr(Archive, "__init__", on_loopback_only)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    return session.start(
        config.load(None, ["spark.memory=2g"]).spark, str(tmp_path_factory.mktemp("spark") / "spark.log")
    )


@pytest.fixture
def job(spark, tmp_path):
    """A job that holds its workspace's lease. It finds the running session, and writes small tables without it."""
    job = PluRule(tmp_path / "workspace").job()
    with job.writing():
        yield job


@pytest.fixture(scope="session")
def finished_demo(spark, tmp_path_factory):
    """The demo, run once with its real models. Tests that write take `demo_copy`."""
    project = PluRule(tmp_path_factory.mktemp("demo") / "work space[1]", "demo", spark=spark)
    demo(project)
    return project


@pytest.fixture
def demo_copy(finished_demo, tmp_path):
    return shutil.copytree(finished_demo.place, tmp_path / "workspace")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The authors' train and validation splits, with the baseline's scores."""
    project = PluRule(tmp_path_factory.mktemp("released"))
    project.import_release(shared("released"))
    project.evaluate("baseline", split="val")
    return project


@pytest.fixture(scope="session")
def mapped(released, spark, tmp_path_factory):
    """Sixty subreddits of the release, placed on the maps with their own clusters."""
    project = PluRule(tmp_path_factory.mktemp("mapped"), settings={"cluster.epochs": 60}, spark=spark)
    one_each = {row.subreddit: row for row in released.workspace.rows("instances", Instance, split="val")}
    with (job := project.job()).writing():
        save_release(job, list(one_each.values())[:60], time.monotonic(), {"release": {}})
    project.cluster(keep=True)
    return project
