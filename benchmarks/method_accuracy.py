"""Does `method.name` alone train well? Times are CPU seconds of this process, on one thread.

python benchmarks/method_accuracy.py gains CIFAR10 [--methods A B] [--epochs 10]   each against the untrained encoder
python benchmarks/method_accuracy.py lightly CIFAR10 [--epochs 2] [--seeds 3]      lightly's SimCLR beside ours

CIFAR10 is anything that `data.name=images` reads. `lightly` needs the packages in peers.txt.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from mi_ray.config.base import FromFile
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.methods.configs import METHODS
from mi_ray.trainables.encoder import run
from mi_ray.tune.execution import keep_freed_memory

LIGHTLY = FromFile.at("lightly_loop:train", Path(__file__).absolute().parents[1] / "examples/methods")
GAIN = 5  # points of k-NN accuracy


def trial(options, **settings):
    base = {"data.name": "images", "data.path": options.images, "measure.only": "knn,rankme,collapse"}
    config = resolve_config(EncoderTrial, base | {"train.epochs": options.epochs} | settings)
    started = time.process_time()
    (row,) = run(config).rows
    return row | {"knn": 100 * row["knn_accuracy"], "seconds": time.process_time() - started}


def gains(options):
    untrained = trial(options, **{"train.epochs": 0})
    print(
        f"{untrained['n_train']:,} training and {untrained['n_test']:,} test images, {options.epochs} epochs"
    )
    print("| Method | k-NN (%) | Gain | RankMe | Seconds | Target |\n| --- | --- | --- | --- | --- | --- |")
    print(f"| untrained | {untrained['knn']:.1f} | | {untrained['rankme']:.0f} | | |", flush=True)
    for name in options.methods:
        row = trial(options, method=name)
        gain = row["knn"] - untrained["knn"]
        verdict = "met" if gain >= GAIN and not row["collapsed"] else "missed"
        cells = f"{row['knn']:.1f} | {gain:+.1f} | {row['rankme']:.0f} | {row['seconds']:.0f} | {verdict}"
        print(f"| `{name}` | {cells} |", flush=True)


def lightly(options):
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"
    sides = {"mi-ray": {"name": "simclr", "head_norm": "all"}, "lightly": LIGHTLY}
    for method in sides.values():  # imports are not timed
        trial(options, method=method, **{"data.limit": 64})
    rows = {name: [] for name in sides}
    for seed in range(options.seeds):
        for name, method in sides.items():
            rows[name].append(row := trial(options, method=method, seed=seed))
            print(f"{name}, seed {seed}: {row['knn']:.1f}% in {row['seconds']:.0f} s", flush=True)
    knn, seconds = (
        np.array([[row[key] for row in side] for side in rows.values()]) for key in ("knn", "seconds")
    )
    low, high = stats.ttest_ind(*knn).confidence_interval()
    print(f"Ours minus lightly's: {knn[0].mean() - knn[1].mean():+.1f} points ({low:+.1f} to {high:+.1f})")
    print(f"lightly takes {seconds[1].sum() / seconds[0].sum():.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["gains", "lightly"])
    parser.add_argument("images", type=os.path.abspath)
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.epochs = options.epochs or {"gains": 10, "lightly": 2}[options.what]
    keep_freed_memory()
    torch.set_num_threads(1)
    {"gains": gains, "lightly": lightly}[options.what](options)
