"""`mi_ray.measure`: every measure that needs no images, of features that the user already has."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from mi_ray.config.measures import MEASURES
from mi_ray.config.measuring import MeasuringConfig, measuring_config
from mi_ray.data.imageset import is_labelled
from mi_ray.data.readers.labels import ONLY_TASK, Labels
from mi_ray.data.tasks import read_groups, read_labels, read_split
from mi_ray.errors import InputError
from mi_ray.metrics.arrays import features_of_arrays
from mi_ray.metrics.measuring import take_measures
from mi_ray.mi.auto.variable import row_codes
from mi_ray.mi.prepare import MAX_CLASSES, rows_without_copies
from mi_ray.runtime import own_torch_state, runtime_for
from mi_ray.tables.identifiers import is_group_name, is_identifier, looks_like_group
from mi_ray.tables.values import as_matrix, check_same_rows
from mi_ray.text import for_json

logger = logging.getLogger("mi_ray")

FEWEST_ROWS = 10


def _matrix(features: Any, has_groups: bool, warnings: list[str]) -> np.ndarray:
    """float32 stays float32, as a million rows would not fit twice. A table's ids are no features."""
    if isinstance(features, pd.DataFrame) and features.shape[1] > 1:
        for name, column in features.select_dtypes(exclude="floating").items():
            if is_group_name(name) and looks_like_group(name, column):
                hint = "" if has_groups else " If rows that share it belong together, give it as the groups."
                warnings.append(f"Column {name!r} looks like a group, and is left out of the features.{hint}")
            elif is_identifier(name, column):
                warnings.append(f"Column {name!r} holds row numbers or ids, and is left out of the features.")
            else:
                continue
            features = features.drop(columns=name)
    if (
        isinstance(features, torch.Tensor)
        and features.is_floating_point()
        and features.dtype != torch.float64
    ):
        features = features.detach().cpu().to_dense().float().numpy()
    is_small_float = type(features) in (np.ndarray, np.memmap) and features.dtype in (np.float16, np.float32)
    if (
        is_small_float
        and features.ndim
        and features.size
        and np.isfinite([features.min(), features.max()]).all()
    ):
        return np.asarray(features, np.float32).reshape(len(features), -1)
    return as_matrix(features, "features")


def _tasks(labels: Any, config: MeasuringConfig, matrix: np.ndarray) -> dict[str, Labels]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        own = (
            labels.columns[0]
            if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1
            else getattr(labels, "name", None)
        )
        labels = {own if isinstance(own, str) else ONLY_TASK: labels}
    tasks = {}
    for place, (name, values) in enumerate(labels.items()):
        task = tasks[str(name)] = read_labels(values, str(name), config.data.kind_of(place))
        check_same_rows(matrix, task.numbers, "features", repr(str(name)))
        if len(task.names) > MAX_CLASSES:
            raise InputError(
                f"{name!r} has {len(task.names)} classes; the limit is {MAX_CLASSES}. Merge some."
            )
        if task.labelled.sum() < FEWEST_ROWS:
            raise InputError(
                f"Only {task.labelled.sum()} rows of {name!r} have a label. Label at least {FEWEST_ROWS}."
            )
        if task.kind != "multi" and len(np.unique(task.numbers[task.labelled])) < 2:
            raise InputError(
                f"Every label of {name!r} is the same, so there is nothing to predict. Check them."
            )
        if task.kind == "class" and np.bincount(task.numbers[task.labelled]).max() < 2:
            raise InputError(f"No two rows of {name!r} share a class: these look like ids. Give the classes.")
    return {name: tasks[name] for name in config.measure.tasks_among(list(tasks))}


def _copies(matrix: np.ndarray, warnings: list[str]) -> np.ndarray | None:
    """Groups that keep exact copies together. Discrete features repeat by nature, and get none."""
    glimpse = matrix[:, :: matrix.shape[1] // 8 + 1]
    if len(np.unique(row_codes(glimpse))) == len(matrix):
        return None
    if (copies := len(matrix) - len(rows_without_copies(matrix, np.zeros((len(matrix), 1)))[0])) == 0:
        return None
    warnings.append(f"{copies:,} rows are exact copies of others. Each set of copies counts as one group.")
    return row_codes(matrix)


def measure(
    features: Any,
    labels: Any = None,
    *,
    groups: Any = None,
    split: Any = None,
    settings: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
) -> dict[str, Any]:
    """Takes every measure that needs no images: accuracy, k-NN, bits and geometry.

    Args:
        features: An array, tensor, list or table, one item a row.
        labels: Classes, a measurement or yes/no columns; or a dict of such tasks by name. An empty cell or −1
            means unlabelled. Without labels, only the label-free measures are taken.
        groups: Each row's patient, slide or video. A group stays in one split, and intervals resample groups.
        split: `train`, `val` or `test` for each row. By default, a random 70:10:20.
        settings: Config keys under `measure` and `critic`; `data.label_kind`; and `seed`, which also draws the split.
        device: By default a GPU, if there is one.

    Returns:
        As `evaluate`: the first task's measures by their column names; `tasks`, with each task's; `n_images`
        (the rows), `data` and `warnings`.

    Example:
        >>> labels = np.arange(3000) % 4
        >>> features = np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.1, (3000, 4))
        >>> result = mi_ray.measure(features, labels, settings={"measure.only": "probe,mi_label"})
        >>> result["accuracy"], round(result["mi_label_bits"], 1)
        (1.0, 2.0)
    """
    config, runtime, warnings = (
        measuring_config(settings or {}, labels is not None),
        runtime_for(device),
        list[str](),
    )
    matrix = _matrix(features, groups is not None, warnings)
    if len(matrix) < FEWEST_ROWS:
        raise InputError(
            f"features has {len(matrix)} row(s), too few to hold any out. Give at least {FEWEST_ROWS}, one item a row."
        )
    tasks = _tasks(labels, config, matrix)
    kinds = {task.kind for task in tasks.values()}
    if not config.measure.custom and not any(
        not one.needs_labels or kinds & set(one.label_kinds) for one in config.measure.chosen.values()
    ):
        raise InputError(
            f"None of measure.only suits labels of the kind {kinds.pop()}. Leave it unset, or set data.label_kind."
        )
    groups = _copies(matrix, warnings) if groups is None else read_groups(groups)
    given = None if split is None else read_split(split)
    for name, column in {"groups": groups, "split": given}.items():
        check_same_rows(matrix, matrix if column is None else column, "features", name)
    without_views = tuple(name for name in config.measure.chosen if not MEASURES[name].needs_views)
    chosen, numbers = (
        config.measure.model_copy(update={"only": without_views}),
        {name: task.numbers for name, task in tasks.items()},
    )
    held, notes = features_of_arrays(
        matrix, numbers, chosen, config.critic, config.seed, groups=groups, given=given, device=runtime.device
    )
    for name, parts in held.labels.items():
        if empty := [split for split, part in parts.items() if not is_labelled(part).any()]:
            raise InputError(
                f"No row of the {empty[0]} split has a label for {name!r}. Label more rows, or change the split."
            )
    with own_torch_state(config.seed):
        measurement = take_measures(held, {name: task.names for name, task in tasks.items()})
    warnings += [*(note for task in tasks.values() for note in task.notes), *measurement.warnings]
    for warning in warnings:
        logger.warning(warning)
    data = {"source": f"{len(matrix):,} rows of {matrix.shape[1]:,} features", "notes": notes}
    return for_json(
        measurement.summary(len(matrix))
        | {"data": data, "seed": config.seed, **runtime.describe(), "warnings": warnings}
    )
