"""Reads and checks what a user gives to `measure`: features, labels, groups and a split."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd
import torch

from mi_ray.config.measuring import MeasuringConfig
from mi_ray.data.readers.labels import ONLY_TASK, Labels
from mi_ray.data.splits import joined_by_copies
from mi_ray.data.task_checks import refuse_unshared_classes, without_unlabelled_splits
from mi_ray.data.tasks import read_groups, read_labels, read_split, yes_no
from mi_ray.errors import InputError
from mi_ray.mi.auto.variable import row_codes
from mi_ray.mi.prepare import MAX_CLASSES, rows_without_copies
from mi_ray.tables.identifiers import is_identifier
from mi_ray.tables.values import as_matrix, check_same_rows

FEWEST_ROWS = 10


def feature_matrix(features: Any) -> np.ndarray:
    """float32 stays float32, as a million rows would not fit twice."""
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


def _name_of(column: Any, otherwise: str) -> str:
    """A header-less file's column is called "0"."""
    is_frame = isinstance(column, pd.DataFrame) and column.shape[1] == 1
    name = column.columns[0] if is_frame else column.name if isinstance(column, pd.Series) else None
    return name if isinstance(name, str) and name != "0" else otherwise


def _as_flag(values: Any) -> pd.Series | None:
    table = pd.DataFrame(values)
    answers = yes_no(table.iloc[:, 0].astype(str)) if table.shape[1] == 1 else None
    return None if answers is None else pd.Series(answers)


def _by_task(labels: Any, config: MeasuringConfig) -> dict[str, Any]:
    """As in a table of images, `data.label_kind=multi` joins yes/no columns that were given one by one."""
    if not isinstance(labels, Mapping):
        if isinstance(labels, pd.DataFrame) and labels.shape[1] > 1:
            labels = labels.loc[:, [not is_identifier(*column) for column in labels.items()]]
        return {} if labels is None else {_name_of(labels, ONLY_TASK): labels}
    given = {str(name): values for name, values in labels.items()}
    if config.data.kind_of(0) != "multi":
        return given
    flags = {name: answers for name, values in given.items() if (answers := _as_flag(values)) is not None}
    if len(flags) < 2:
        return given
    return {ONLY_TASK: pd.concat(flags, axis=1)} | {
        f"{name} (2)" if name == ONLY_TASK else name: given[name] for name in given if name not in flags
    }


def given_tasks(labels: Any, config: MeasuringConfig, features: Sized) -> dict[str, Labels]:
    tasks = {}
    for place, (name, values) in enumerate(_by_task(labels, config).items()):
        task = tasks[name] = read_labels(values, name, config.data.kind_of(place))
        check_same_rows(features, task.numbers, "features", repr(name))
        if len(task.names) > MAX_CLASSES:
            raise InputError(
                f"{name!r} has {len(task.names)} classes; the limit is {MAX_CLASSES}. Merge some."
            )
        if task.labelled.sum() < FEWEST_ROWS:
            raise InputError(
                f"Only {task.labelled.sum()} rows of {name!r} have a label. Label at least {FEWEST_ROWS}."
            )
        if ((known := task.numbers[task.labelled]) == known[0]).all():
            raise InputError(
                f"Every label of {name!r} is the same, so there is nothing to predict. Check them."
            )
        if task.kind == "class" and np.bincount(known).max() < 2:
            raise InputError(f"No two rows of {name!r} share a class: these look like ids. Give the classes.")
    return tasks


def _copies(matrix: np.ndarray) -> np.ndarray | None:
    """Numbers that are equal for exact copies, if there are any. Discrete features repeat by nature, and get none."""
    glimpse = matrix[:, :: matrix.shape[1] // 8 + 1]
    if len(np.unique(row_codes(glimpse))) == len(matrix):
        return None
    distinct = rows_without_copies(matrix, np.zeros((len(matrix), 1)))[0]
    return None if len(distinct) == len(matrix) else row_codes(matrix)


def given_groups(
    groups: Any, matrix: np.ndarray, tasks: dict[str, Labels], warnings: list[str]
) -> np.ndarray | None:
    """The user's, and exact copies of a row: either would be a leak on both sides of a split."""
    copies = _copies(matrix)
    if copies is not None:
        fate = "Each set of copies counts as one group." if groups is None else "All were kept."
        warnings.append(f"{len(matrix) - copies.max() - 1:,} rows are exact copies of others. {fate}")
    if groups is None:
        return copies
    codes = read_groups(groups, _name_of(groups, "groups"))
    check_same_rows(matrix, codes, "features", "groups")
    for name, task in tasks.items():
        if task.kind == "class":
            classes = np.unique((task.numbers * len(codes) + codes)[task.labelled]) // len(codes)
            if np.bincount(classes).max() == 1:
                raise InputError(
                    f"Each class of {name!r} lies within one group, so no test class would be in training. "
                    "Give other groups, or none."
                )
    return codes if copies is None else joined_by_copies(codes, copies)


def given_split(
    split: Any, matrix: np.ndarray, tasks: dict[str, Labels], warnings: list[str]
) -> np.ndarray | None:
    if split is None:
        return None
    given = read_split(split, _name_of(split, "split"))
    check_same_rows(matrix, given, "features", "split")
    for name in list(tasks)[:1]:
        refuse_unshared_classes(tasks[name], given == "train", repr(name))
    return without_unlabelled_splits(given, tasks, warnings, "row")
