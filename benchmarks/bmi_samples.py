"""Writes 10,000 rows of each of the 40 tasks of Czyż et al. (2023), for `estimate_bmi.py`.

Their package needs numpy 1, so run this in an environment of its own:

    pip install benchmark-mi==0.1.3 "jax<0.4.24" "jaxlib<0.4.24" "scipy<1.12"
    python benchmarks/bmi_samples.py results/bmi [SEEDS]
"""

import sys
from pathlib import Path

import numpy as np
from bmi.benchmark import BENCHMARK_TASKS

if __name__ == "__main__":
    folder, seeds = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3
    folder.mkdir(parents=True, exist_ok=True)
    for name, task in BENCHMARK_TASKS.items():
        x, y = zip(*(task.sample(10_000, seed) for seed in range(seeds)), strict=True)
        np.savez(folder / f"{name}.npz", x=x, y=y, bits=task.mutual_information / np.log(2))
