"""Every measure of a frozen encoder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.config.description import Measure, custom_measure
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.augment import Augment
from mi_ray.data.batches import ImageBatches
from mi_ray.data.imageset import SPLITS, ImageSet
from mi_ray.data.splits import stratified_split
from mi_ray.errors import DivergedError, InputError
from mi_ray.metrics.features import Features
from mi_ray.metrics.neighbours import knn_accuracy
from mi_ray.metrics.spectrum import rankme
from mi_ray.models.encoder import in_eval_mode
from mi_ray.plugins import Plugin, resolve
from mi_ray.runtime import Runtime, seeded

OnProgress = Callable[[str, float], None]
PIXELS_PER_BATCH = {"cpu": 2**18, "cuda": 2**22}
VIEW_BATCH = 32  # fixed, so that the stored views are the same on any device memory


@dataclass
class Measurement:
    rows: list[dict[str, Any]]  # one per task; for unlabelled images, one whose task is None
    correct: dict[str, np.ndarray]  # task -> whether the probe is right on each test image
    curves: dict[str, dict[str, list[Any]]]
    warnings: list[str]
    custom: dict[str, Measure] = field(default_factory=dict)  # the custom metrics, by column


@contextmanager
def frozen(encoder: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients; each module's own mode is put back afterwards."""
    with in_eval_mode(encoder), torch.no_grad():
        yield


def _at_most(data: ImageSet, split: str, count: int) -> np.ndarray:
    rows = data.splits[split]
    if len(rows) <= count:
        return rows
    labels = data.labels[data.tasks[0]][rows] if data.labels else None
    return rows[stratified_split(labels, len(rows), (count, len(rows) - count), seed=0)[0]]


def extract_features(
    encoder: nn.Module,
    data: ImageSet,
    config: EncoderTrial,
    runtime: Runtime,
    progress: OnProgress | None = None,
    rows: Mapping[str, np.ndarray] | None = None,
) -> Features:
    """Float32 features of the plain images now, and of augmented views when a measure first asks."""
    settings = config.measure
    rows = rows or {**data.splits, "train": _at_most(data, "train", settings.train_images)}
    side = max(data.side, getattr(encoder, "input_size", None) or 0)
    batch_size = max(8, PIXELS_PER_BATCH.get(runtime.device.type, 2**18) // side**2)

    view_images = settings.view_images or (1024 if side <= 64 else min(max(data.n_images // 16, 64), 1024))

    def encode(chosen: np.ndarray, stage: str, views: int = 1, augment: Augment | None = None) -> Tensor:
        batches = ImageBatches(data.images, chosen, runtime)
        order = torch.arange(len(chosen), device=batches.index_device).repeat_interleave(views)
        features, done = None, 0
        with frozen(encoder):
            for indices in order.split(VIEW_BATCH * views if augment else batch_size):
                images = augment(batches[indices]) if augment else batches[indices]
                for part in images.split(batch_size):
                    encoded = encoder(part)
                    if features is None:
                        features = torch.empty(len(order), encoded.shape[1], device=runtime.device)
                    features[done : done + len(part)] = encoded
                    done += len(part)
                if progress:
                    progress(stage, done / len(order))
        if features is None or not all(part.isfinite().all() for part in features.split(8192)):
            raise DivergedError("The encoder puts out NaN or infinity. Check its weights and its training.")
        return features

    @cache
    def make_views(split: str) -> Tensor:
        # Not seeded by the trial: every encoder of a sweep is shown the same views.
        with seeded(runtime.device, "views", split):
            augment = Augment(settings.augment, data.side, runtime.device)
            chosen = _at_most(data, split, view_images // (2 if split == "val" else 1))
            return encode(chosen, f"{split} views", settings.views, augment).unflatten(0, (len(chosen), -1))

    tasks = settings.tasks_among(data.tasks)
    return Features(
        clean={split: encode(chosen, f"{split} features") for split, chosen in rows.items()},
        labels={task: {split: data.labels[task][chosen] for split, chosen in rows.items()} for task in tasks},
        make_views=make_views,
        config=settings,
        critic=config.critic,
        seed=config.seed,
    )


def _custom_columns(plugin: Plugin, features: Features, task: str | None) -> dict[str, float]:
    """`function(features)` or `function(features, labels)` on the test images: a number or a dict."""
    measure = custom_measure(plugin)
    if measure.needs_labels and task is None:
        return {}
    labels = [features.targets(task, "test").cpu().clone()] if measure.needs_labels and task else []
    with seeded(torch.device("cpu"), features.seed, "custom"):
        value = plugin.load()(features.clean["test"].cpu().clone(), *labels)
    named = value if isinstance(value, Mapping) else {measure.columns[0]: value}
    return {str(name): float(number) for name, number in named.items()}


def measure_features(features: Features, progress: OnProgress | None = None) -> list[dict[str, Any]]:
    """One row per task. A measure that the data is too small for is left empty, with a warning."""
    tasks: list[str | None] = [*features.labels] or [None]
    rows: list[dict[str, Any]] = [{"task": task} for task in tasks]
    chosen = features.config.chosen
    for done, (name, measure) in enumerate(chosen.items()):
        for row in rows if measure.needs_labels else rows[:1]:
            if measure.needs_labels and row["task"] is None:
                continue
            if progress:
                progress("measuring", done / len(chosen))
            try:
                columns = resolve(measure.function)(
                    features, *([row["task"]] if measure.needs_labels else [])
                )
            except InputError as error:
                features.warnings.append(f"{name} is not measured. {error}")
                continue
            for target in [row] if measure.needs_labels else rows:
                target.update(columns)
    for row in rows:
        for plugin in features.config.custom:
            assert isinstance(plugin, Plugin)
            for name, value in _custom_columns(plugin, features, row["task"]).items():
                column = f"custom_{name}" if name in row or name in ("seed", "status", "setting") else name
                row[column], features.custom[column] = value, custom_measure(plugin)
    return rows


def measure_encoder(
    encoder: nn.Module,
    data: ImageSet,
    config: EncoderTrial,
    runtime: Runtime,
    progress: OnProgress | None = None,
) -> Measurement:
    """Uses the config's `seed`, `measure` and `critic`. The encoder must be on the runtime's device."""
    features = extract_features(encoder, data, config, runtime, progress)
    rows = measure_features(features, progress)
    if config.measure.validation:
        for row, twin in zip(rows, measure_features(features.without_test(), progress), strict=True):
            numbers = {name: value for name, value in twin.items() if isinstance(value, float)}
            row |= {f"val_{name}": value for name, value in numbers.items() if not name.startswith("val_")}
    for row in rows:
        row |= {f"n_{split}": len(features.clean[split]) for split in SPLITS}
        row["n_classes"] = len(data.classes[row["task"]]) if row["task"] is not None else None
        if row.get("collapsed"):
            features.warnings.append("The encoder has collapsed: its features vary in at most one direction.")
    return Measurement(
        rows, features.correct, features.curves, list(dict.fromkeys(features.warnings)), features.custom
    )


def quick_score(encoder: nn.Module, data: ImageSet, config: EncoderTrial, runtime: Runtime) -> float:
    """A cheap sign of quality during training: k-NN accuracy on validation images, or else RankMe."""
    rows = {"train": _at_most(data, "train", 2048 if data.labels else 1), "test": _at_most(data, "val", 512)}
    features = extract_features(encoder, data, config, runtime, rows=rows)
    score = knn_accuracy(features, next(iter(features.labels))) if features.labels else rankme(features)
    return next(iter(score.values()))
