"""How much one worker's memory grows over a long sweep.

python -m benchmarks.worker_memory [TRIALS] [--no-ray]

The trials take turns among five methods, one of them a plug-in that keeps 8 MiB in a global, and two batch sizes.
Each notes its process's resident memory as it measures. The first ten are compared with the last ten.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.small_sweeps import Command, write_sweep

PLUGINS = """
import torch, mi_ray

BANK = torch.ones(2**21)

class Banked(mi_ray.Method):
    def __init__(self, backbone, width):
        super().__init__()
        self.backbone = backbone

    def forward(self, views, labels):
        return BANK[0] * (self.backbone(views[0]) - self.backbone(views[1])).square().mean()
"""
NOTE = """
import os, psutil

def memory(features):
    with open(os.environ["MEMORY_LOG"], "a") as log:
        print(os.getpid(), psutil.Process().memory_info().rss / 2**20, file=log)
    return 0.0
"""
METHODS, BATCH_SIZES = ["simclr", "byol", "moco", "vicreg", "mine:Banked"], [16, 64]
ROUND = len(METHODS) * len(BATCH_SIZES)


def main(folder: Path, trials: int, without_ray: bool) -> None:
    (folder / "mine.py").write_text(PLUGINS)
    (folder / "note.py").write_text(NOTE)
    grid = {"method.name": METHODS, "train.batch_size": BATCH_SIZES}
    sweep = write_sweep(folder, {"measure.custom": "note:memory"}, grid=grid, seeds=trials // ROUND)
    one_worker = ["--no-ray"] if without_ray else ["--no-dashboard", "--cpus-per-trial", os.cpu_count()]
    env = {"MEMORY_LOG": str(folder / "memory"), "RAY_worker_niceness": "0"}
    with Command(folder, "run", sweep, "--out", "out", *one_worker, env=env) as run:
        assert run.process.wait() == 0, run.output
    processes, mib = np.loadtxt(folder / "memory").T
    assert len(set(processes)) == 1 and len(mib) == trials, "one worker should have run every trial"
    rounds = mib.reshape(-1, ROUND).mean(1)
    print(f"MiB, the mean of each {ROUND} trials: {' '.join(f'{each:.0f}' for each in rounds)}")
    print(f"Over {trials} trials, it grew by {rounds[-1] / rounds[0] - 1:.1%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(next(filter(str.isdigit, sys.argv[1:]), 200)), "--no-ray" in sys.argv)
