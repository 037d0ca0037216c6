"""Tiny runs whose numbers are kept in fixtures/golden.json, so that no number changes by accident.

A value changes only on purpose, in a commit that says why. To record again:

    python -m tests.golden                          # every case
    python -m tests.golden 'encoder byol'           # one case, such as a new one
    python -m tests.golden 'encoder *:rows.mi_*'    # CASE:KEY, each a shell pattern

Values that still agree are left as they are, so the diff shows just what changed.
"""

import json
import math
import sys
from contextlib import chdir
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mi_ray
from mi_ray.config.resolve import resolve_config
from mi_ray.plugins import resolve
from mi_ray.runtime import Runtime
from mi_ray.trainables import TRAINABLES
from mi_ray.trial import TrialContext

FILE = Path(__file__).parent / "fixtures/golden.json"
RELATIVE, ABSOLUTE = 1e-3, 1e-4
ABSOLUTE_BITS = 2e-3  # bits come from critics, which are trained in their turn
ABSOLUTE_READER = 0.05  # the label reader also chooses among fits, and rounding can tip a close choice

# Rounding differs between CPUs and grows with each step of training, so every run is only a few steps long.
ENCODER = {
    "data": {"n_train": 96, "n_val": 48, "n_test": 48, "size": 16},
    "encoder.name": "small_cnn_narrow",
    "train": {"epochs": 2, "batch_size": 32, "warmup": 0.34},
    "critic": {"batch_size": 16, "steps": 5, "lr": 0.001},
    "measure": {"tasks": "color", "view_images": 32, "views": 2},
}
# For most cases: Adam makes a whole step of a gradient that is only rounding.
SGD = {"train.optimizer": "sgd", "train.lr": 0.005}
BIT_MASKING = {
    "code_length": 8,
    "k": 3,
    "data": {"size": 12, "n_train": 48, "n_val": 12, "n_test": 15},
    "shifted.digits": {"n_train": 200, "n_val": 50, "n_test": 50, "classes": [0, 1]},
    "network.channels": 8,
    "train": {"epochs": 2, "batch_size": 16, "schedule": "decay"},
    "mask": {"games": 30, "fractions": [0.5]},
    "critic": {"steps": 2},
}
ESTIMATOR = {
    "data": {"sources": 2, "side": 8},
    "staircase": {"bits": [1, 2], "steps": 6},
    "critic": {"width": 16, "batch_size": 16, "lr": 0.002},
    "classical": {"rows": 100, "repeats": 3},
}


def trial(trainable, base, changes):
    """Each column of the trial's rows and of its curves, as a list."""
    kind, run = map(resolve, TRAINABLES[trainable])
    # Not every network has a precision key, and `auto` is bfloat16 on some CPUs.
    with chdir(FILE.parent), patch.object(Runtime, "precision", return_value="float32"):
        outcome = run(resolve_config(kind, base | changes), TrialContext(Runtime.detect("cpu")))
    columns = dict.fromkeys(name for row in outcome.rows for name in row)
    values = {f"rows.{name}": [row.get(name) for row in outcome.rows] for name in columns}
    for title, curve in outcome.curves.items():
        values |= {f"{title}.{name}": list(column) for name, column in curve.items()}
    return values


def estimate(dependence, rows=200, **options):
    x, noise = np.random.default_rng(0).standard_normal((2, rows, 2))
    if dependence == "labels":
        result = mi_ray.estimate_mi(
            x, labels=np.digitize(x[:, 0] + 0.5 * noise[:, 0], [-0.5, 0.5]), **options
        )
    else:
        signal = 0.3 * (x + x * x) if dependence == "bent" else x
        result = mi_ray.estimate_mi(x, signal + 0.3 * noise, **options)
    values = {
        name: [value] for name, value in result.to_dict().items() if name not in ("details", "warnings")
    }
    # The critics' names are only for display; a critic that is added or changed shows in their scores.
    if dependence != "labels" and (scores := result.details.get("validation_bits")):
        values["validation_bits"] = sorted(scores.values())
    numbers = {name: value for name, value in result.details.items() if isinstance(value, int | float)}
    return values | {f"details.{name}": [value] for name, value in numbers.items()}


encoder = partial(partial, trial, "encoder", ENCODER)
estimator = partial(partial, trial, "estimator", ESTIMATOR)
CASES = {
    "encoder untrained": encoder(
        {"train": {"epochs": 0, "pairing": "none"}, "measure.validation": True}
        | {"measure": {"view_images": 32, "views": 2}}
    ),
    "encoder simclr": encoder({"train.lr": 0.0005}),
    "encoder class": encoder({"train.pairing": "class:digit"} | SGD),
    "encoder supcon": encoder({"train.pairing": "supcon"} | SGD),
    "encoder negatives": encoder(
        {"negatives": {"name": "noise", "n_train": 32}, "train.optimizer": "lars", "train.lr": 0.05}
    ),
    "encoder byol": encoder({"train.loss": "byol"} | SGD),
    # Weights must move far for the teacher to show in the loss; too far for the measures to be steady.
    "encoder byol teacher": encoder(
        {"train.loss": "byol", "measure.only": "collapse"} | SGD | {"train.lr": 0.05, "train.epochs": 3}
    ),
    "encoder vicreg": encoder({"train.loss": "vicreg"} | SGD | {"train.lr": 0.0005}),
    "encoder plug-in": encoder({"train.loss": "golden_plugin:loss"} | SGD),
    "bit_masking": partial(trial, "bit_masking", BIT_MASKING, {}),
    **{
        f"estimator {name}": estimator({"estimator": name})
        for name in ("dv", "nwj", "infonce", "js", "mine", "smile-5", "fdime", "ksg", "gaussian")
    },
    "estimator flow": estimator({"through": "realnvp", "critic.name": "separable"}),
    "estimator encoder": estimator(
        {"data.domain": "image", "through": "encoder", "encoder.name": "small_cnn_narrow"}
        | {"classifier": {"steps": 6, "batch_size": 16}, "critic.name": "bilinear"}
    ),
    "estimate auto": partial(estimate, "bent", rows=400),  # a network wins here
    "estimate auto labels": partial(estimate, "labels"),
    "estimate infonce": partial(estimate, "linear", estimator="infonce", critic="bilinear"),
    "estimate ksg": partial(estimate, "linear", estimator="ksg"),
    "estimate gaussian": partial(estimate, "linear", estimator="gaussian"),
}


def computed(case):
    """Key -> list of values, as JSON holds them."""
    return json.loads(json.dumps(CASES[case](), default=lambda number: number.item()))


def agree(key, recorded, values):
    absolute = ABSOLUTE_BITS if key.endswith("bits") else ABSOLUTE
    if "mi_label" in key or ("mi_class" in key and "network" not in key and "train" not in key):
        absolute = ABSOLUTE_READER

    def close(old, new):
        if type(old) is float and type(new) in (int, float):
            return math.isclose(old, new, rel_tol=RELATIVE, abs_tol=absolute)
        return old == new

    return values is not None and len(recorded) == len(values) and all(map(close, recorded, values))


def record(patterns):
    golden = json.loads(FILE.read_text()) if FILE.exists() else {}
    for pattern in patterns:
        cases, _, keys = pattern.partition(":")
        chosen = [case for case in CASES if fnmatchcase(case, cases)] or sys.exit(f"No case is {cases!r}.")
        for case in chosen:
            kept, now = golden.setdefault(case, {}), computed(case)
            for key in [key for key in kept | now if fnmatchcase(key, keys or "*")]:
                if key not in now:
                    del kept[key]
                elif key not in kept or not agree(key, kept[key], now[key]):
                    kept[key] = [
                        float(f"{value:.7g}") if type(value) is float else value for value in now[key]
                    ]
    blocks = [
        f' "{case}": {{\n'
        + ",\n".join(f'  "{key}": {json.dumps(values)}' for key, values in golden[case].items())
        for case in CASES
        if case in golden
    ]
    FILE.write_text("{\n" + "\n },\n".join(blocks) + "\n }\n}\n")


if __name__ == "__main__":
    record(sys.argv[1:] or ["*"])
