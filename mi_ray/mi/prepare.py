"""Checks the two inputs of an estimate, and removes what would read as bits that are not there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.data.tasks import read_groups
from mi_ray.errors import InputError
from mi_ray.mi.auto.variable import MAX_ONE_HOT, MAX_ONE_HOT_CELLS, Variable, row_codes
from mi_ray.mi.copies import rows_without_copies
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.row_names import without_row_names
from mi_ray.tables.cells import is_missing
from mi_ray.tables.values import as_columns, as_labels, as_table, check_same_rows

MIN_ROWS, MIN_GROUPS = 20, 10
MAX_CLASSES = 25_000


@dataclass(frozen=True)
class PreparedPairs:
    x: Variable
    y: Variable
    labels: np.ndarray | None  # (N,) class names, if y is labels
    is_same: bool  # y equals x
    warnings: list[str]
    dependence: RowDependence = INDEPENDENT
    z: Variable | None = None  # of I(x; y | z)


@dataclass(frozen=True)
class StudyDesign:
    """`given`, `groups` and `ordered`, as the user passed them."""

    given: Any = None
    groups: Any = None
    ordered: bool = False
    names: tuple[str, str] = ("given", "groups")  # for messages
    is_given_by_name: bool = False  # its columns were each asked for, so none is taken for an id


def prepare(
    x: Any,
    y: Any,
    names: tuple[str, str],
    *,
    y_is_labels: bool,
    one_hot_labels: bool = True,
    design: StudyDesign | None = None,
) -> PreparedPairs:
    """`names` stand for the two inputs in messages. The label reader needs no `one_hot_labels`, nor their limits."""
    whole_x, y = as_table(x, names[0]), as_table(y, names[1])
    x, warnings = without_row_names(whole_x, names[0], None if y_is_labels else y)
    x_values, x_text = as_columns(x, names[0])
    if y_is_labels:
        codes, classes = as_labels(y, names[1])
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{names[1]} has {len(classes)} classes; the limit is {MAX_CLASSES}. Merge some."
            )
        y_values, y_text = codes[:, None].astype(float), {0: names[1]} if one_hot_labels else {}
    else:
        y, y_warnings = without_row_names(y, names[1], whole_x)
        y_values, y_text = as_columns(y, names[1])
        warnings += y_warnings
    check_same_rows(x_values, y_values, *names)
    if len(x_values) < MIN_ROWS:
        raise InputError(
            f"{names[0]} has {len(x_values)} row{'s' * (len(x_values) > 1)}, too few to hold any out. "
            f"Give at least {MIN_ROWS}, one item a row; a few hundred are needed for a useful answer."
        )
    warnings += _blank_identifiers(x_values, x_text, names[0])
    warnings += _doubtful_labels(classes) if y_is_labels else _blank_identifiers(y_values, y_text, names[1])
    warnings += [] if y_is_labels else _shared_columns(x_values, y_values, names)
    design = design or StudyDesign()
    z_values, z_text = x_values[:, :0], dict[int, str]()
    if design.given is not None:
        given = design.given
        if not design.is_given_by_name:
            given, z_warnings = without_row_names(given, design.names[0], is_given=True)
            warnings += z_warnings
        z_values, z_text = as_columns(given, design.names[0])
        check_same_rows(x_values, z_values, names[0], design.names[0])
        warnings += _blank_identifiers(z_values, z_text, design.names[0])
    groups = None if design.groups is None else read_groups(design.groups, design.names[1])
    if groups is not None:
        check_same_rows(x_values, groups, names[0], design.names[1])
        alone = np.asarray(design.groups, object).ravel()[np.bincount(groups)[groups] == 1]
        if missing := sum(pd.isna(cell) or is_missing(str(cell)) for cell in alone):
            warnings.append(
                f"{missing:,} rows without a value in {design.names[1]} count as independent. If they share "
                "subjects, the estimate is inflated: fill them in, or remove those rows."
            )
    rows, copy_warnings = _without_copies(x_values, y_values, z_values, groups)
    texts = [x_values[:, column] for column in x_text] + [y_values[:, column] for column in y_text]
    texts += [z_values[:, column] for column in z_text if z_values.shape[1] > 1]  # alone, it is strata
    one_hot_width = sum(min(int(column.max()) + 1, MAX_ONE_HOT) for column in texts)
    if len(rows) * one_hot_width > MAX_ONE_HOT_CELLS:
        rows = np.random.default_rng(0).choice(rows, MAX_ONE_HOT_CELLS // one_hot_width, replace=False)
        rows = np.sort(rows) if design.ordered or groups is not None else rows
        warnings.append(f"With so many classes, a random {len(rows)} of the rows were used, to save memory.")
    if len(rows) < len(x_values):
        x_values, y_values = x_values[rows], y_values[rows]
    variables = Variable(x_values, x_text), Variable(y_values, y_text)
    for variable, name in zip(variables, names, strict=True):
        if variable.n_symbols == 1:
            raise InputError(
                f"Every row of {name} is the same, and a constant has no estimate. Check that input."
            )
        if any(variable.columns[index].max() >= MAX_ONE_HOT for index in np.flatnonzero(variable.unordered)):
            warnings.append(
                f"Classes of {name} after the commonest {MAX_ONE_HOT} were merged: the estimate reads low."
            )
    labels = np.array(classes)[codes[rows]] if y_is_labels else None
    z = None
    if np.ptp(z_values[rows], axis=0).any():
        z = Variable(z_values[rows], z_text)
    elif design.given is not None:
        warnings.append(f"Every row of {design.names[0]} is the same, so conditioning on it changes nothing.")
    units = None if groups is None else _units(groups[rows], design.names[1], warnings)
    dependence = RowDependence(units, bool(design.ordered))
    return PreparedPairs(
        *variables, labels, np.array_equal(x_values, y_values), warnings + copy_warnings, dependence, z
    )


def _units(groups: np.ndarray, name: str, warnings: list[str]) -> np.ndarray | None:
    distinct, units = np.unique(groups, return_inverse=True)
    if len(distinct) < MIN_GROUPS:
        raise InputError(
            f"{name} has {len(distinct)} group{'s' * (len(distinct) > 1)}, too few to hold any out: at least "
            f"{MIN_GROUPS} are needed. For the MI within each of them, pass that column as given (--given)."
        )
    if len(distinct) < len(groups):
        return units
    warnings.append(f"No value of {name} repeats, so every row is a group of its own.")
    return None


def _without_copies(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Equal rows of one group never meet across a split, so only copies in other groups go."""
    x = np.hstack([x, z]) if z.size else x
    if groups is None:
        return rows_without_copies(x, y)
    codes = row_codes(np.column_stack([row_codes(x), row_codes(y), groups]).astype(float))
    firsts = np.unique(codes, return_index=True)[1]
    kept, warnings = rows_without_copies(x[firsts], y[firsts])
    return np.flatnonzero(np.isin(codes, kept)), warnings


def _shared_columns(x: np.ndarray, y: np.ndarray, names: tuple[str, str]) -> list[str]:
    """Such as a trial's number, or whatever else two tables were joined on. It may be meant, so it stays."""
    if min(x.shape[1], y.shape[1]) == 1 or np.array_equal(x, y):
        return []
    of_x, of_y = ({hash(column.tobytes()) for column in side.T if np.ptp(column)} for side in (x, y))
    if not (count := len(of_x & of_y)):
        return []
    return [
        f"{names[0]} and {names[1]} have {count} column(s) in common, and all of that counts as shared bits. "
        "If it only joins the tables, leave it out, or pass it as given (--given)."
    ]


def _doubtful_labels(classes: list[str]) -> list[str]:
    """Such labels may be meant (a and A) or mistyped, so they stay apart. So may −1."""
    if "-1" in classes and [name for name in classes if name.startswith("-")] == ["-1"] and len(classes) > 2:
        return [
            "The label -1 counts as a class here. If it means unlabelled, remove those rows, or use measure."
        ]
    seen: dict[str, str] = {}
    for name in classes:
        if (other := seen.setdefault(name.casefold().rstrip("."), name)) != name:
            return [
                f"The labels {other!r} and {name!r} count as two classes. If they are one, spell them alike."
            ]
    return []


def _blank_identifiers(values: np.ndarray, text_columns: dict[int, str], name: str) -> list[str]:
    """Text that hardly ever repeats, such as file names, has no classes to learn."""
    warnings = []
    for position, header in text_columns.items():
        if values[:, position].max() > max(len(values) / 2, 12):
            if values.shape[1] == 1:
                raise InputError(
                    f"{name} holds text that hardly ever repeats. Give its embeddings, or classes."
                )
            values[:, position] = 0
            warnings.append(f"Column {header!r} of {name} was left out: its text hardly ever repeats.")
    return warnings
