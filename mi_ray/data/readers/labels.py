"""Turns users' labels into class numbers."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mi_ray.data.imageset import LabelKind, is_labelled, kind_of
from mi_ray.errors import InputError

MAX_CLASSES = 100_000
ONLY_TASK = "label"


@dataclass(frozen=True)
class Labels:
    numbers: np.ndarray  # in the form of its LabelKind
    names: list[str]  # of the classes, or of the yes/no labels; [] for a measurement
    notes: tuple[str, ...] = ()  # how doubtful labels were read

    @property
    def kind(self) -> LabelKind:
        return kind_of(self.numbers)

    @property
    def labelled(self) -> np.ndarray:
        return is_labelled(self.numbers)


def clean_name(name: str) -> str:
    """One spelling for accents, which macOS stores decomposed, and no bytes that cannot be printed."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


def a_few(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def from_names(values: Sequence[str | None], first: Sequence[str] = ()) -> Labels:
    """Numbers the classes in `first` in that order, then the others sorted: by value if all are integers."""
    others = sorted({value for value in values if value is not None} - set(first))
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in others):
        others.sort(key=int)
    number_of = {name: number for number, name in enumerate([*first, *others])}
    numbers = [-1 if value is None else number_of[value] for value in values]
    return Labels(np.array(numbers, np.int64), list(number_of))


def class_names(classes: Iterable[object]) -> list[str]:
    """Distinct names for a list of classes. ImageNet, for one, has two classes called 'crane'."""
    names = [_text(name) for name in classes]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def label_names(values: np.ndarray, classes: list[str] | None, where: str) -> list[str] | None:
    """The class name of each row, from numbers, text or one-hot rows. None if all are -1: unlabelled."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "buif" and _is_one_hot(values):
        values = values.argmax(1)
    if values.ndim != 1 or values.dtype.kind not in "buifUS":
        raise InputError(
            f"{where}: the labels are {values.dtype} of shape {values.shape}. Give one class for each image; "
            "for several tasks, use a CSV with one column for each."
        )
    if values.dtype.kind in "US":
        return [_text(value) for value in values.tolist()]
    whole = np.isfinite(values) & (values == np.round(values.astype(np.float64)))
    if not whole.all():
        row = int(whole.argmin())
        raise InputError(f"{where}: the label of image {row} is {values[row]}. Use whole numbers or text.")
    numbers = values.astype(np.int64)
    if (numbers == -1).all():
        return None
    if numbers.min() < 0 and set(numbers.tolist()) != {-1, 1}:
        raise InputError(
            f"{where}: {np.sum(numbers < 0):,} labels are negative, which usually means unlabelled. "
            "Remove those images, or number the classes from 0."
        )
    if classes is None:
        return [str(number) for number in numbers.tolist()]
    if numbers.min() < 0 or numbers.max() >= len(classes):
        raise InputError(
            f"{where}: the labels run from {numbers.min()} to {numbers.max()}, but {len(classes)} classes "
            f"are named. Number them from 0 to {len(classes) - 1}, or leave the names out."
        )
    return [classes[number] for number in numbers.tolist()]


def _is_one_hot(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(1) == 1).all())


def _text(value: object) -> str:
    return clean_name(value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value))
