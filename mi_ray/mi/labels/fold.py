"""One division of labelled rows, as every reader meets it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.mi.labels.logistic import CHUNK, PrincipalAxes

# Rows on the fold's axes -> (rows, classes): log p(c | row) / p(c), up to a number a row.
Scorer = Callable[[Tensor], Tensor]
Reader = Callable[["LabelFold", str], Scorer]  # fits a task on the fold's training rows

_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 12, 4, 256
_LEAST_LIKENESS = (
    0.1  # a group counts for at most 10 items: its rows can be near copies whatever their labels
)


def independent_items(rows: int, groups: int, likeness: float) -> float:
    """A group counts once if its rows share a label, and more as they differ (Kish's design effect)."""
    return groups if likeness == 1 else rows / (1 + (rows / groups - 1) * likeness)


def standardiser(train: Tensor) -> Callable[[Tensor], Tensor]:
    """Scales columns to the mean 0 and deviation 1 of `train`, in float32. Constant columns become 0."""
    mean = sum(part.double().sum(0) for part in train.split(CHUNK)) / len(train)
    assert isinstance(mean, Tensor)
    squares = torch.stack([(part.double() - mean).square().sum(0) for part in train.split(CHUNK)]).sum(0)
    deviation = (squares / len(train)).sqrt()
    scale = torch.where(deviation > 1e-13 * mean.abs(), 1 / deviation, 0.0)

    def standardise(rows: Tensor) -> Tensor:
        # A unit that barely fired in training would otherwise swamp the rest when it does fire.
        scaled = torch.empty_like(rows, dtype=torch.float32)
        for part, place in zip(rows.split(CHUNK), scaled.split(CHUNK), strict=True):
            place.copy_(((part.double() - mean) * scale).clamp_(-30, 30))
        return scaled

    return standardise


@dataclass(frozen=True)
class Target:
    """Class numbers by split. A measurement is cut into bins of equal count, which keep their order."""

    codes: dict[str, np.ndarray]
    classes: int
    edges: np.ndarray | None = None  # (classes - 1,), between a measurement's bins

    @classmethod
    def of(cls, labels: dict[str, np.ndarray]) -> "Target":
        values = np.concatenate(list(labels.values()))
        if values.dtype.kind != "f":
            return cls(labels, int(values.max()) + 1)
        bins = int(np.clip(len(values) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
        distinct = np.unique(values)
        above = np.unique(distinct.searchsorted(np.quantile(values, np.arange(1, bins) / bins), "right"))
        above = np.minimum(above, len(distinct) - 1)
        edges = np.unique(distinct[above - 1] + distinct[above])[: len(distinct) - 1] / 2
        return cls({split: edges.searchsorted(part) for split, part in labels.items()}, len(edges) + 1, edges)

    @cached_property
    def shares(self) -> np.ndarray:
        counts = np.bincount(np.concatenate(list(self.codes.values())), minlength=self.classes)
        return counts / counts.sum()


@dataclass(eq=False)
class LabelFold:
    rows: dict[str, Tensor]  # "train", "val" and "test" -> standardised float32 (rows, D)
    targets: dict[str, Target]
    groups: dict[str, np.ndarray] | None = None
    seed: int = 0
    items: dict[str, np.ndarray] | None = None  # the caller's numbers for the rows
    _shared: dict[Any, Any] = field(default_factory=dict, init=False)

    def shared(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        """`compute(self, *arguments)`, worked out once."""
        if (key := (compute, arguments)) not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    @cached_property
    def axes(self) -> PrincipalAxes:
        return PrincipalAxes.of(self.rows)

    def labels(self, task: str, split: str) -> Tensor:
        return torch.from_numpy(self.targets[task].codes[split]).to(self.rows[split].device)

    def counts(self, task: str, split: str) -> Tensor:
        return self.labels(task, split).bincount(minlength=self.targets[task].classes)

    def units(self, split: str) -> int:
        """How many independent items a split holds."""
        return len(self.rows[split]) if self.groups is None else len(np.unique(self.groups[split]))

    def likeness(self, task: str) -> float:
        return 1.0 if self.groups is None else self.shared(_likeness_in_groups, task)

    def worth(self, task: str, split: str) -> float:
        return independent_items(len(self.rows[split]), self.units(split), self.likeness(task))

    def divided(self, sources: tuple[str, ...], parts: dict[str, np.ndarray]) -> "LabelFold":
        """A fold in which each of `parts` is a new split. They index the `sources` laid end to end."""

        def divide(splits: dict[str, Any]) -> dict[str, Any]:
            join = torch.cat if isinstance(splits["train"], Tensor) else np.concatenate
            joined = splits[sources[0]] if len(sources) == 1 else join([splits[name] for name in sources])
            return splits | {name: joined[chosen] for name, chosen in parts.items()}

        targets = {task: replace(target, codes=divide(target.codes)) for task, target in self.targets.items()}
        groups, items = (codes and divide(codes) for codes in (self.groups, self.items))
        return LabelFold(divide(self.rows), targets, groups, self.seed, items)


def _likeness_in_groups(fold: LabelFold, task: str) -> float:
    """The intraclass correlation of the training labels. Every group has the same say."""
    assert fold.groups is not None
    target, labels = fold.targets[task], fold.targets[task].codes["train"]
    _, group, sizes = np.unique(fold.groups["train"], return_inverse=True, return_counts=True)
    cells, counts = np.unique(group * target.classes + labels, return_counts=True)
    if len(cells) == len(sizes):
        return 1.0
    # The spread within each group and overall: of a measurement's bins, or as the chance that classes differ.
    if target.edges is None:
        within = 1 - np.bincount(cells // target.classes, np.square(counts)) / np.square(sizes)
        overall = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    else:
        within = np.bincount(group, np.square(labels - (np.bincount(group, labels) / sizes)[group])) / sizes
        overall = labels.var()
    return float(max(1 - (within * sizes / np.maximum(sizes - 1, 1)).mean() / overall, _LEAST_LIKENESS))
