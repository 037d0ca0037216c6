"""The one form that every source of images takes."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# class: int64 (N,), -1 if unlabelled. measurement: float64 (N,), NaN if unlabelled.
# multi: int8 (N, L) of 0 and 1, a row of -1 if unlabelled.
LabelKind = Literal["class", "measurement", "multi"]


def kind_of(labels: np.ndarray) -> LabelKind:
    return "multi" if labels.ndim == 2 else "measurement" if labels.dtype.kind == "f" else "class"


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """(N,) bool, for labels of any kind."""
    if labels.dtype.kind == "f":
        return ~np.isnan(labels)
    return (labels[:, 0] if labels.ndim == 2 else labels) >= 0


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Square RGB images, their labels, and the rows that each split uses."""

    images: np.ndarray  # uint8 (N, side, side, 3); a memory map once cached
    labels: dict[
        str, np.ndarray
    ]  # task -> one of LabelKind's forms. The main task is first; empty if unlabelled
    classes: dict[str, list[str]]  # task -> the name of each class or yes/no label; [] for a measurement
    splits: dict[str, np.ndarray]  # "train", "val", "test" -> disjoint int64 rows
    source: str  # in words, for reports; holds no absolute path
    stand_in: bool = False  # made from sample data, in place of a published set
    notes: tuple[str, ...] = field(default=())  # what a reader of the results should know
    fingerprint: str = ""  # of the contents; set by the cache
    folder: str = ""  # the cache entry; set by the cache
    groups: np.ndarray | None = None  # int64 (N,): each image's patient, slide or video

    def kind(self, task: str) -> LabelKind:
        return kind_of(self.labels[task])

    @property
    def has_classes(self) -> bool:
        """Whether the main task gives a class to every image in a split."""
        main = next(iter(self.labels.values()), None)
        if main is None or kind_of(main) != "class":
            return False
        return all((main[rows] >= 0).all() for rows in self.splits.values())

    @property
    def side(self) -> int:
        return int(self.images.shape[1])

    @property
    def tasks(self) -> list[str]:
        return list(self.labels)

    @property
    def n_images(self) -> int:
        return sum(len(rows) for rows in self.splits.values())
