"""A moment of each kind of work on a device, compared with the same work on the CPU in float32."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.measures import CriticConfig
from mi_ray.config.resolve import resolve_config
from mi_ray.data.augment import Augment
from mi_ray.data.opening import open_images
from mi_ray.metrics.extraction import extract_features
from mi_ray.metrics.features import Features
from mi_ray.metrics.measuring import measure_features
from mi_ray.models.build import build_encoder
from mi_ray.plugins import resolve
from mi_ray.runtime import Runtime, out_of_memory, seeded
from mi_ray.runtime.graphs import own_cuda_graphs
from mi_ray.runtime.switches import true_float32
from mi_ray.trainables import TRAINABLES
from mi_ray.trial import Outcome, TrialContext

CPU = Runtime(torch.device("cpu"))
_IMAGES = {"data": {"n_train": 64, "n_val": 16, "n_test": 16, "size": 16}}
_MEASURED = (
    "accuracy",
    "knn_accuracy",
    "mi_label_bits",
    "mi_class_bits",
    "mi_simclr_bits",
    "uniformity",
    "rankme",
)


@dataclass(frozen=True)
class DevicePath:
    work: Callable[[Runtime], Any]  # gives numbers
    tolerance: float  # as a share of the largest of the CPU's numbers, or of each if they are unlike
    on_cpu: Callable[[Runtime], Any] | None = None  # where the reference is other work
    are_alike: bool = True


@dataclass(frozen=True)
class PathCheck:
    path: str
    ok: bool
    difference: float | None
    tolerance: float
    seconds: float  # on the device
    error: str | None = None


def _trial(trainable: str, settings: Mapping[str, Any], runtime: Runtime) -> Outcome:
    kind, run = map(resolve, TRAINABLES[trainable])
    return run(resolve_config(kind, settings), TrialContext(runtime))


def _views(runtime: Runtime) -> Tensor:
    with seeded(runtime.device, "views"), true_float32():
        augment = Augment(AugmentConfig(blur_kernel=5, solarize_probability=0.2), 24, runtime.device)
        return augment(torch.rand(32, 3, 32, 32).to(runtime.device))


def _features(runtime: Runtime) -> Tensor:
    config = resolve_config(EncoderTrial, _IMAGES | {"encoder.name": "resnet18"})
    data = open_images(config.data)
    with seeded(runtime.device, "encoder"):
        encoder = build_encoder(config.encoder, data.side).to(runtime.device)
    return extract_features(encoder, data, config, runtime, rows={"val": data.splits["val"]}).clean["val"]


def _losses(runtime: Runtime, **train: Any) -> list[float]:
    """A seed gives the same weights, order and views on any device, so the curves differ only by rounding."""
    settings: dict[str, Any] = {
        "encoder.name": "small_cnn_narrow",
        "measure.only": "rankme",
        "measure.tasks": "main",
    }
    settings |= {f"train.{key}": value for key, value in ({"epochs": 1, "batch_size": 16} | train).items()}
    return _trial("encoder", _IMAGES | settings, runtime).curves["train"]["loss"]


def _compiled_losses(runtime: Runtime) -> list[float]:
    """As in a worker, where each trial has a new thread. It is the second that meets the first one's graphs."""
    for _ in range(2):
        with ThreadPoolExecutor(1) as thread:
            losses = thread.submit(
                own_cuda_graphs()(_losses), runtime, precision="float32", compile=True
            ).result()
    return losses


def _measures(runtime: Runtime, seed: int = 0) -> list[float]:
    """Of four plain clusters, where readers that draw other random numbers still agree."""
    with seeded(CPU.device, "clusters"):
        labels = {
            split: np.arange(count) % 4 for split, count in {"train": 256, "val": 128, "test": 128}.items()
        }
        views = {
            split: (torch.eye(4, 8)[own, None] + 0.01 * torch.randn(len(own), 5, 8)).to(
                runtime.measuring_device
            )
            for split, own in labels.items()
        }
    clean = {split: own[:, 0].contiguous() for split, own in views.items()}
    critic = CriticConfig(batch_size=32, steps=20)
    (row,) = measure_features(
        Features(clean, {"label": labels}, lambda split: views[split][:, 1:], critic=critic, seed=seed)
    )
    return [row[name] for name in _MEASURED]


def _estimate(runtime: Runtime, seed: int = 0) -> float:
    settings = {"data.sources": 2, "staircase": {"bits": [2], "steps": 200}, "seed": seed}
    settings |= {"critic": {"name": "separable", "width": 32, "lr": 0.005}}
    return _trial("estimator", settings, runtime).rows[0]["mi_bits"]


def _game_loss(runtime: Runtime, seed: int = 0) -> float:
    settings = {"data": {"size": 12, "n_train": 48, "n_val": 12, "n_test": 15}, "k": 3, "seed": seed}
    settings |= {"network.channels": 8, "mask.games": 10, "mask.fractions": [0.5], "critic.sets": "none"}
    settings |= {"train": {"epochs": 1, "batch_size": 16, "precision": "float32"}}
    return _trial("bit_masking", settings, runtime).rows[0]["final_loss_nats"]


def _knows_a_lack_of_memory(runtime: Runtime) -> float:
    try:
        torch.empty(2**58, dtype=torch.uint8, device=runtime.device)
    except RuntimeError as error:
        if out_of_memory(error):
            return 1.0
        raise
    return 0.0


_in_float32 = partial(_losses, precision="float32")
PATHS = {
    "augmentation": DevicePath(_views, 1e-3),
    "features in float32": DevicePath(_features, 5e-5),  # which TF32 would miss
    "training in float32, AdamW": DevicePath(_in_float32, 0.02),
    "training in float32, LARS": DevicePath(partial(_in_float32, optimizer="lars", lr=2.0), 0.02),
    "training in `auto`": DevicePath(_losses, 0.1, _in_float32),
    # In these three, a GPU draws other random numbers.
    "measures": DevicePath(_measures, 0.15, are_alike=False),
    "estimator benchmark": DevicePath(_estimate, 0.15),
    "bit channel": DevicePath(_game_loss, 0.3),
    "running out of memory": DevicePath(_knows_a_lack_of_memory, 0.0),
}
COMPILED = {"compiled training": DevicePath(_compiled_losses, 0.02, _in_float32)}


def _numbers(values: Any) -> Tensor:
    return torch.as_tensor(values).cpu().double()


def check_path(name: str, path: DevicePath, runtime: Runtime) -> PathCheck:
    started = time.monotonic()
    try:
        found = _numbers(path.work(runtime))
        seconds, expected = time.monotonic() - started, _numbers((path.on_cpu or path.work)(CPU))
    except Exception as error:  # whatever it is, it is the finding
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        return PathCheck(name, False, None, path.tolerance, time.monotonic() - started, cause)
    scale = expected.abs().max() if path.are_alike else expected.abs()
    difference = float(((found - expected).abs() / scale).max())
    return PathCheck(name, difference <= path.tolerance, difference, path.tolerance, seconds)
