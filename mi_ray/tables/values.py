"""Turns what users pass into checked arrays. Python calls and commands share these checks."""

from collections.abc import Sized
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from mi_ray.errors import InputError


def as_matrix(values: Any, name: str) -> np.ndarray:
    """Finite float64 rows (N, D) from an array, tensor, list or table. Further axes are flattened."""
    matrix, text_columns = as_columns(values, name)
    if text_columns:
        raise InputError(
            f"{name} has text in column {next(iter(text_columns.values()))!r}, where numbers are needed. "
            "Remove that column, or encode it as numbers."
        )
    return matrix


def as_columns(values: Any, name: str) -> tuple[np.ndarray, dict[int, str]]:
    """As `as_matrix`, but text columns become class numbers. Also returns their names by position."""
    table = as_table(values, name)
    text_columns = {}
    if isinstance(table, np.ndarray) and table.dtype.kind in "biuf":
        matrix = _as_floats(table)
    else:
        frame = pd.DataFrame(table)
        matrix = np.empty(frame.shape)
        for position, (header, column) in enumerate(frame.items()):
            matrix[:, position], is_text = _read_column(column, f"Column {header!r} of {name}")
            if is_text:
                text_columns[position] = str(header)
    _refuse_rows(~np.isfinite(matrix).all(axis=1), f"{name} has NaN, infinity or empty cells")
    return matrix, text_columns


def as_labels(values: Any, name: str) -> tuple[np.ndarray, list[str]]:
    """Class numbers (N,) from 0, and the sorted class names. Labels may be numbers, text or one-hot."""
    table = as_table(values, name)
    if table.shape[1] > 1:
        cells = np.asarray(table)
        if not (cells.dtype.kind in "biuf" and np.isin(cells, (0, 1)).all() and (cells.sum(1) == 1).all()):
            raise InputError(
                f"{name} has {table.shape[1]} columns, but labels need one. Give only the label column."
            )
        table = cells.argmax(axis=1)[:, None]
    elif isinstance(table, np.ndarray) and table.dtype == np.float16:
        table = table.astype(np.float32)  # pandas cannot index half precision
    column = _stripped(pd.DataFrame(table).iloc[:, 0])
    _refuse_rows((column.isna() | column.isin([np.inf, -np.inf])).to_numpy(), f"{name} has no label")
    if column.dtype.kind not in "biuf":
        column = column.astype(str)
    codes, classes = pd.factorize(column, sort=True)
    if column.dtype.kind == "f" and (classes % 1 == 0).all():
        return codes.astype(np.int64), [str(int(label)) for label in classes]
    if column.dtype.kind == "f" and len(classes) > max(20, len(codes) / 2):
        raise InputError(
            f"{name} holds {len(classes)} different fractional numbers in {len(codes)} rows: these are "
            "measurements, not classes. Pass them as y (--y), or bin them."
        )
    return codes.astype(np.int64), [str(label) for label in classes]


def check_same_rows(first: Sized, second: Sized, first_name: str = "x", second_name: str = "y") -> None:
    if len(first) != len(second):
        raise InputError(
            f"{first_name} has {len(first)} rows but {second_name} has {len(second)}. "
            "Row i of one must go with row i of the other: give both the same items, one per row."
        )


def as_table(values: Any, name: str) -> np.ndarray | pd.DataFrame:
    """Two axes, with the cells as they came."""
    if isinstance(values, pd.Series | pd.Categorical):
        values = pd.DataFrame(values)
    if not isinstance(values, pd.DataFrame):
        values = _as_array(values, name)
    if 0 in values.shape:
        raise InputError(f"{name} is empty: its shape is {values.shape}. Give one row per item.")
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def _as_array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [_from_tensor(row) for row in values]
    elif hasattr(values, "detach"):
        values = _from_tensor(values)
    elif hasattr(values, "toarray"):
        values = values.toarray()
    elif np.ma.is_masked(values):
        values = values.astype(object).filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give every row the same columns.") from None
    if array.ndim == 0:
        raise InputError(f"{name} must be an array with one row per item, not a {type(values).__name__}.")
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # or a NaN among text would become the text "nan"
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array


def _from_tensor(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu().to_dense()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def _as_floats(array: np.ndarray) -> np.ndarray:
    """Integers past 2⁵³, such as timestamps, lose their offset instead of their last digits."""
    if array.dtype.kind in "iu" and array.min() > 2**53:
        array = array - array.min(axis=0)
    return np.asarray(array, dtype=np.float64)


def _read_column(column: pd.Series, where: str) -> tuple[np.ndarray, bool]:
    """The column as numbers, NaN where a cell is empty, and whether it was text."""
    if column.dtype.kind == "c":
        raise InputError(f"{where} is complex. Give its real and imaginary parts as two columns.")
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan), False
    if column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds().to_numpy(), False
    if np.ndim(column.iloc[0]) > 0:
        raise InputError(f"{where} holds a list in each cell. Give each number its own column.")
    column = _stripped(column.astype(object))
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    is_text = np.isnan(numbers) & column.notna().to_numpy()
    if not is_text.any():
        return numbers, False
    if is_text.mean() < 0.5 and column[~is_text].nunique() > 12:  # measurements with a stray word
        _refuse_rows(is_text, f"{where} holds numbers, but has text such as {column[is_text].iloc[0]!r}")
    codes = pd.factorize(column.astype(str), sort=True)[0]
    return np.where(column.isna(), np.nan, codes), True


def _stripped(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column
    cells = [(normalize("NFC", cell).strip() or None) if isinstance(cell, str) else cell for cell in column]
    return pd.Series(cells, dtype=object).infer_objects()


def _refuse_rows(is_bad: np.ndarray, cause: str) -> None:
    rows = np.flatnonzero(is_bad)
    if len(rows):
        listing = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
        raise InputError(
            f"{cause} in row{'s' * (len(rows) > 1)} {listing} (counting data rows from 0). "
            "Mend those rows, or remove them from both inputs."
        )
