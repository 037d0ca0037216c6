"""The error of `estimate_mi` on 28 pairs with known MI from 0 to 8 bits, beside the peers of `estimate_peers.py`.

    python benchmarks/estimate_accuracy.py accuracy [--estimators auto cca weighted-kl] [--seeds 3]
    python benchmarks/estimate_accuracy.py null | coverage | scaling | waiting

Accuracy runs are appended to --log, and a second call resumes from it.
Times are CPU seconds, except in `waiting`, which reads the clock and needs an idle machine.
"""

import resource
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from estimate_runs import Sample, parser_for, print_table, run, timed, warm_up
from estimate_tasks import TASKS

from mi_ray import estimate_mi


def _sample(task, seed):
    return Sample(*task.sample(10_000, seed), task.bits)


def accuracy(options):
    runs = run({name: partial(_sample, task) for name, task in TASKS.items()}, options)
    print_table(runs)
    runs["band"] = pd.cut(runs.truth, [0, 2, 4, 6, 8], include_lowest=True)
    runs["family"] = ["unseen" if TASKS[name].unseen else "seen" for name in runs.task]
    for group in ("band", "family"):
        print("Mean absolute error, bits")
        print(runs.pivot_table("error", group, "estimator", observed=True, margins=True).round(3), "\n")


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
    parser = parser_for(__doc__, TASKS, "results/estimate_accuracy.jsonl", ["auto", "ksg"])
    parser.add_argument("part", choices=parts, nargs="?", default="accuracy")
    arguments = parser.parse_args()
    warm_up()
    parts[arguments.part](arguments)
