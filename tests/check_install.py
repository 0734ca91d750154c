"""The package as users install it, away from the checkout. `make test-install` runs this."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tests.test_light_install import check_light_verbs, check_missing_extras

UV = ROOT / ".tools/bin/uv"


@pytest.fixture(scope="module")
def wheel():
    subprocess.run(["make", "-s", "-C", ROOT, "wheel"], check=True)
    return next(ROOT.glob("dist/*.whl")).as_uri()


def install(requirement, venv):
    subprocess.run([UV, "venv", "--quiet", "--allow-existing", "--python", sys.executable, venv], check=True)
    command = [UV, "pip", "install", "--quiet", "--python", venv, "--reinstall-package", "plurule-spark", requirement]
    subprocess.run([*command, "--compile-bytecode"], check=True, cwd=venv)


def test_without_extras_it_is_under_1_gb_and_scores_a_served_model(wheel, finished_demo, tmp_path):
    install(f"plurule-spark @ {wheel}", venv := tmp_path / "venv")
    (packages,) = venv.glob("lib/*/site-packages")
    assert not [name for name in ("pyspark", "delta", "torch", "transformers") if (packages / name).exists()]
    assert (packages / "plurule_spark/py.typed").exists()
    size = sum(path.stat().st_size for path in packages.rglob("*") if path.is_file())
    print(f"The light install takes {size / 1e6:.0f} MB.")
    assert size < 1e9
    check_light_verbs(finished_demo, tmp_path, venv / "bin/python", hidden=[])
    check_missing_extras(tmp_path, venv / "bin/python", hidden=[])


def test_the_demo_runs_from_the_wheel_and_from_a_git_url(wheel, tmp_path):
    venv = tmp_path / "venv"
    for name, address in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
        (folder := tmp_path / name).mkdir()
        install(f"plurule-spark[local] @ {address}", venv)
        result = subprocess.run([venv / "bin/plurule", "demo"], cwd=folder, capture_output=True, text=True)
        assert result.stdout.strip().endswith(f"{folder}/demo-workspace/report/index.html"), result.stderr
