"""What the benchmarks of `estimate_mi` share: their options, their logged runs and their table.

A task is a function from a seed to a `Sample`. A whole benchmark is then:

    options = parser_for(__doc__, TASKS, "results/mine.jsonl").parse_args()
    print_table(run(TASKS, options), allowed=lambda truth: 0.1 * truth)

Each run is appended to --log, and a second call resumes from it. Times are CPU seconds.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from estimate_peers import PEERS

from mi_ray import estimate_mi


@dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    bits: float  # the truth
    options: dict = field(default_factory=dict)  # for `estimate_mi`, such as groups. Peers do not get them


def parser_for(description, tasks, log, estimators=("auto",)):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--estimators", choices=["auto", *PEERS], nargs="+", default=list(estimators))
    parser.add_argument("--tasks", choices=list(tasks), nargs="+", default=list(tasks), metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--log", type=Path, default=Path(log))
    return parser


def warm_up():
    logging.getLogger("mi_ray").setLevel(logging.ERROR)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser loads much of torch: keep that out of the times


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def run(tasks, options):
    """One row for each logged run of the chosen tasks, after making those that the log lacks."""
    warm_up()
    options.log.parent.mkdir(parents=True, exist_ok=True)
    options.log.touch()
    runs = [json.loads(line) for line in options.log.read_text().splitlines()]
    done = {(logged["estimator"], logged["task"], logged["seed"]) for logged in runs}
    for seed in range(options.seeds):
        for name in options.tasks:
            missing = [estimator for estimator in options.estimators if (estimator, name, seed) not in done]
            sample = tasks[name](seed) if missing else None
            for estimator in missing:
                result, seconds = timed(_estimate, estimator, sample, seed)
                key = {"estimator": estimator, "task": name, "seed": seed}
                runs.append(key | {"truth": float(sample.bits), "seconds": seconds} | result)
                with options.log.open("a") as log:
                    print(json.dumps(runs[-1]), file=log)
    table = pd.DataFrame(runs)
    return table[table.task.isin(options.tasks)].assign(error=lambda it: (it.bits - it.truth).abs())


def _estimate(estimator, sample, seed):
    if estimator != "auto":
        x, y = (np.asarray(side, float).reshape(len(side), -1) for side in (sample.x, sample.y))
        return {"bits": float(PEERS[estimator](x, y, seed))}
    result = estimate_mi(sample.x, sample.y, seed=seed, **sample.options).to_dict()
    details = result.pop("details")
    return result | {
        "bits": result.pop("mi_bits"),
        "estimator": "auto",
        "critics": details.get("critics"),
        "plug_in": details.get("plug_in"),
    }


def print_table(runs, allowed=None):
    """Each task's mean reading, then each estimator's errors. `allowed(truth)` is the target, in bits."""
    readings = runs.pivot_table("bits", "task", "estimator", sort=False)
    readings.insert(0, "truth", runs.groupby("task").truth.mean())
    columns = {"runs": ("bits", "size"), "finite": ("bits", "count"), "mean_error": ("error", "mean")}
    columns |= {
        "median_error": ("error", "median"),
        "worst_error": ("error", "max"),
        "median_seconds": ("seconds", "median"),
    }
    ours = runs[runs.estimator == "auto"]
    readings["worst error of auto"] = ours.groupby("task").error.max()
    if allowed:
        runs = runs.assign(on_target=runs.error <= runs.truth.map(allowed))
        columns["on_target"] = ("on_target", "sum")
    print(readings.round(2).to_string(), "\n")
    print(runs.groupby("estimator").agg(**columns).round(3).to_string(), "\n")
    if len(ours):
        print(f"low_bits above the truth: {(ours.low_bits > ours.truth).sum()} of {len(ours)}\n")
