import json
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[1]
FOLDERS = ("mi_ray", "analysis", "sweeps", "trainables")


@pytest.mark.slow
def test_the_wheel_holds_every_source_file_under_one_name(tmp_path):
    source, skipped = tmp_path / "source", shutil.ignore_patterns("__pycache__")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        path.relative_to(source).as_posix().removeprefix("mi_ray/")
        for folder in FOLDERS
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == {f"mi_ray/{name}" for name in expected}


def loaded_by(code, tmp_path):
    check = "import sys; print(*(name for name in ('torch', 'ray', 'pandas') if name in sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{check}"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.slow
def test_help_and_planning_load_neither_torch_nor_ray(tmp_path):
    command = "from mi_ray.cli.main import app; app({}, standalone_mode=False)"
    assert loaded_by(command.format(["list"]), tmp_path) == ""
    planning = loaded_by(
        command.format(["run", "infomin", "--preset", "smoke", "--dry-run", "--no-timing"]), tmp_path
    )
    assert planning in ("", "pandas")


def test_the_cluster_examples_are_well_formed():
    folder = ROOT / "examples/cluster"
    schema = json.loads(
        Path(find_spec("ray").origin).with_name("autoscaler").joinpath("ray-schema.json").read_text()
    )
    jsonschema.validate(yaml.safe_load((folder / "ray-up.yaml").read_text()), schema)
    cluster = yaml.safe_load((folder / "kuberay.yaml").read_text())["spec"]["rayClusterSpec"]
    assert (
        cluster["authOptions"] == {"mode": "token"} and cluster["rayVersion"]
    )  # KubeRay wants them together
    assert cluster["enableInTreeAutoscaling"] or all(
        group["replicas"] for group in cluster["workerGroupSpecs"]
    )
    subprocess.run(["bash", "-n", folder / "slurm.sh"], check=True)
