"""The two ways of pairing stored features: by class, and as views of one image."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mi_ray.data.batches import SameClassPairs
from mi_ray.intervals import error_of_mean
from mi_ray.mi.ceilings import batch_limit_bits, class_ceiling_bits


class Pairs(Protocol):
    """One split's rows, and the joint distribution that pairs them."""

    features: Tensor  # (rows, D)
    groups: Tensor  # (rows,); any two different rows of one group are a positive pair
    n_items: int  # source items that can be drawn

    def draw(self, count: int) -> Tensor:
        """Rows (2K,), where entry i is paired with entry i + K."""

    def ceiling_bits(self, count: int) -> float: ...

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        """Of the mean of `scores`, one for each pair of `rows` (2, pairs), over source items."""


def _means(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, inverse = np.unique(keys, return_inverse=True)
    return names, np.bincount(inverse, values) / np.bincount(inverse)


class ClassPairs:
    """Two different items of one class. Pairs are drawn independently of each other."""

    def __init__(self, features: Tensor, labels: np.ndarray) -> None:
        self.features, self._labels = features, labels
        self.groups = torch.from_numpy(labels).to(features.device)
        self._pairs = SameClassPairs(labels, features.device)
        counts = np.bincount(labels)
        self.counts = np.where(counts > 1, counts, 0)
        self.n_items = int(self.counts.sum())

    def draw(self, count: int) -> Tensor:
        anchors = self._pairs.pairable[torch.randint(self.n_items, (count,), device=self.features.device)]
        return torch.cat([anchors, self._pairs.partners(anchors)])

    def ceiling_bits(self, count: int) -> float:
        return class_ceiling_bits(self.counts, count)

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        # An item's influence: its class's departure from the mean, plus twice its own departure from
        # its class, since it can be either side of a pair.
        items, own = _means(rows.ravel(), np.tile(scores, 2))
        _, classes, sizes = np.unique(self._labels[items], return_inverse=True, return_counts=True)
        of_class = _means(classes, own)[1][classes]
        within = (own - of_class) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[classes]
        influence = of_class - own.mean() + 2 * within
        # The two members of a class of two share every pair, so together they count once.
        spread = np.mean(influence**2 * np.where(sizes[classes] == 2, 2, 1))
        return math.sqrt(spread / max(len(items) - 1, 1) + scores.var() / len(scores))


class ViewPairs:
    """Two different stored views of one image. A batch holds each image at most once."""

    def __init__(self, views: Tensor, sources: np.ndarray | None = None) -> None:
        self._sources = sources  # each image's patient, slide or video
        self.n_items, self._views, _ = views.shape
        self.features = views.flatten(0, 1)
        self.groups = torch.arange(len(self.features), device=views.device) // self._views

    def draw(self, count: int) -> Tensor:
        device = self.features.device
        images = torch.randperm(self.n_items, device=device)[:count]
        chosen = torch.rand(self._views, len(images), device=device).argsort(0)[:2]
        return (images * self._views + chosen).flatten()

    def ceiling_bits(self, count: int) -> float:
        return batch_limit_bits(min(count, self.n_items))

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        images, own = _means(rows[0] // self._views, scores)
        return error_of_mean(own, None if self._sources is None else self._sources[images])[0]
