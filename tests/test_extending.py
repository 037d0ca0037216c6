"""A new metric, estimator or sweep takes one file and at most one registering line. Tried on a copy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mi_ray

METRIC = """
def mean_norm(features):
    return {"mean_norm": float(features.clean["test"].norm(dim=1).mean())}
"""
ESTIMATOR = """
from mi_ray.mi.bounds import nwj

def tuba(scores):
    return nwj(scores + 1)

def correlation(x, y):
    import numpy as np
    return -np.log(1 - np.corrcoef(x[:, 0], y[:, 0])[0, 1] ** 2) / 2
"""
SWEEP = '''"""Does TUBA work?"""
from mi_ray import Sweep

base = {"staircase": {"bits": [1], "steps": 4}, "critic.width": 8, "data.sources": 1}
sweep = Sweep("trying", base, {"estimator": ["tuba", "correlation"]}, trainable="estimator", report="estimators")
'''
LINES = {
    (
        "config/measures.py",
        "MEASURES = {",
    ): '"norm": Measure("mi_ray.metrics.norm:mean_norm", ("mean_norm",)),',
    (
        "config/estimator_names.py",
        "ESTIMATORS = {",
    ): '"tuba": Estimator("TUBA", "lower_bound", "new:tuba", "new:tuba"),'
    '"correlation": Estimator("Pearson", "plug_in", "new:correlation"),',
}
USE = """
import json, numpy as np, mi_ray.mi.new
from mi_ray import Sweep, estimate_mi

table = Sweep.load("trying").run("estimators", ray=False).set_index("estimator")
base = {"data": {"n_train": 32, "n_val": 16, "n_test": 16}, "train.epochs": 0, "measure.only": "norm"}
norm = Sweep(base=base).run("metric", ray=False)["mean_norm"][0]
x, noise = np.random.default_rng(0).standard_normal((2, 1000))
bits = [estimate_mi(x, x + noise, estimator=name).mi_bits for name in table.index]
print(json.dumps([table["mi_bits"]["correlation"], norm, *bits]))
"""


@pytest.mark.slow
def test_one_file_and_one_line(tmp_path):
    package = shutil.copytree(Path(mi_ray.__file__).parent, tmp_path / "mi_ray")
    for name, code in (("metrics/norm.py", METRIC), ("mi/new.py", ESTIMATOR), ("sweeps/trying.py", SWEEP)):
        (package / name).write_text(code)
    for (name, opening), line in LINES.items():
        (package / name).write_text((package / name).read_text().replace(opening, opening + line))
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    one_bit, norm, *half_bits = json.loads(done.stdout)
    assert abs(one_bit - 1) < 0.1 and norm > 0 and all(abs(bits - 0.5) < 0.2 for bits in half_bits)
    assert "TUBA" in (tmp_path / "estimators/report.html").read_text()
