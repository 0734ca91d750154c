import tarfile

import pytest

from tests.helpers import ROOT


@pytest.fixture
def folder(tmp_path):
    """A workspace of the demo's instances, with a run of `baseline` and one of `openai/scripted`."""
    with tarfile.open(ROOT / "tests/storage/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"
