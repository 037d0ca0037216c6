"""Takes every chosen measure of frozen features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from mi_ray.config.column_names import free_name, taken_names
from mi_ray.config.description import Measure, custom_measure
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.imageset import SPLITS, ImageSet, kind_of
from mi_ray.errors import InputError
from mi_ray.metrics.extraction import OnProgress, at_most, extract_features
from mi_ray.metrics.features import Features
from mi_ray.metrics.neighbours import knn_accuracy
from mi_ray.metrics.spectrum import rankme
from mi_ray.plugins import Plugin, resolve
from mi_ray.runtime import Runtime, seeded
from mi_ray.runtime.switches import true_float32

FEW_GROUPS = 10


@dataclass
class Measurement:
    rows: list[dict[str, Any]]  # one per task; for unlabelled images, one whose task is None
    correct: dict[str, np.ndarray]  # task -> whether the probe is right on each labelled test image
    curves: dict[str, dict[str, list[Any]]]
    warnings: list[str]
    custom: dict[str, Measure] = field(default_factory=dict)  # the custom metrics, by column
    predictions: dict[str, np.ndarray] = field(default_factory=dict)  # as `correct`, for other kinds of label

    def summary(self, items: int) -> dict[str, Any]:
        """How the results of `evaluate` and `measure` begin: the main task's row, then every task's."""
        tasks = {row["task"]: row for row in self.rows if row["task"] is not None}
        return self.rows[0] | {"n_images": items, "tasks": tasks}


def _custom_columns(plugin: Plugin, features: Features, task: str | None) -> dict[str, float]:
    """`function(features)` or `function(features, labels)` on the test images: a number or a dict."""
    measure = custom_measure(plugin)
    if measure.needs_labels and task is None:
        return {}
    features = features.labelled(task) if measure.needs_labels and task else features
    labels = [features.targets(task, "test").cpu().clone()] if measure.needs_labels and task else []
    with seeded(torch.device("cpu"), features.seed, "custom"):
        value = plugin.load()(features.clean["test"].cpu().float().clone(), *labels)
    named = value if isinstance(value, Mapping) else {measure.columns[0]: value}
    return {str(name): float(number) for name, number in named.items()}


def _applies(measure: Measure, features: Features, task: str | None) -> bool:
    return not measure.needs_labels or (
        task is not None and kind_of(features.labels[task]["train"]) in measure.label_kinds
    )


@true_float32()
def measure_features(features: Features, progress: OnProgress | None = None) -> list[dict[str, Any]]:
    """One row per task. A measure that the data is too small for is left empty, with a warning."""
    tasks: list[str | None] = [*features.labels] or [None]
    rows: list[dict[str, Any]] = [{"task": task} for task in tasks]
    chosen = features.config.chosen
    for done, (name, measure) in enumerate(chosen.items()):
        for row in rows if measure.needs_labels else rows[:1]:
            if not _applies(measure, features, row["task"]):
                continue
            if progress:
                progress("measuring", done / len(chosen))
            arguments = (features.labelled(row["task"]), row["task"]) if measure.needs_labels else (features,)
            try:
                columns = resolve(measure.function)(*arguments)
            except InputError as error:
                features.warnings.append(f"{name} is not measured. {error}")
                continue
            for target in [row] if measure.needs_labels else rows:
                target.update(columns, **{f"{name}_version": measure.version} if measure.version > 1 else {})
    _add_custom(rows, features)
    return rows


def _add_custom(rows: list[dict[str, Any]], features: Features) -> None:
    """A name that is taken gets `custom_` before it, the same in every row."""
    taken = taken_names(features.config.chosen.values()) | {name for row in rows for name in row}
    for plugin in features.config.custom:
        assert isinstance(plugin, Plugin)
        columns: dict[str, str] = {}
        for row in rows:
            for name, value in _custom_columns(plugin, features, row["task"]).items():
                if name not in columns:
                    is_a_twin_s = features.config.validation and name.startswith("val_")
                    column = columns[name] = free_name(name, taken | {name} if is_a_twin_s else taken)
                    taken.add(column)
                    if column != name:
                        features.warnings.append(
                            f"The name {name} is taken, so that of {plugin} is {column}."
                        )
                row[columns[name]], features.custom[columns[name]] = value, custom_measure(plugin)


def take_measures(
    features: Features, classes: Mapping[str, Sequence[str]], progress: OnProgress | None = None
) -> Measurement:
    """The one way from features to rows, for a trial, `evaluate` and `measure`. `classes` names each task's."""
    rows = measure_features(features, progress)
    if features.config.validation:
        for row, twin in zip(rows, measure_features(features.without_test(), progress), strict=True):
            numbers = {name: value for name, value in twin.items() if isinstance(value, float)}
            row |= {f"val_{name}": value for name, value in numbers.items() if not name.startswith("val_")}
    for row in rows:
        scored = features if row["task"] is None else features.labelled(row["task"])
        row |= {f"n_{split}": len(scored.clean[split]) for split in SPLITS}
        row["n_classes"] = len(classes.get(row["task"], ())) or None
        if scored.groups is not None and (count := len(np.unique(scored.groups["test"]))) < FEW_GROUPS:
            features.warnings.append(
                f"The test split has only {count} group(s). With so few, intervals are rough, and bits can read low."
            )
        if row.get("collapsed"):
            features.warnings.append("The encoder has collapsed: its features vary in at most one direction.")
    warnings = list(dict.fromkeys(features.warnings))
    return Measurement(
        rows, features.correct, features.curves, warnings, features.custom, features.predictions
    )


def measure_encoder(
    encoder: nn.Module,
    data: ImageSet,
    config: EncoderTrial,
    runtime: Runtime,
    progress: OnProgress | None = None,
) -> Measurement:
    """Uses the config's `seed`, `measure` and `critic`. The encoder must be on the runtime's device."""
    return take_measures(extract_features(encoder, data, config, runtime, progress), data.classes, progress)


@true_float32()
def quick_score(encoder: nn.Module, data: ImageSet, config: EncoderTrial, runtime: Runtime) -> float:
    """A cheap sign of quality during training: k-NN accuracy on validation images, or else RankMe."""
    task = next(
        (task for task in config.measure.tasks_among(data.tasks)[:1] if data.kind(task) == "class"), None
    )
    rows = {"train": at_most(data, "train", 2048 if task else 1), "test": at_most(data, "val", 512)}
    features = extract_features(encoder, data, config, runtime, rows=rows)
    can_vote = task is not None and all(map(len, features.labelled(task).clean.values()))
    score = knn_accuracy(features.labelled(task), task) if task and can_vote else rankme(features)
    return next(iter(score.values()))
