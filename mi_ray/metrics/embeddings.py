"""`mi_ray.measure`: every measure that needs no images, of features that the user already has."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch

from mi_ray.config.measuring import measuring_config
from mi_ray.data.feature_tables import only_features
from mi_ray.data.imageset import is_labelled
from mi_ray.data.task_checks import task_notes
from mi_ray.errors import InputError
from mi_ray.metrics.arrays import features_of_arrays
from mi_ray.metrics.given_rows import FEWEST_ROWS, feature_matrix, given_groups, given_split, given_tasks
from mi_ray.metrics.measuring import take_measures
from mi_ray.mi.row_names import without_row_names
from mi_ray.runtime import own_torch_state, runtime_for
from mi_ray.text import for_json

logger = logging.getLogger("mi_ray")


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
    has_labels = bool(labels) if isinstance(labels, Mapping) else labels is not None
    config, runtime = measuring_config(settings or {}, has_labels), runtime_for(device)
    is_table = isinstance(features, pd.DataFrame) and features.shape[1] > 1
    rows, warnings = features if is_table else feature_matrix(features), list[str]()
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"features has {len(rows)} row(s), too few to hold any out. Give at least {FEWEST_ROWS}, one item a row."
        )
    tasks = given_tasks(labels, config, rows)
    if is_table:
        rows, warnings = only_features(features, tasks, groups is not None, split is not None)
    else:
        rows, warnings = without_row_names(rows, "features")
    matrix = feature_matrix(rows) if is_table else rows
    tasks = {name: tasks[name] for name in config.measure.tasks_among(list(tasks))}
    kinds = {task.kind for task in tasks.values()}
    if not config.measure.custom and not any(
        not one.needs_labels or kinds & set(one.label_kinds) for one in config.measure.chosen.values()
    ):
        raise InputError(
            f"None of measure.only suits labels of the kind {kinds.pop()}. Leave it unset, or set data.label_kind."
        )
    groups, given = given_groups(groups, matrix, tasks, warnings), given_split(split, matrix, tasks, warnings)
    without_views = tuple(name for name, one in config.measure.chosen.items() if not one.needs_views)
    chosen = config.measure.model_copy(update={"only": without_views})
    numbers = {name: task.numbers for name, task in tasks.items()}
    held, notes = features_of_arrays(
        matrix,
        numbers,
        chosen,
        config.critic,
        config.seed,
        groups=groups,
        given=given,
        device=runtime.measuring_device,
    )
    for name, parts in held.labels.items():
        if empty := [split for split, part in parts.items() if not is_labelled(part).any()]:
            raise InputError(
                f"No row of the {empty[0]} split has a label for {name!r}. Label more rows, or change the split."
            )
        warnings += task_notes(name, tasks[name], parts["train"], "row")
    with own_torch_state(config.seed):
        measurement = take_measures(held, {name: task.names for name, task in tasks.items()})
    warnings += measurement.warnings
    for warning in warnings:
        logger.warning(warning)
    data = {"source": f"{len(matrix):,} rows of {matrix.shape[1]:,} features", "notes": notes}
    return for_json(
        measurement.summary(len(matrix))
        | {"data": data, "seed": config.seed, **runtime.describe(), "warnings": warnings}
    )
