"""The package as users install it, away from the checkout. `make test-install` runs this."""

import subprocess
import sys

from tests.helpers import ROOT


def test_the_demo_runs_from_the_wheel_and_from_a_git_url(tmp_path):
    subprocess.run(["make", "-s", "-C", ROOT, "wheel"], check=True)
    wheel, uv, venv = next(ROOT.glob("dist/*.whl")).as_uri(), ROOT / ".tools/bin/uv", tmp_path / "venv"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", venv, "--reinstall-package", "plurule-spark"]
    subprocess.run([*install, f"plurule-spark @ {wheel}"], check=True, cwd=tmp_path)
    assert not [*venv.glob("lib/*/site-packages/pyspark"), *venv.glob("lib/*/site-packages/delta")]
    for name, address in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
        (folder := tmp_path / name).mkdir()
        subprocess.run([*install, f"plurule-spark[local] @ {address}"], check=True, cwd=tmp_path)
        result = subprocess.run([venv / "bin/plurule", "demo"], cwd=folder, capture_output=True, text=True)
        assert result.stdout.strip().endswith(f"{folder}/demo-workspace/report/index.html"), result.stderr
