"""Leaves out the columns that name rows: two unrelated tables that both number theirs would share every bit."""

import re
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mi_ray.tables.identifiers import (
    is_group_name,
    is_id_name,
    is_identifier,
    is_label_name,
    looks_like_group,
    name_words,
)
from mi_ray.tables.values import as_table

_GLIMPSE_ROWS = 64
_BY_POSITION = re.compile(r"\d+|column \d+")
_ID_ENDINGS = ("id", "uid", "uuid", "guid")
_NEUTRAL = "value"  # a name that says nothing, so that only the cells count

Table: TypeAlias = np.ndarray | pd.DataFrame


def without_row_names(
    values: Any, name: str, other: Table | None = None, *, is_given: bool = False
) -> tuple[Table, list[str]]:
    """`values` without its row numbers and ids, and warnings. `other` is the table on the other side.

    A sole column is kept, as it may be time or a dose; so one picked by its name always is. Time or a subject
    may be just what is conditioned on, so with `is_given`, a column goes only if its name says that it is a row's id.
    """
    table = as_table(values, name)
    frame = pd.DataFrame(table, copy=False)
    candidates = {place: (frame.columns[place], frame.iloc[:, place]) for place in _candidates(frame)}
    keys: set[bytes | None] = _keys(other) if candidates and other is not None else set()
    named = [place for place, column in candidates.items() if _is_named_id(*column)]
    if is_given:
        found = [place for place in named if candidates[place][1].is_unique]
    else:
        found = [
            place
            for place, (header, cells) in candidates.items()
            if place in named or is_identifier(_own_name(header), cells) or _fingerprint(cells) in keys
        ]
    clocks = [] if is_given or other is None else sorted({*_shared_clocks(frame, other)} - {*found})
    candidates |= {place: (frame.columns[place], frame.iloc[:, place]) for place in clocks}
    found += clocks
    warnings = []
    if len(found) == frame.shape[1]:  # time beside its row numbers, or a table of ranks
        numeric = [place for place in found if frame.dtypes.iloc[place].kind in "iuf"]
        kept = [place for place in numeric if place not in named] or (numeric or found)[:1]
        found = [place for place in found if place not in kept]
        if kept[0] in named and numeric and not is_given:
            warnings.append(
                f"Column {str(frame.columns[kept[0]])!r} of {name} looks like row numbers or ids, and was kept as "
                "there is no other. The estimate may only reflect the order of the rows."
            )
    for place in found:
        header, cells = candidates[place]
        mend = "as the groups" if looks_like_group(header, cells) else "as the only column"
        cause = "it only rises or falls, as one on the other side does"
        cause = cause if place in clocks else "it holds row numbers or ids"
        warnings.append(
            f"Column {str(header)!r} of {name} was left out: {cause}. If it matters, give it {mend}."
        )
    if not found:
        return table, warnings
    rest = np.delete(np.arange(frame.shape[1]), found)
    return (table[:, rest] if isinstance(table, np.ndarray) else frame.iloc[:, rest]), warnings


def _candidates(frame: pd.DataFrame) -> list[int]:
    """The columns of text or whole numbers that are worth a closer look. Thousands of pixels are not."""
    glimpse, kinds = frame.iloc[:_GLIMPSE_ROWS], np.array([dtype.kind for dtype in frame.dtypes])
    numeric = np.flatnonzero(np.isin(kinds, list("iuf")))
    numbers = np.nan_to_num(glimpse.iloc[:, numeric].to_numpy(float, na_value=np.nan), posinf=0, neginf=0)
    all_differ = np.diff(np.sort(numbers, axis=0), axis=0).all(axis=0)
    counts_up = (np.diff(numbers, axis=0) == 1).sum(axis=0) > len(numbers) / 2
    has_name = np.array([_own_name(header) != _NEUTRAL for header in frame.columns[numeric].tolist()], bool)
    whole = numeric[~(numbers % 1).any(axis=0) & (all_differ | counts_up | has_name)]
    texts = [place for place in np.flatnonzero(kinds == "O").tolist() if np.ndim(glimpse.iat[0, place]) == 0]
    return sorted(whole.tolist() + texts)


def _shared_clocks(frame: pd.DataFrame, other: Table) -> list[int]:
    """Times, dates or rescaled row numbers beside other columns on both sides: either tells the other's row."""
    own = _clocks(frame)
    return own if own and _clocks(pd.DataFrame(other, copy=False)) else []


def _clocks(frame: pd.DataFrame) -> list[int]:
    found = [
        place
        for place, dtype in enumerate(frame.dtypes)
        if dtype.kind in "iufMm" and _is_in_order(frame.iloc[:, place])
    ]
    return found if len(found) < frame.shape[1] else []


def _is_in_order(cells: pd.Series) -> bool:
    return (cells.is_monotonic_increasing or cells.is_monotonic_decreasing) and cells.is_unique


def _own_name(header: object) -> str:
    return _NEUTRAL if _BY_POSITION.fullmatch(str(header)) else str(header)


def _is_named_id(header: object, cells: pd.Series) -> bool:
    """By its name as well as its cells: `index`, `sample_id` in a file appended to itself, or `patient_id`."""
    name = _own_name(header)
    if name == _NEUTRAL or is_label_name(name):
        return False
    if is_group_name(name) and cells.is_unique:
        return True
    if "".join(name_words(name)[-1:]) in _ID_ENDINGS:
        is_many = cells.nunique() >= max(len(cells) / 10, 10)
        return is_many or (is_group_name(name) and looks_like_group(name, cells))
    return is_id_name(name) and is_identifier(name, cells)


def _keys(other: Table) -> set[bytes | None]:
    """Whole numbers that all differ, and stand in both tables beside other columns, are what joins them."""
    frame = pd.DataFrame(other, copy=False)
    return {_fingerprint(frame.iloc[:, place]) for place in _candidates(frame) if frame.shape[1] > 1} - {None}


def _fingerprint(cells: pd.Series) -> bytes | None:
    if cells.dtype.kind not in "iuf" or not cells.is_unique:
        return None
    numbers = cells.to_numpy(float, na_value=np.nan)
    return numbers.tobytes() if (numbers == numbers.round()).all() else None
