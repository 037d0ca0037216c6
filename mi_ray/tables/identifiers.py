"""Recognises columns that name rows instead of describing them: row numbers, ids, and groups of rows."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_UNNAMED = re.compile(
    r"|#|unnamed( \d+)*|column \d+|(index )?level \d+|index|idx|row( (id|no|number|index))?"
)
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "idx", "index", "no", "nr", "serial", "key", "#"}
_GROUP_WORDS = {
    *("patient", "subject", "participant", "person", "donor", "case", "user", "speaker", "individual"),
    *("slide", "wsi", "specimen", "biopsy", "lesion", "study", "series", "scan", "volume", "exam", "visit"),
    *("video", "clip", "sequence", "track", "episode", "session", "recording", "plate", "well", "group"),
    *("pid", "mrn", "pat", "subj", "mouse", "household"),
}
_LABEL_WORDS = {
    *("label", "labels", "class", "classes", "subclass", "superclass", "target", "y", "category", "type"),
    *("species", "genus", "breed", "fine", "coarse", "synset", "wnid", "kind", "diagnosis", "digit"),
    *("subtype", "subcategory", "variety", "cultivar", "concept", "character", "letter"),
}
_QUANTITIES = {
    *(
        "age",
        "weight",
        "height",
        "length",
        "width",
        "depth",
        "area",
        "mass",
        "size",
        "count",
        "score",
        "year",
    ),
    *("years", "months", "days", "price", "angle", "temperature", "distance", "duration", "dose", "bmi"),
    *("boneage", "speed", "percent", "kg", "cm", "mm"),
}
_CODE = re.compile(r"\S*\d\S*")  # P003, TCGA-A1-A0SB, 9f86d0
_FEWEST_GROUPS, _MANY_GROUPS = 6, 20
FEW_ROWS = 8  # for each value: too few to learn and test a class on
_TIES_EXPECTED = 7  # measurements would then be all different in under 1 table of 1,000


def name_words(name: object) -> list[str]:
    """`PatientID` and `patient_id` both give ["patient", "id"]."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(name))
    return re.findall(r"[^\W_]+|#", spaced.casefold())


def is_label_name(name: object) -> bool:
    """Whether a column's name says that it holds classes, as `fine_label` and `category_id` do."""
    return not _LABEL_WORDS.isdisjoint(name_words(name))


def is_quantity_name(name: object) -> bool:
    """Whether a column's name says that it holds a measurement, as `age` and `weight_kg` do."""
    return not _QUANTITIES.isdisjoint(words := name_words(name)) and words[-1] not in _ID_WORDS


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it holds row numbers or ids, as `index`, `SampleID` and none at all do."""
    words = name_words(name)
    return bool(_UNNAMED.fullmatch(" ".join(words))) or (words[-1] in _ID_WORDS and not is_label_name(name))


def is_group_name(name: object) -> bool:
    """`patient` and `SlideID` name groups; `patient_age` and `scan_type` say something about them."""
    words = [word for word in name_words(name) if word not in _ID_WORDS | {"name", "number", "num", "code"}]
    last = re.sub(r"(u?id|no)$", "", words[-1]) if words else ""
    return bool(words) and not _GROUP_WORDS.isdisjoint((words[-1], last)) and not _is_binned(words)


def _is_binned(words: list[str]) -> bool:
    return words[-1] in ("group", "volume") and len(words) > 1  # age_group, tumour_volume


def is_identifier(name: object, values: Iterable[Any]) -> bool:
    """Whether a column holds row numbers or an id for each row, and so is neither a label nor a feature.

    Args:
        name: The column's name; "" if it has none.
        values: Its cells, as numbers or text.

    Returns:
        True for text that hardly ever repeats, for whole numbers too dense to be all different by chance,
        and for row numbers that start again, as after joining tables. A name such as `id` lowers the bar.

    Example:
        >>> from mi_ray.tables.identifiers import is_identifier
        >>> is_identifier("Id", [3, 8, 9, 14]), is_identifier("age", [31, 58, 44, 31])
        (True, False)
    """
    cells, whole = _cells(values)
    if len(cells) < 3 or (whole is None and cells.dtype.kind != "O"):
        return False
    words, distinct = name_words(name), cells.nunique()
    is_unnamed, is_named = bool(_UNNAMED.fullmatch(" ".join(words))), is_id_name(name)
    if distinct > 0.9 * len(cells) and (is_named or (whole is None and len(cells) >= 10)):
        return True
    if whole is None or is_quantity_name(name):
        return False
    if distinct == len(cells):
        return len(cells) ** 2 / (2 * (np.ptp(whole) + 1)) > _TIES_EXPECTED
    if distinct < 10 or is_label_name(name):
        return False
    runs = np.diff(np.flatnonzero(np.diff(whole, prepend=np.nan, append=np.nan) != 1))  # that count by one
    if is_unnamed or words == ["id"]:  # joined tables' row numbers, in any order or with rows taken out
        return is_unnamed or runs.mean() >= 3 or (whole.min() <= 1 and distinct >= len(cells) / 3)
    # Labels dealt out in turn (0, 1, 2, 0, 1, 2) count by one too, but in runs of one length.
    return bool(runs.mean() >= 10 and (is_named or len(set(runs[:-1])) > 1))


def looks_like_group(name: object, values: Iterable[Any], labels: Iterable[Any] | None = None) -> bool:
    """Whether a column seems to name the patient, slide or video that several rows share.

    Args:
        name: The column's name.
        values: Its cells, as numbers or text.
        labels: Another label of the same rows, if there is one.

    Returns:
        True if values repeat and the name is a group's (`patient`, `video_id`). Under any other name, only
        for many codes such as `P003`, or many numbers with a few rows each that all share their `labels`.

    Example:
        >>> from mi_ray.tables.identifiers import looks_like_group
        >>> looks_like_group("patient", "AABBCCDDEEFF"), looks_like_group("species", "AABBCCDDEEFF")
        (True, False)
    """
    cells, whole = _cells(values)
    distinct, words = cells.nunique(), name_words(name)
    if not _FEWEST_GROUPS <= distinct < len(cells) or (whole is None and cells.dtype.kind != "O"):
        return False
    if is_group_name(name):
        return True
    if is_label_name(name) or is_quantity_name(name) or distinct < _MANY_GROUPS or is_identifier(name, cells):
        return False
    if words[-1:] == ["id"]:
        return True
    if whole is None:
        return all(map(_CODE.fullmatch, cells.unique()))
    if labels is None or not 2 <= len(cells) / distinct <= FEW_ROWS:
        return False
    other = pd.Series(list(labels)).iloc[cells.index]
    return bool(1 < other.nunique() < distinct and other.groupby(cells).nunique().max() == 1)


def _cells(values: Iterable[Any]) -> tuple[pd.Series, np.ndarray | None]:
    """The filled cells, by row, as numbers or else as text; and as an array if they are whole numbers."""
    cells = pd.Series(np.asarray(values) if hasattr(values, "__array__") else list(values))
    cells = cells.dropna()
    if cells.dtype.kind not in "biufmM":
        cells = cells.astype(str).astype(object)
        cells = cells[cells != ""]
        numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        is_long = cells.str.fullmatch(r"\d{16,}").any()  # floats would merge such ids
        if is_long or numbers.notna().mean() <= 0.5:
            return cells, None
        cells = numbers.dropna()
    if cells.dtype.kind not in "iuf":
        return cells, None
    floats = cells.to_numpy(np.float64)
    return cells, floats if (np.isfinite(floats) & (floats == np.round(floats))).all() else None
