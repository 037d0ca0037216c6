"""Tells the features in a user's table from the columns that were saved beside them. No torch."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.labels import Labels, a_few
from mi_ray.errors import InputError
from mi_ray.tables.identifiers import (
    is_group_name,
    is_identifier,
    is_label_name,
    looks_like_group,
    name_words,
)

_GLIMPSE_ROWS = 200
_FEWEST_NUMBERED = 4  # columns such as f0, f1, …, that make a table an embedding
_NUMBERED = re.compile(r"(.*?)\d+")
_NEVER_FEATURES = (["label"], ["target"], ["split"], ["fold"])


def only_features(
    table: pd.DataFrame, tasks: Mapping[str, Labels], has_groups: bool, has_split: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The table without ids, groups, text and labels, which could give a task away; and a warning for each."""
    glimpse = table.iloc[:: len(table) // _GLIMPSE_ROWS + 1]
    fractional = {
        name for name, cells in glimpse.items() if cells.dtype.kind == "f" and (cells % 1 > 0).any()
    }
    stems = Counter(stem for name in fractional if (stem := _stem(name)) is not None)
    embeddings = {stem for stem, count in stems.items() if count >= _FEWEST_NUMBERED}
    if sum(stems[stem] for stem in embeddings) <= len(fractional) / 2:
        embeddings = set()

    def reason(name: Hashable, cells: pd.Series) -> str | None:
        is_embedding = _stem(name) in embeddings
        if isinstance(first := cells.iloc[0], list | np.ndarray):  # a vector in each cell is refused later
            return None if np.asarray(first).dtype.kind == "f" else "lists of tags"
        if name not in fractional:
            if is_group_name(name) and looks_like_group(name, cells):
                return "a group" + "; if its rows belong together, give it as the groups" * (not has_groups)
            if is_identifier(name, cells):
                return "row numbers or ids"
            if _is_text(cells):
                is_split = not has_split and cells.astype(str).str.lower().isin(SPLIT_NAMES).all()
                return "a split; to use it, give it as the split" if is_split else "text"
            if _stem(name) is None and is_label_name(name) and not (name == "y" and "x" in table):
                return "a label"
        if name_words(name) in _NEVER_FEATURES:
            return "a label or a split"
        if embeddings and not is_embedding:
            return "not numbered like the rest"
        if fractional and not (is_embedding and name in fractional):
            return next((f"the same as {task!r}" for task in tasks if _repeats(cells, tasks[task])), None)
        return None

    reasons = [reason(name, cells) for name, cells in table.items()]
    left_out: dict[str, list[str]] = {}
    for name, why in zip(table.columns, reasons, strict=True):
        if why:
            left_out.setdefault(why, []).append(repr(name))
    warnings = [f"Left out of the features: {a_few(names)} ({why})." for why, names in left_out.items()]
    if all(reasons):
        raise InputError(f"{' '.join(warnings)} No column is left: give numbers, or an array.")
    kept = [why is None for why in reasons]
    whole = [
        name for name, cells in glimpse.loc[:, kept].items() if name not in fractional and cells.nunique() > 1
    ]
    if 0 < len(whole) < sum(kept) / 3:
        warnings.append(
            f"Unlike the rest, {a_few(map(repr, whole))} hold(s) whole numbers. Remove any that is a label or a group: "
            "each counts as a feature."
        )
    return table.loc[:, kept], warnings


def _stem(name: Hashable) -> str | None:
    return match[1] if (match := _NUMBERED.fullmatch(str(name))) else None


def _is_text(cells: pd.Series) -> bool:
    """Numbers with a stray word are not: that cell is refused, by its row."""
    if cells.dtype.kind != "O":
        return False
    filled = cells.dropna().astype(str)
    return bool(pd.to_numeric(filled[filled != ""], errors="coerce").isna().mean() > 0.5)


def _repeats(cells: pd.Series, labels: Labels) -> bool:
    """Whether it is the measurement itself, or the classes under other numbers."""
    if cells.dtype.kind not in "biuf" or labels.kind == "multi":
        return False
    values, wanted = (
        cells.to_numpy(float, na_value=float("nan"))[labels.labelled],
        labels.numbers[labels.labelled],
    )
    if labels.kind == "measurement":
        return bool((values == wanted).all())
    pairs = pd.DataFrame({"values": values, "wanted": wanted}).drop_duplicates()
    return pairs["values"].is_unique and pairs["wanted"].is_unique
