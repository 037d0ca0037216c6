"""The one form that every source of images takes."""

from dataclasses import dataclass, field

import numpy as np

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Square RGB images, their labels, and the rows that each split uses."""

    images: np.ndarray  # uint8 (N, side, side, 3); a memory map once cached
    labels: dict[str, np.ndarray]  # task -> int64 (N,). The main task is first; empty if unlabelled
    classes: dict[str, list[str]]  # task -> the name of each class number
    splits: dict[str, np.ndarray]  # "train", "val", "test" -> disjoint int64 rows
    source: str  # in words, for reports; holds no absolute path
    stand_in: bool = False  # made from sample data, in place of a published set
    notes: tuple[str, ...] = field(default=())  # what a reader of the results should know
    fingerprint: str = ""  # of the contents; set by the cache
    folder: str = ""  # the cache entry; set by the cache

    @property
    def side(self) -> int:
        return int(self.images.shape[1])

    @property
    def tasks(self) -> list[str]:
        return list(self.labels)

    @property
    def n_images(self) -> int:
        return sum(len(rows) for rows in self.splits.values())
