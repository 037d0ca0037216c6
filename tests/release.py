"""Writes down what a release offers to programs. tests/test_release.py holds later code to it.

    PYTHONPATH=CHECKOUT python -P tests/release.py > tests/fixtures/release-VERSION.json

Add a file for each release, and change none.
"""

import ast
import inspect
import io
import json
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from logging import Logger
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

import numpy as np
import pandas as pd
import typer

import mi_ray
from mi_ray.analysis.page import Page
from mi_ray.cli.main import app, main
from mi_ray.config.resolve import fields_of
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES

IMAGES = {"size": 16, "n_train": 48, "n_val": 32, "n_test": 32}
TINY = {
    "encoder": {
        "data": IMAGES,
        "encoder.name": "small_cnn_narrow",
        "train": {"epochs": 1, "batch_size": 16},
        "critic": {"batch_size": 128, "steps": 2},
        "measure": {"tasks": "color", "view_images": 16, "views": 2, "validation": True},
    },
    "bit_masking": {
        "code_length": 8,
        "k": 3,
        "data": IMAGES | {"name": "digits", "classes": [0, 1]},
        "shifted.noise": IMAGES,
        "network.channels": 4,
        "train": {"epochs": 1, "batch_size": 16},
        "mask": {"games": 10, "fractions": [0.25]},
        "critic": {"steps": 1, "sets": "training"},
    },
    "estimator": {"data.sources": 2, "staircase": {"bits": [1], "steps": 4}, "critic.width": 8},
}
# Settings whose trial ids are written down. They are only planned.
SETTINGS = {
    "encoder": [
        *({"train.loss": name} for name in ("infonce", "byol", "vicreg")),
        *({"train.pairing": name} for name in ("class:color", "class:digit", "supcon")),
        *({"train.optimizer": name, "train.lr_rule": "sqrt"} for name in ("sgd", "lars")),
        {"train.temperature": 0.5, "train.head_dim": 8, "augment.jitter": 0, "seed": 3},
        {"negatives.name": "noise", "negatives.n_train": 16},
        {"encoder.name": "resnet18", "encoder.layer": "layer2", "measure.every": 1},
        {"measure.only": "probe,low_shot,knn,mi_class,mi_simclr,alignment,uniformity,tolerance"},
        {"measure.only": "linear_cka,rankme,lidar,collapse"},
        *({"data.name": name, "measure.tasks": None} for name in ("photos", "digits", "noise")),
    ],
    "bit_masking": [{}, {"train.schedule": "decay", "train.augment": "code", "convergence": "none"}],
    "estimator": [
        *({"estimator": name} for name in ("dv", "nwj", "infonce", "js", "mine", "fdime", "ksg", "gaussian")),
        *({"estimator": f"smile-{clip}"} for clip in (1, 5, "inf")),
        *({"critic.name": name} for name in ("inner", "bilinear", "separable")),
        *({"through": name, "data.domain": "image"} for name in ("maf", "realnvp", "irevnet", "encoder")),
    ],
}


def commands():
    """Command -> each flag, or each argument's place from 1 -> how it is given."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[name] = {
            str(flag): {
                "values": 0 if getattr(each, "is_flag", False) else 1,
                "repeats": each.multiple or each.nargs == -1,
                "required": each.required,
                "default": each.default,
            }
            for each in command.params
            for flag in (
                [arguments.index(each) + 1] if each in arguments else each.opts + each.secondary_opts
            )
        }
    return json.loads(json.dumps(found, default=str))


def defaults():
    found = {
        name: {key: field.default for key, field in fields_of(resolve(config))}
        for name, (config, _) in TRAINABLES.items()
    }
    return json.loads(json.dumps(found, default=str))


def trial_id(trainable, settings):
    sweep = mi_ray.Sweep(base=TINY[trainable], trainable=trainable)
    with tempfile.TemporaryDirectory() as folder:
        return sweep.run(folder, set=settings, dry_run=True)["trial_id"].item()


def _keys(value, prefix=""):
    if isinstance(value, dict):
        return [key for name in value for key in [prefix + name, *_keys(value[name], f"{prefix}{name}.")]]
    return [key for item in value for key in _keys(item, prefix)] if isinstance(value, list) else []


def _json_keys(line):
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main([*line.split(), "--json"])
    return list(dict.fromkeys(_keys(json.loads(printed.getvalue()))))


def columns():
    """Of a fresh run of each trainable, and of what each command prints with `--json`."""
    no_figures = patch("mi_ray.analysis.report._build", return_value=Page("", []))
    with tempfile.TemporaryDirectory() as folder, chdir(folder), no_figures:
        found = {
            name: list(mi_ray.Sweep(base=base, trainable=name).run(name, ray=False))
            for name, base in TINY.items()
        }
        rng, labels = np.random.default_rng(0), np.arange(60) % 2
        np.savez("images", images=rng.integers(256, size=(60, 16, 16, 3), dtype=np.uint8), labels=labels)
        table = pd.DataFrame(rng.standard_normal((60, 3)), columns=["accuracy", "a", "b"])
        table.to_csv("table.csv", index=False)
        np.save("x", table["a"])
        np.save("y", table["b"])
        data = "--data images.npz --set critic.steps=2 --set measure.views=2"
        lines = [
            "status encoder",
            "correlate table.csv",
            "estimate --x x.npy --y y.npy --estimator gaussian",
            f"evaluate --encoder small_cnn_narrow {data}",
            f"compare small_cnn_narrow small_cnn {data}",
        ]
        return found | {f"{line.split()[0]} --json": _json_keys(line) for line in lines}


def arguments(function):
    """As they are written, without types or default values: `a, b=, *, c=, **rest`."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=None", "=")


def _defined(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                stored = [
                    n for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
                ]
                yield from ((name.id, node) for name in stored)


def _names(owner, body, prefix=""):
    """Each public name that `body` defines -> its arguments, or None if it is not for calling."""
    found = {}
    for name, node in _defined(body):
        value = getattr(owner, name, None)
        if (name.startswith("_") and name != "__call__") or isinstance(value, Logger | TypeVar):
            continue
        found[prefix + name] = None
        if callable(value) and (
            isinstance(node, ast.FunctionDef | ast.ClassDef) or isinstance(value, partial)
        ):
            with suppress(ValueError):  # an exception has no signature
                found[prefix + name] = arguments(value)
        if isinstance(node, ast.ClassDef):
            found |= _names(value, node.body, f"{prefix}{name}.")
    return found


def modules(package="mi_ray"):
    found = {}
    for path in sorted(Path(import_module(package).__file__).parent.iterdir()):
        if (path / "__init__.py").exists():
            found |= modules(f"{package}.{path.name}")
        elif path.suffix == ".py" and path.stem != "__main__":
            module = import_module(f"{package}.{path.stem}".removesuffix(".__init__"))
            exported = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
            names = {
                name: arguments(each) if inspect.isfunction(each) else None for name, each in exported.items()
            }
            if not module.__name__.rpartition(".")[2].startswith("_"):
                found[module.__name__] = names | _names(module, ast.parse(path.read_text()).body)
    return found


if __name__ == "__main__":
    sweeps = sorted(
        path.stem for path in Path(import_module("mi_ray.sweeps").__file__).parent.glob("[!_]*.py")
    )
    release = {
        "commands": commands(),
        "presets": {name: sorted(mi_ray.Sweep.load(name).preset_names()) for name in sweeps},
        "defaults": defaults(),
        "trial_ids": {
            trial_id(name, each): [name, each] for name, settings in SETTINGS.items() for each in settings
        },
        "columns": columns(),
        "modules": modules(),
    }
    parts = [
        f'"{part}": {{\n' + ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in entries.items())
        for part, entries in release.items()
    ]
    sys.stdout.write("{\n" + "\n},\n".join(parts) + "\n}\n}\n")
