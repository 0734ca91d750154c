"""Dumps, rules, images and workspace on SeaweedFS, with a standalone cluster. `make test-s3` runs this."""

import os
import shutil

import pytest

from plurule_spark import files
from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import UserError
from plurule_spark.spark import session
from plurule_spark.storage.lease import Lease
from tests.clusters import demo_build, instances_in, is_listening, running, standalone, wait_until
from tests.helpers import plurule, shared
from tests.servers import free_port


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    assert shutil.which("weed"), "needs SeaweedFS's `weed` on the PATH; conda-forge has it as seaweedfs"
    folder, port = tmp_path_factory.mktemp("weed"), free_port()
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports]
    command += [
        f"-s3.port={port}",
        f"-s3.port.grpc={free_port()}",
        "-s3.port.iceberg=0",
        "-volume.max=100",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
    ]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("AWS_ACCESS_KEY_ID", "tester")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "tester-secret")
        with running(command, folder / "weed.log", cwd=folder):
            wait_until(lambda: is_listening(port))
            system, _ = files.locate("s3://plurule")
            system.mkdir("plurule")
            write_sample(sample := str(tmp_path_factory.mktemp("sample")))
            system.put(f"{sample}/", "plurule/sample", recursive=True)
            yield "s3://plurule"


def test_one_writer_at_a_time(bucket):
    with Lease(f"{bucket}/lease"), pytest.raises(UserError, match="Another command"), Lease(f"{bucket}/lease"):
        pass
    files.create(f"{bucket}/once", b"first")
    with pytest.raises(FileExistsError):
        files.create(f"{bucket}/once", b"second")


def test_the_verbs_that_need_no_java_write_to_s3(bucket):
    for arguments, expected in [
        (["import", shared("released/val_dehydrated_clustered.json.zst")], "1,382"),
        (["eval", "--model", "baseline", "--split", "val"], "50.0"),
        (["rescore", "baseline"], "50.0"),
    ]:
        result = plurule(*arguments, "--workspace", f"{bucket}/imported")
        assert expected in result.stdout, result.stderr


def test_a_cluster_builds_on_s3_and_the_command_goes_on_from_there(bucket, finished_demo, tmp_path):
    workspace = f"{bucket}/workspace"
    options = {"jars.packages": ",".join([*session.PACKAGES, session.S3_PACKAGE])}
    options |= {"hadoop.fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"], "hadoop.fs.s3a.path.style.access": "true"}
    with (
        standalone(tmp_path) as cluster,
        cluster.submit("build", *demo_build(f"{bucket}/sample", workspace), options=options) as build,
    ):
        assert build.wait(1500) == 0, cluster.output()
    assert instances_in(workspace) == instances_in(finished_demo.place)
    for arguments, expected in [
        (["build", *demo_build(f"{bucket}/sample", workspace)], "Nothing to do"),
        (["eval", "--workspace", workspace, "--model", "baseline"], "50.0"),
        (["report", "--workspace", workspace], f"{workspace}/report/index.html"),
    ]:
        result = plurule(*arguments)
        assert expected in result.stdout, result.stderr
