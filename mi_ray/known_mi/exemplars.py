"""Pairs from any labelled set: x and y show different items, and share only their classes."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.capacity import check_class_sizes, check_level, check_same_classes
from mi_ray.known_mi.channel import channel_matrix, flip_for, table_bits
from mi_ray.known_mi.pairs import Truth

PROBE_ITEMS = 3000


class Exemplars:
    """Labelled vectors. One item is drawn for each source, and they are laid end to end."""

    def __init__(self, items: Tensor, labels: np.ndarray, sources: int, name: str) -> None:
        self.labels = np.unique(labels, return_inverse=True)[1]
        counts = np.bincount(self.labels)
        check_class_sizes(counts.tolist(), name)
        self.items, self.sources, self.classes = items, sources, len(counts)
        self.shape: tuple[int, ...] = (sources * items[0].numel(),)
        self._order, self._starts, self._counts = (
            torch.as_tensor(values, device=items.device)
            for values in (np.argsort(self.labels, kind="stable"), np.cumsum(counts) - counts, counts)
        )

    def draw_labels(self, count: int) -> Tensor:
        """(count, sources). Classes are equally likely, whatever their sizes."""
        return torch.randint(self.classes, (count, self.sources), device=self.items.device)

    def pick(self, labels: Tensor) -> Tensor:
        """An item for each label. x and y draw independently: forbidding a repeat would add information."""
        within = torch.randint(2**62, labels.shape, device=labels.device) % self._counts[labels]
        rows = self._order[self._starts[labels] + within]
        return self.items.index_select(0, rows.flatten()).unflatten(0, labels.shape)

    def show(self, labels: Tensor) -> Tensor:
        """(N, sources) -> (N, *shape)."""
        return self.pick(labels).flatten(1)

    def as_shown(self, rows: np.ndarray) -> np.ndarray:
        """Those items as an estimator meets them, (N, D)."""
        return self.items[torch.as_tensor(rows, device=self.items.device)].flatten(1).float().cpu().numpy()

    @cached_property
    def confusion(self) -> np.ndarray:
        """p(class read | true class) for a linear classifier, on items that it was not fitted to."""
        from sklearn.linear_model import RidgeClassifier
        from sklearn.metrics import confusion_matrix
        from sklearn.model_selection import cross_val_predict

        rng, each = np.random.default_rng(0), max(12, PROBE_ITEMS // self.classes)
        members = (rng.permutation(np.flatnonzero(self.labels == label)) for label in range(self.classes))
        rows = np.concatenate([found[:each] for found in members])
        values, labels = self.as_shown(rows).astype(np.float64), self.labels[rows]
        values -= values.mean(axis=0)
        values /= values.std() or 1.0
        probe = RidgeClassifier(alpha=0.1 * values.shape[1], class_weight="balanced")
        return confusion_matrix(labels, cross_val_predict(probe, values, labels, cv=3), normalize="true")

    @property
    def class_error(self) -> float:
        return float(1 - self.confusion.diagonal().mean())


class ExemplarPairs:
    """Each source draws a label for x, and sends it to y through the symmetric channel."""

    def __init__(self, x: Exemplars, y: Exemplars) -> None:
        check_same_classes(x.classes, y.classes)
        self.x, self.y, self.x_shape, self.y_shape = x, y, x.shape, y.shape
        self.sources, self.classes = x.sources, x.classes

    def draw(self, count: int, bits: float) -> tuple[Tensor, Tensor]:
        sent = self.x.draw_labels(count)
        flipped = torch.rand(sent.shape, device=sent.device) < flip_for(bits / self.sources, self.classes)
        received = (sent + flipped * torch.randint_like(sent, 1, self.classes)) % self.classes
        return self.x.show(sent), self.y.show(received)

    def truth(self, bits: float) -> Truth:
        """x and y share at most what their labels do, and at least what a classifier's readings do."""
        check_level(bits, self.sources, self.classes)
        if bits == 0 or self.x.class_error == self.y.class_error == 0:
            return Truth(bits, bits)
        channel = channel_matrix(flip_for(bits / self.sources, self.classes), self.classes)
        readings = self.x.confusion.T @ channel @ self.y.confusion
        return Truth(bits, max(0.0, self.sources * table_bits(readings)))
