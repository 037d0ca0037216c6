"""The time that `--dry-run` forecasts, beside the time that three sweeps then take.

python benchmarks/cost_forecast.py

Everything runs in this process on one thread, and the clock is CPU time, so a busy machine changes little.
Start-up and the report, for which the forecast adds a constant, are left out on both sides.
"""

import logging
import tempfile
import time
from unittest.mock import patch

import torch

from mi_ray import Sweep
from mi_ray.running import forecast
from mi_ray.tune import timing
from mi_ray.tune.execution import keep_freed_memory
from mi_ray.tune.launch import Launch

SMALL = {
    "data": {"n_train": 2048, "n_val": 256, "n_test": 512},
    "train.epochs": 3,
    "measure.only": "probe,knn",
}
SWEEPS = [
    Sweep(
        "batch sizes and widths",
        SMALL,
        {"train.batch_size": [32, 256], "encoder.name": ["small_cnn", "small_cnn_narrow"]},
        control=True,
    ),
    Sweep(
        "one training, three critics",
        SMALL | {"train.epochs": 6, "measure.only": "probe,mi_simclr", "measure.view_images": 256},
        {"critic.steps": [30, 100, 200]},
    ),
    Sweep(
        "an ablation of methods",
        SMALL | {"method.name": "simclr", "train.epochs": 2},
        ablate={"byol": {"method.name": "byol"}, "longer": {"train.epochs": 6}},
    ),
]


def compare(sweep, out, seeds):
    run = sweep.prepare(out, "laptop", {"seeds": seeds}, Launch(ray=False))
    expected = run.forecast()
    start = time.process_time()
    with patch("mi_ray.analysis.report.write_report"):
        run.execute()
    took = time.process_time() - start
    print(
        f"{sweep.name}, from {expected.basis}: {expected.likely:.0f} s ({expected.low:.0f} to {expected.high:.0f}); "
        f"it took {took:.0f} s, so the forecast is off by {expected.likely / took - 1:+.0%}"
    )


if __name__ == "__main__":
    logging.getLogger("mi_ray").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    keep_freed_memory()
    timing.now = time.process_time
    forecast.timed_apart = lambda parts, cpus, gpus: list(timing.timed_here(parts, gpus))
    forecast.START_SECONDS[False] = 0
    for sweep in SWEEPS:
        with tempfile.TemporaryDirectory() as out:
            compare(sweep, out, seeds=1)
            compare(sweep, out, seeds=2)
