"""Turns users' labels into class numbers."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mi_ray.data.imageset import LabelKind, is_labelled, kind_of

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


def _text(value: object) -> str:
    return clean_name(value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value))
