"""The error of `estimate_mi` on pairs with known MI, beside KSG and torch-mist at its defaults.

    python benchmarks/estimate_accuracy.py accuracy [--estimators auto ksg torch-mist] [--seeds 3]
    python benchmarks/estimate_accuracy.py null | coverage | scaling | waiting

Accuracy runs are appended to --log, and a second call resumes from it. torch-mist is no dependency of
mi-ray: `pip install --no-deps torch-mist==0.2.17 pyro-ppl pyro-api opt_einsum`.
Run one copy at a time: torch-mist's temporary files collide.
Times are CPU seconds, except in `waiting`, which reads the clock and needs an idle machine.
"""

import argparse
import contextlib
import io
import json
import logging
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from estimate_tasks import TASKS

from mi_ray import estimate_mi
from mi_ray.mi.classical import ksg


def run_auto(x, y, seed):
    result = estimate_mi(x, y, seed=seed)
    return {"bits": result.mi_bits, "low_bits": result.low_bits, "critics": result.details["critics"]}


def run_ksg(x, y, seed):
    return {"bits": ksg(x, y, k=5) / np.log(2)}


def run_torch_mist(x, y, seed):
    import torch_mist

    torch.manual_seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        nats, _ = torch_mist.estimate_mi((x.astype("f4"), y.astype("f4")), verbose=False)
    return {"bits": float(nats) / np.log(2)}


ESTIMATORS = {"auto": run_auto, "ksg": run_ksg, "torch-mist": run_torch_mist}


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def accuracy(options):
    options.log.parent.mkdir(parents=True, exist_ok=True)
    options.log.touch()
    runs = [json.loads(line) for line in options.log.read_text().splitlines()]
    done = {(run["estimator"], run["task"], run["seed"]) for run in runs}
    for seed in range(options.seeds):
        for estimator in options.estimators:
            for name in options.tasks:
                if (estimator, name, seed) not in done:
                    result, seconds = timed(ESTIMATORS[estimator], *TASKS[name].sample(10_000, seed), seed)
                    runs.append(
                        {"estimator": estimator, "task": name, "seed": seed, "seconds": seconds} | result
                    )
                    with options.log.open("a") as log:
                        print(json.dumps(runs[-1]), file=log)
    summarise(pd.DataFrame(runs))


def summarise(runs):
    runs["truth"] = [TASKS[name].bits for name in runs.task]
    runs["error"] = (runs.bits - runs.truth).abs()
    runs["band"] = pd.cut(runs.truth, [0, 2, 4, 6, 8], include_lowest=True)
    runs["family"] = ["unseen" if TASKS[name].unseen else "seen" for name in runs.task]
    print(runs.pivot_table("bits", ["truth", "task", "family"], "estimator").round(2).to_string(), "\n")
    for group in ("band", "family"):
        print("Mean absolute error, bits")
        print(runs.pivot_table("error", group, "estimator", observed=True, margins=True).round(3), "\n")
    columns = {"runs": ("bits", "size"), "finite": ("bits", "count"), "worst_error": ("error", "max")}
    columns |= {"median_error": ("error", "median"), "median_seconds": ("seconds", "median")}
    print(runs.groupby("estimator").agg(**columns).round(3))
    if "low_bits" in runs:
        print(f"\nlow_bits above the truth: {(runs.low_bits > runs.truth).sum()} of {runs.low_bits.count()}")


def null(options):
    for rows, width in ((50, 5), (200, 1), (200, 20), (200, 2000), (1000, 200), (10_000, 1000)):
        bits = []
        for seed in range(options.seeds):
            x, y = np.random.default_rng(seed).standard_normal((2, rows, width))
            bits.append(estimate_mi(x, y, seed=seed).mi_bits)
        print(
            f"{rows} rows, {width} columns a side: largest |estimate| {np.abs(bits).max():.3f} bit",
            flush=True,
        )


def coverage(options):
    """On tasks that the critics fit well: a large gap would hide an interval that is too narrow."""
    for rows in (50, 200, 1000):
        above = []
        for name in ("weak-gaussian", "student-t", "clusters", "warped-gaussian"):
            for seed in range(options.seeds):
                above.append(
                    estimate_mi(*TASKS[name].sample(rows, seed), seed=seed).low_bits > TASKS[name].bits
                )
        print(f"{rows} rows: low_bits above the truth in {sum(above)} of {len(above)} runs", flush=True)


def scaling(options):
    task = TASKS["student-t"]
    for rows in (1000, 10_000, 100_000, 1_000_000):
        result, seconds = timed(estimate_mi, *task.sample(rows, 0))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{rows} rows: {result.mi_bits:.3f} for {task.bits} bits, {seconds:.1f} s, {peak:.1f} GiB",
            flush=True,
        )


def waiting(options):
    seconds = []
    for name in options.tasks:
        x, y = TASKS[name].sample(10_000, 0)
        start = time.perf_counter()
        estimate_mi(x, y)
        seconds.append(time.perf_counter() - start)
        print(f"{name}: {seconds[-1]:.1f} s", flush=True)
    print(f"Median, with {torch.get_num_threads()} threads: {np.median(seconds):.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, null, coverage, scaling, waiting)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts, nargs="?", default="accuracy")
    parser.add_argument("--estimators", choices=ESTIMATORS, nargs="+", default=["auto", "ksg"])
    parser.add_argument("--tasks", choices=TASKS, nargs="+", default=list(TASKS), metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--log", type=Path, default=Path("results/estimate_accuracy.jsonl"))
    arguments = parser.parse_args()
    logging.getLogger("mi_ray").setLevel(logging.ERROR)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser loads much of torch: keep that out of the times
    parts[arguments.part](arguments)
