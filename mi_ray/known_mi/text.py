"""Labelled vectors, such as sentence embeddings, from a file."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from mi_ray.config.base import DataFacts
from mi_ray.config.capacity import check_class_sizes
from mi_ray.errors import InputError
from mi_ray.tables.arrays import read_array
from mi_ray.tables.table import column_key, read_table
from mi_ray.tables.values import as_labels, as_matrix, check_same_rows

ARRAY_FILES = (".npz", ".pt", ".pth", ".safetensors")
LABEL_COLUMNS = ("label", "labels", "class", "sentiment")
TEXT_COLUMNS = ("text", "sentence", "review")
FORMATS = (
    "Give an .npz, .pt or .safetensors file with the arrays 'embeddings' and 'labels', or a table with a "
    "'label' column and either a 'text' column or columns of numbers."
)


def read_labelled(path: Path) -> tuple[np.ndarray | list[str], np.ndarray]:
    """Vectors (N, D) or N texts, and class numbers (N,)."""
    if path.suffix.lower() in ARRAY_FILES:
        try:
            values, labels = read_array(f"{path}:embeddings"), read_array(f"{path}:labels")
        except InputError as error:
            raise InputError(f"{error} {FORMATS}") from None
        check_same_rows(values, labels, f"{path}:embeddings", "labels")
        return as_matrix(values, f"{path}:embeddings"), as_labels(labels, f"{path}:labels")[0]
    if path.suffix.lower() == ".npy":
        raise InputError(f"{path} holds one array, and so no labels. {FORMATS}")
    table = read_table(path)
    label_column, text_column = _column(table, LABEL_COLUMNS), _column(table, TEXT_COLUMNS)
    if label_column is None:
        raise InputError(f"{path} has no 'label' column. {FORMATS}")
    classes = as_labels(table[label_column], f"Column {label_column!r} of {path}")[0]
    if text_column is None:
        return as_matrix(table.drop(columns=label_column), str(path)), classes
    empty = np.flatnonzero(table[text_column].isna())
    if len(empty):
        raise InputError(
            f"{path} has no text in row {empty[0]} (counting data rows from 0). Remove that row."
        )
    return [str(text) for text in table[text_column]], classes


@dataclass(frozen=True)
class LabelledFile:
    facts: DataFacts
    is_text: bool  # a model has yet to embed it


def inspect_labelled(path: Path) -> LabelledFile:
    """Refuses a file that a trial could not use. A sweep asks once for each trial, so the answer is kept."""
    if not path.is_file():
        raise InputError(f"data.text={path} is not a file. {FORMATS}")
    status = path.stat()
    return _inspect(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _inspect(path: Path, _stamp: tuple[int, ...]) -> LabelledFile:
    values, labels = read_labelled(path)
    if is_text := isinstance(values, list):
        require_transformers()
    counts = np.bincount(labels).tolist()
    check_class_sizes(counts, str(path))
    return LabelledFile(DataFacts(0, len(labels), {"label": max(counts)}, len(counts)), is_text)


def count_classes(path: Path) -> int:
    return inspect_labelled(path).facts.n_classes


def require_transformers() -> None:
    if find_spec("transformers") is None:
        raise InputError(
            "Embedding a text column needs the transformers package: pip install 'mi-ray[hf]'. "
            "Or give data.text a file of embeddings."
        )


def _column(table: pd.DataFrame, names: tuple[str, ...]) -> str | None:
    return next((column for name in names for column in table.columns if column_key(column) == name), None)
