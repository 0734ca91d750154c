"""The package as users install it, away from the checkout. `make test-install` runs this."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(tmp_path, source):
    subprocess.run(["make", "-s", "-C", ROOT, "wheel"], check=True)
    address = next(ROOT.glob("dist/*.whl")).as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    uv, venv = ROOT / ".tools/bin/uv", tmp_path / "venv"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", venv]
    subprocess.run([*install, f"plurule-spark @ {address}"], check=True, cwd=tmp_path)
    assert not [*venv.glob("lib/*/site-packages/pyspark"), *venv.glob("lib/*/site-packages/delta")]
    subprocess.run([*install, f"plurule-spark[local] @ {address}"], check=True, cwd=tmp_path)
    result = subprocess.run([venv / "bin/plurule", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.strip().endswith(f"{tmp_path}/demo-workspace/report/index.html"), result.stderr
