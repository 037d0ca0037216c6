"""CPU time of `mi-ray correlate` and of its parts, on one thread.

python benchmarks/correlate_speed.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mi_ray.analysis.stats.variation import explained_variation
from mi_ray.tables.arrays import read_array


def seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def command_seconds(*arguments):
    before = os.times()
    command = [sys.executable, "-m", "mi_ray", "correlate", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def metrics_table(rng, rows):
    accuracy = rng.uniform(size=(rows, 1))
    frame = pd.DataFrame(accuracy + rng.normal(size=(rows, 12))).add_prefix("metric_")
    return frame.assign(accuracy=accuracy, family=rng.choice(list("abcdefghij"), rows))


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for rows, options in [(1000, []), (1000, ["--by", "family"]), (10_000, [])]:
            metrics_table(rng, rows).to_csv(path)
            print(f"correlate, {rows} × 12", *options, f"{command_seconds(path, *options):.2f} s")
        np.savetxt(path, rng.normal(size=(10_000, 512)), delimiter=",", fmt="%.6f")
        ours, plain = seconds(read_array, path), seconds(pd.read_csv, path)
        print(f"read 10000 × 512 numbers from CSV: {ours:.2f} s (pandas.read_csv alone: {plain:.2f} s)")
    frame = metrics_table(rng, 10_000)
    axes = ["family", *frame.columns[:5]]
    print(f"variation, 10000 rows, 6 axes: {seconds(explained_variation, frame, 'accuracy', axes):.2f} s")


if __name__ == "__main__":
    main()
