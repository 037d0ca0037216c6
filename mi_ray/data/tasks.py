"""Reads a user's column or array as labels, as groups or as a split, wherever it came from. No torch."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.labels import ONLY_TASK, Labels, clean_name, from_names
from mi_ray.errors import InputError
from mi_ray.tables import cells as text_cells
from mi_ray.tables.identifiers import is_label_name, is_quantity_name, name_words
from mi_ray.tables.values import as_table

_WHOLE = re.compile(r"([+-]?[0-9]+)([.,]0{1,2})?")  # pandas writes 1.0 for 1 once a column has had a gap
_UNLABELLED_MARKS = (-1, -9, -99, -100, -999, -9999)  # -100 is torch's ignore_index
_FEW_FRACTIONS, _FEW_WHOLE = 10, 20  # distinct values that are taken for classes without a doubt
_YES_NO = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0, "-1": -1}
log = logging.getLogger("mi_ray")


def read_labels(
    values: Any, name: str = ONLY_TASK, kind: str = "auto", classes: Sequence[str] | None = None
) -> Labels:
    """Turns labels, as people have them, into a task. An empty cell, NaN or −1 means unlabelled.

    Args:
        values: One row an item: numbers, text, one-hot rows, yes/no columns, or lists of tags.
        name: The column's name. It appears in messages, and helps to settle whole numbers.
        kind: `class`, `measurement`, `multi`, or `auto` to tell from the values (`data.label_kind`).
        classes: The names of the class numbers, or of the yes/no columns, if they are known.

    Returns:
        `numbers` in the form of their `kind`, the `names` of the classes, and `notes` for the user.

    Example:
        >>> from mi_ray.data.tasks import read_labels
        >>> read_labels(["cat", "", "ant"]).numbers.tolist()
        [1, -1, 0]
    """
    table = pd.DataFrame(_widened(as_table(_ragged_as_series(values), repr(name))))
    if table.shape[1] > 1:
        return _from_matrix(table, name, kind, classes)
    column = table.iloc[:, 0]
    if column.dtype.kind == "O" and any(
        isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in column
    ):
        return _from_lists(column.tolist(), name, kind, classes)
    codes, texts = _distinct(column)
    if kind == "multi" or (kind == "auto" and _holds_tags(texts)):
        return _from_tags(codes, texts, classes)
    return _from_column(codes, texts, column, name, kind, classes)


def read_groups(values: Any, name: str = "groups") -> np.ndarray:
    """Numbers the patients, slides or videos that a column names. A row without one is a group of its own.

    Args:
        values: One number or text for each row.
        name: The column's name, for messages.

    Returns:
        int64 (N,), from 0 with no gaps.

    Example:
        >>> from mi_ray.data.tasks import read_groups
        >>> read_groups(["P7", "P2", "P7"]).tolist()
        [1, 0, 1]
    """
    codes, texts = _distinct(_one_column(values, name, "group"))
    names = [
        None if text_cells.is_missing(text) or _spelling(text) == "-1" else _spelling(text) for text in texts
    ]
    groups = from_names([*names, None]).numbers[codes]
    if missing := int((groups < 0).sum()):
        log.warning(f"{missing:,} row(s) have no value in {name!r}; each counts as a group of its own.")
        groups[groups < 0] = groups.max() + 1 + np.arange(missing)
    return groups


def read_split(values: Any, name: str = "split") -> np.ndarray:
    """(N,) of "train", "val" and "test", from their usual spellings, or from yes/no under a name like `is_test`."""
    column = _one_column(values, name, "split")
    named = {SPLIT_NAMES[word] for word in name_words(name) if word in SPLIT_NAMES}
    if len(named) == 1 and (answers := yes_no(column)) is not None and (answers >= 0).all():
        return np.where(answers == 1, *(("train", "test") if "train" in named else (*named, "train")))
    codes, texts = _distinct(column)
    splits = np.array([SPLIT_NAMES.get(text.lower(), "") for text in [*texts, ""]])[codes]
    if (splits == "").any():
        row = int((splits == "").argmax())
        hint = "" if yes_no(column) is None else ", or call the column is_train or is_test"
        raise InputError(
            f"Row {row} of {name!r} is {[*texts, ''][codes[row]]!r}. Use train, val or test{hint}."
        )
    return splits


def _one_column(values: Any, name: str, what: str) -> pd.Series:
    table = pd.DataFrame(_widened(as_table(values, repr(name))))
    if table.shape[1] > 1:
        raise InputError(f"{name!r} has {table.shape[1]} columns. Give one {what} for each row.")
    return table.iloc[:, 0]


def _widened(table: Any) -> Any:
    """pandas cannot index half precision."""
    return table.astype(np.float32) if isinstance(table, np.ndarray) and table.dtype == np.float16 else table


def _ragged_as_series(values: Any) -> Any:
    is_list = isinstance(values, list | tuple)
    lengths = {len(row) if isinstance(row, list | tuple) else -1 for row in values} if is_list else set()
    is_tags = is_list and any(isinstance(row, list | tuple) and str in map(type, row) for row in values)
    return pd.Series(values) if len(lengths) > 1 or is_tags else values


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the distinct cells, -1 for a gap; and those cells as text."""
    codes, distinct = pd.factorize(column)
    if column.dtype.kind == "f":
        return codes, [str(int(cell)) if cell % 1 == 0 else str(cell) for cell in distinct.to_numpy()]
    cells = (
        cell.decode("utf-8", "backslashreplace") if isinstance(cell, bytes) else cell for cell in distinct
    )
    return codes, [clean_name(str(cell)).strip() for cell in cells]


def _spelling(text: str) -> str:
    whole = _WHOLE.fullmatch(text.replace("−", "-"))
    return whole[1] if whole else text


def _from_column(
    codes: np.ndarray,
    texts: list[str],
    column: pd.Series,
    name: str,
    kind: str,
    classes: Sequence[str] | None,
) -> Labels:
    if column.dtype.kind in "iuf":
        values = np.array(texts, np.float64)
    elif text_cells.is_numeric(texts):
        values = text_cells.parse_numbers(texts, repr(name), set(), "")
    elif kind == "measurement" or (
        kind == "auto" and classes is None and _has_stray_word(codes, texts, name)
    ):
        word = next((text for text in texts if not text_cells.is_numeric([text, "0"])), "")
        raise InputError(
            f"{name!r} is read as a measurement, but holds {word!r}. Give numbers or empty cells, or set "
            "data.label_kind=class."
        )
    else:  # among words, "none" or "NA" can be a class
        names = [None if text.upper() in ("", "#N/A") or _spelling(text) == "-1" else text for text in texts]
        found = from_names([*names, None], classes or ())
        return Labels(found.numbers[codes], found.names)

    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    values, notes = _without_marks(np.where(np.isfinite(values), values, np.nan), counts, name)
    spelled = [_spelling(text) for text in texts]
    if kind == "auto" and column.dtype.kind == "O":
        # Labels such as 1.1 and 1.10, however many there are.
        rows = codes[codes >= 0]
        kind = "class" if text_cells.twin_labels([spelled[row] for row in rows], values[rows]) else kind
    if kind == "auto" and classes is None:
        kind, doubt = _kind_of_numbers(values, counts, name)
        notes += doubt
    if kind == "measurement":
        return Labels(np.append(values, np.nan)[codes], [], notes)
    names = [None if np.isnan(value) else text for text, value in zip(spelled, values, strict=True)]
    if twice := sorted(
        {*texts} & {short for short, text in zip(spelled, texts, strict=True) if short != text}
    ):
        notes += (f"In {name!r}, {twice[0]} and {twice[0]}.0 were read as one class.",)
    if classes is not None:
        names = _named(values, classes, name)
    found = from_names([*names, None], classes or ())
    return Labels(found.numbers[codes], found.names, notes)


def _has_stray_word(codes: np.ndarray, texts: list[str], name: str) -> bool:
    """Whether it would be a measurement but for a few cells, such as an age of ">89"."""
    is_number = np.array([text_cells.is_number(text) for text in texts], bool)
    if is_number.sum() <= max(_FEW_FRACTIONS, 0.8 * len(texts)):
        return False
    values = text_cells.parse_numbers(
        [text for text in texts if text_cells.is_number(text)], repr(name), set(), ""
    )
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))[is_number]
    return _kind_of_numbers(values, counts, name)[0] == "measurement"


def _without_marks(values: np.ndarray, counts: np.ndarray, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """-1 marks a missing label, except beside +1 alone, or as one step of a scale that goes below zero."""
    known = ~np.isnan(values)
    if set(values[known]) == {-1, 1}:
        return values, ()
    is_mark = np.isin(values, _UNLABELLED_MARKS)
    if (values[known & ~is_mark] < 0).any():
        is_mark &= counts > 5 * counts[known & ~is_mark].max()  # a spike among measurements
    others = ", ".join(f"{value:g}" for value in np.unique(values[is_mark & (values != -1)]))
    notes = (f"In {name!r}, {others} was read as unlabelled.",) if others else ()
    return np.where(is_mark, np.nan, values), notes


def _kind_of_numbers(values: np.ndarray, counts: np.ndarray, name: str) -> tuple[str, tuple[str, ...]]:
    distinct, rows = np.unique(values[~np.isnan(values)]), counts[~np.isnan(values)].sum()
    is_whole, is_quantity = (distinct % 1 == 0).all(), is_quantity_name(name)
    if not is_whole and len(distinct) > _FEW_FRACTIONS:
        return "measurement", ()
    if is_whole and len(distinct) <= (_FEW_FRACTIONS if is_quantity else _FEW_WHOLE):
        return "class", ()
    is_numbering = is_whole and distinct[0] in (0, 1) and len(distinct) > 0.8 * distinct[-1]
    if is_numbering and is_label_name(name) and not is_quantity:
        return "class", ()
    is_measured = (
        is_whole
        and len(distinct) > _FEW_WHOLE
        and ((is_quantity and not is_label_name(name)) or (len(distinct) > 0.9 * rows and not is_numbering))
    )
    kind, other = ("measurement", "class") if is_measured else ("class", "measurement")
    reading = "a measurement" if is_measured else "classes"
    return kind, (
        f"{name!r} holds {len(distinct):,} different numbers, from {distinct[0]:g} to {distinct[-1]:g}, and was "
        f"read as {reading}. If that is wrong, set data.label_kind={other}.",
    )


def _named(values: np.ndarray, classes: Sequence[str], name: str) -> list[str | None]:
    known = values[~np.isnan(values)]
    if ((known % 1 != 0) | (known < 0) | (known >= len(classes))).any():
        raise InputError(
            f"{name!r} runs from {known.min():g} to {known.max():g}, but {len(classes)} classes are named. "
            f"Number them from 0 to {len(classes) - 1}, or leave the names out."
        )
    return [None if np.isnan(value) else classes[int(value)] for value in values]


def yes_no(column: pd.Series) -> np.ndarray | None:
    """int8 (N,) of 1, 0, and -1 for a gap; None if the column holds anything else."""
    codes, texts = _distinct(column)
    answers = [-1 if text_cells.is_missing(text) else _YES_NO.get(_spelling(text).lower()) for text in texts]
    return None if None in answers else np.array([*answers, -1], np.int8)[codes]


def _from_matrix(table: pd.DataFrame, name: str, kind: str, classes: Sequence[str] | None) -> Labels:
    columns = [yes_no(column) for _, column in table.items()]
    if kind == "measurement" or any(column is None for column in columns):
        raise InputError(
            f"{name!r} has {table.shape[1]} columns that are not all yes/no (0 or 1). Give one column for each "
            "task: `measure` takes --labels FILE:COLUMN, and images take a CSV of paths and labels."
        )
    answers = np.stack(columns, axis=1)  # type: ignore[arg-type]
    if not (answers == 0).any() and table.isin([-1, 1]).all(axis=None):  # written as -1 and +1
        answers = answers.clip(0)
    known = (answers >= 0).all(1)
    is_named = classes is not None and len(classes) == table.shape[1]
    names = list(classes or ()) if is_named else [clean_name(str(column)) for column in table.columns]
    if kind != "multi" and (answers[known].sum(1) == 1).all():
        return Labels(np.where(known, answers.argmax(1), -1), names)
    if kind == "class":
        raise InputError(f"{name!r} has rows with no class, or with several. Set data.label_kind=multi.")
    partly = int((~known & (answers >= 0).any(1)).sum())
    notes = (f"{partly:,} row(s) of {name!r} lack some yes/no labels, and count as unlabelled.",)
    answers[~known] = -1
    return Labels(answers, names, notes if partly else ())


def _from_lists(rows: list[Any], name: str, kind: str, classes: Sequence[str] | None) -> Labels:
    """Each cell is a list: of yes/no answers, or of the tags or class numbers that apply."""
    lists = [list(row) if isinstance(row, list | tuple | set | np.ndarray) else None for row in rows]
    lengths = {len(row) for row in lists if row is not None}
    cells = {cell if np.isscalar(cell) else 0.5 for row in lists for cell in row or ()}
    if not lengths or (
        lengths != {1} and any(isinstance(cell, float | np.floating) and cell % 1 for cell in cells)
    ):
        raise InputError(f"{name!r} holds neither labels nor lists of tags. Give one of those for each row.")
    if lengths == {1} or (len(lengths) == 1 and cells and cells <= {0, 1, -1}):
        gap = [None] * lengths.pop()
        return read_labels(pd.DataFrame([row or gap for row in lists]), name, kind, classes)
    if classes is not None and not any(isinstance(cell, str) for cell in cells):
        lists = [row and _named(np.array(row, float), classes, name) for row in lists]
    return _multi([None if row is None else [clean_name(str(tag)) for tag in row] for row in lists], classes)


def _holds_tags(texts: list[str]) -> bool:
    """`a|b`, `b` and `b|c` are tags. In a path such as `animal|dog`, each name keeps its place."""
    places = {pair for text in texts for pair in enumerate(re.split(r"\s*[|;]\s*", text))}
    is_ragged = len({len(re.findall("[|;]", text)) for text in texts}) > 1
    return is_ragged and sum(count > 1 for count in Counter(tag for _, tag in places).values()) > 1


def _from_tags(codes: np.ndarray, texts: list[str], classes: Sequence[str] | None) -> Labels:
    mark = next((mark for mark in "|;," if any(mark in text for text in texts)), None)
    tags = [
        None if _spelling(text) in ("", "-1") else [tag.strip(" '\"") for tag in text.strip("[]").split(mark)]
        for text in texts
    ]
    found = _multi([*tags, None], classes)
    return replace(found, numbers=found.numbers[codes])


def _multi(rows: list[list[str] | None], classes: Sequence[str] | None) -> Labels:
    names = from_names([tag for row in rows for tag in row or () if tag], classes or ()).names
    column = {tag: index for index, tag in enumerate(names)}
    answers = np.zeros((len(rows), max(len(names), 1)), np.int8)
    for answer, row in zip(answers, rows, strict=True):
        answer[slice(None) if row is None else [column[tag] for tag in row if tag]] = -1 if row is None else 1
    return Labels(answers, names)
