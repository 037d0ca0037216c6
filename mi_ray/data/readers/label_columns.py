"""Decides what each column of a table of images is: a task, the groups, the split, or none of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.config.data import FOLDER, DataConfig
from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.folders import IMAGE_SUFFIXES
from mi_ray.data.readers.labels import ONLY_TASK, Labels, a_few
from mi_ray.data.tasks import read_groups, read_labels, yes_no
from mi_ray.errors import InputError
from mi_ray.tables.identifiers import FEW_ROWS, is_group_name, is_identifier, looks_like_group, name_words
from mi_ray.tables.table import column_key, find_column

_MAIN_COLUMNS = ("label", "labels", "class", "target")

Columns = dict[str, list[Any]]  # of text; Parquet and JSON can hold lists too


@dataclass
class Annotations:
    tasks: dict[str, Labels] = field(default_factory=dict)
    groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def mostly_images(cells: list[Any]) -> bool:
    return (
        sum(isinstance(cell, str) and cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)
        > len(cells) / 2
    )


def take_splits(columns: Columns, rows: Sequence[str], where: object) -> list[str] | None:
    """Removes the column called split, or else one that holds only the names of splits."""
    names = [name for name in columns if column_key(name) == "split"] or [
        name for name, cells in columns.items() if all(str(cell).lower() in SPLIT_NAMES for cell in cells)
    ]
    if not names:
        return None
    cells = columns.pop(names[0])
    for row, cell in zip(rows, cells, strict=True):
        if str(cell).lower() not in SPLIT_NAMES:
            raise InputError(f"{where}: the split of {row} is {cell!r}. Use train, val or test.")
    return [SPLIT_NAMES[cell.lower()] for cell in cells]


def read_annotations(
    columns: Columns,
    given: list[str],
    config: DataConfig,
    where: object,
    folders: list[str] | None = None,
    classes: Mapping[str, list[str]] | None = None,
    has_header: bool = True,
) -> Annotations:
    """`folders` names each image's folder; `classes` names the class numbers of some columns."""
    offered = pd.DataFrame(columns=[*columns, *([FOLDER] if folders and FOLDER not in columns else [])])
    everything, found = {FOLDER: folders or [], **columns}, Annotations()
    try:
        group = config.group and find_column(offered, config.group)
        chosen = [find_column(offered, name) for name in config.labels or ()]
        if group in chosen:
            raise InputError(
                f"{group!r} is both a label and the group, so no test class would be in training."
            )
        if group:
            found.groups = read_groups(everything[group], group)
        others = {name: cells for name, cells in columns.items() if name != group}
        suspects = _likely_groups({name: others[name] for name in others if name not in chosen}, found)
        # Without a header, a column's lack of a name is no sign of a saved row index.
        reasons = {
            name: _not_a_task(name if has_header else "value", others[name]) for name in others if not chosen
        }
        is_train = np.array(given) == "train"
        names = chosen or _label_columns(others, reasons, suspects, is_train, config, found.notes)
        found.tasks = _tasks({name: everything[name] for name in names}, config, classes or {}, found.notes)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if len(found.tasks) == 1 and not chosen:
        found.tasks = {ONLY_TASK: next(iter(found.tasks.values()))}
    return found


def _is_text(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells)


def _is_main(name: str) -> bool:
    return column_key(name) in _MAIN_COLUMNS


def _is_split_flag(name: str) -> bool:
    """Such as `is_train`."""
    words = name_words(name)
    return words[:1] == ["is"] and any(word in SPLIT_NAMES for word in words[1:2])


def _is_named_group(name: str) -> bool:
    return is_group_name(name) or name_words(name)[-1:] == ["id"]


def _likely_groups(columns: Columns, found: Annotations) -> list[str]:
    """Warns of each, unless the given groups already keep it whole."""
    plain = {name: cells for name, cells in columns.items() if _is_text(cells) and len(set(cells)) > 1}
    by_main = sorted(plain, key=lambda name: (not _is_main(name), len(set(plain[name]))))
    suspects = []
    for name, cells in plain.items():
        beside = next((plain[other] for other in by_main if other != name), None)
        if (beside is None and not _is_named_group(name)) or not looks_like_group(name, cells, beside):
            continue
        suspects.append(name)
        if found.groups is None or len(set(zip(cells, found.groups, strict=True))) > len(set(cells)):
            found.notes.append(
                f"The column {name!r} looks like a group: {len(cells):,} images share {len(set(cells)):,} values. "
                f"A group on both sides of a split flatters every result. Set data.group={name} to keep each whole."
            )
    return suspects


def _label_columns(
    columns: Columns,
    reasons: dict[str, str | None],
    suspects: list[str],
    is_train: np.ndarray,
    config: DataConfig,
    notes: list[str],
) -> list[str]:
    """Columns of classes; measurements and sparse columns only if there is none, or under a name like `label`."""
    has_others = any(reason is None for name, reason in reasons.items() if name not in suspects)
    for name in suspects:
        cells = np.array(columns[name])
        is_unseen = not is_train.all() and not np.isin(cells[~is_train], cells[is_train]).any()
        if is_unseen or (has_others and _is_named_group(name)):
            reasons[name] = "it looks like a group"
    usable = [name for name, reason in reasons.items() if reason is None]
    usual = [name for name in usable if _holds_classes(name, columns[name])]
    if set(usual) - set(suspects) and config.kind_of(0) != "measurement":
        for name in usable:
            if name not in usual and not _is_main(name):
                reasons[name] = (
                    f"it is no full column of classes. To add it, set data.labels={usual[0]},{name}"
                )
    notes += [f"The column {name!r} is not used as a task: {why}." for name, why in reasons.items() if why]
    names = [name for name, reason in reasons.items() if reason is None]
    last = [name for name in suspects if len(columns[name]) <= FEW_ROWS * len(set(columns[name]))]
    for name in filter(_is_split_flag, names):
        last.append(name)
        notes.append(
            f"The column {name!r} is read as a task. To split by it, call it split, and write train, val or test."
        )
    wants_numbers = config.kind_of(0) == "measurement"
    return sorted(names, key=lambda name: (not _is_main(name), name in last, wants_numbers and name in usual))


def _not_a_task(name: str, cells: list[Any]) -> str | None:
    if mostly_images(cells):
        return "it holds paths"
    if _is_text(cells) and is_identifier(name, cells):
        return "it holds a row number or an id"
    try:
        labels = read_labels(pd.Series(cells, dtype=object), name)
    except InputError as error:
        return str(error).rstrip(".")
    known = labels.numbers[labels.labelled]
    if len(np.unique(known, axis=0)) < 2:
        return "it has one value" if len(known) else "it is empty"
    if labels.kind == "class" and len(labels.names) > max(2, 0.9 * len(known)):
        return "nearly every row has a value of its own"
    return None


def _holds_classes(name: str, cells: list[Any]) -> bool:
    """Mostly filled, with values that repeat. Whole numbers count, whichever way they are then read."""
    filled = [cell for cell in cells if cell] if _is_text(cells) else []
    if len(filled) <= len(cells) / 2 or len(set(filled)) > max(2, 0.9 * len(filled)):
        return False
    labels = read_labels(cells, name)
    return labels.kind != "measurement" or not np.nansum(labels.numbers % 1)


def _tasks(
    columns: Columns, config: DataConfig, classes: Mapping[str, list[str]], notes: list[str]
) -> dict[str, Labels]:
    series = {name: pd.Series(cells, dtype=object) for name, cells in columns.items()}
    flags = [name for name in series if _is_text(columns[name]) and yes_no(series[name]) is not None]
    tasks = {}
    if config.kind_of(0) == "multi" and len(flags) > 1:
        tasks[ONLY_TASK] = read_labels(pd.DataFrame({name: series.pop(name) for name in flags}), kind="multi")
    elif len(flags) > 2:
        notes.append(f"Each of {a_few(flags)} is a task. To score them as one, set data.label_kind=multi.")
    for name, column in series.items():
        labels = read_labels(column, name, config.kind_of(len(tasks)), classes.get(name))
        tasks[name if name not in tasks else f"{name} (2)"] = labels
        spellings: dict[str, list[str]] = {}
        for label in labels.names:
            spellings.setdefault(label.casefold(), []).append(label)
        if alike := ["/".join(same) for same in spellings.values() if len(same) > 1]:
            notes.append(
                f"In {name!r}, labels that differ only in case are separate classes: {a_few(alike)}."
            )
    return tasks
