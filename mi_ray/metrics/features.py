"""A frozen encoder's features: computed once, and shared by all measures."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.description import Measure
from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.data.imageset import is_labelled, kind_of
from mi_ray.errors import InputError
from mi_ray.mi.labels.fold import LabelFold, Target, standardiser
from mi_ray.mi.labels.reading import LabelReading


def unit_length(rows: Tensor) -> Tensor:
    """Rows of length 1 at any scale; a zero row stays zero."""
    scaled = rows / rows.abs().amax(-1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)
    return torch.nn.functional.normalize(scaled.float(), dim=-1)


def _no_views(split: str) -> Tensor:
    raise InputError("It needs augmented views, which plain features do not have.")


@dataclass(eq=False)
class Features:
    clean: dict[str, Tensor]  # split -> float32 (images, D)
    labels: dict[str, dict[str, np.ndarray]]  # task -> split -> labels, in one of LabelKind's forms
    # split -> (some images, views, D); called only if a measure asks
    make_views: Callable[[str], Tensor] = _no_views
    config: MeasureConfig = field(default_factory=MeasureConfig)
    critic: CriticConfig = field(default_factory=CriticConfig)
    seed: int = 0
    # What measures leave for others to use.
    curves: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    correct: dict[str, np.ndarray] = field(default_factory=dict)  # task -> the probe's hits on test images
    warnings: list[str] = field(default_factory=list)
    _shared: dict[Any, Any] = field(default_factory=dict)
    custom: dict[str, Measure] = field(default_factory=dict)  # the custom metrics, by column
    predictions: dict[str, np.ndarray] = field(default_factory=dict)  # as `correct`, for other kinds of label
    groups: dict[str, np.ndarray] | None = None  # split -> each image's patient, slide or video
    view_groups: Callable[[str], np.ndarray | None] = lambda _: None  # the same, for the images with views
    may_cross_fit: bool = False  # the split is of our own making, and no encoder was trained on any row

    def shared(self, compute: Callable[..., Any], *arguments: str) -> Any:
        """`compute(self, *arguments)`, worked out once for all measures."""
        if (key := (compute, arguments)) not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    @cached_property
    def standardise(self) -> Callable[[Tensor], Tensor]:
        return standardiser(self.clean["train"])

    @cached_property
    def standard(self) -> dict[str, Tensor]:
        return {split: self.standardise(rows) for split, rows in self.clean.items()}

    @cached_property
    def unit_test(self) -> Tensor:
        return unit_length(self.clean["test"])

    def targets(self, task: str, split: str) -> Tensor:
        return torch.from_numpy(self.labels[task][split]).to(self.clean[split].device)

    def n_classes(self, task: str) -> int:
        return 1 + max(int(labels.max()) for labels in self.labels[task].values())

    def groups_in(self, split: str) -> np.ndarray | None:
        return None if self.groups is None else self.groups[split]

    def apart(self, task: str, split: str) -> np.ndarray:
        """One row of each class from each group, so that no same-class pair of these lies within a group."""
        labels = self.labels[task][split]
        if self.groups is None:
            return np.arange(len(labels))
        return np.sort(np.unique(self.groups[split] * self.n_classes(task) + labels, return_index=True)[1])

    @cached_property
    def reading(self) -> LabelReading:
        """The label reader, for all tasks at once. Ask `labelled(task)` for it."""
        targets = {
            task: Target.of(parts)
            for task, parts in self.labels.items()
            if kind_of(parts["train"]) != "multi"
        }
        return LabelReading(LabelFold(self.standard, targets, self.groups, self.seed), self.may_cross_fit)

    def labelled(self, task: str) -> "Features":
        """The rows that have this task's label, with every task that labels just the same rows."""
        return self._by_labelled_rows.get(task, self)

    @cached_property
    def _by_labelled_rows(self) -> dict[str, "Features"]:
        alike: dict[bytes, list[str]] = {}
        for task, parts in self.labels.items():
            alike.setdefault(b"".join(is_labelled(part).tobytes() for part in parts.values()), []).append(
                task
            )
        found: dict[str, Features] = {}
        for tasks in alike.values():
            kept = {split: is_labelled(part) for split, part in self.labels[tasks[0]].items()}
            if len(alike) > 1 or not all(mask.all() for mask in kept.values()):
                found |= dict.fromkeys(
                    tasks, self._taken({split: (split, kept[split]) for split in kept}, tasks)
                )
        return found

    def _taken(self, rows: dict[str, tuple[str, Any]], tasks: list[str]) -> "Features":
        """Each split is some rows of a split of these. What measures leave lands in the same lists."""

        def take(splits: dict[str, Any]) -> dict[str, Any]:
            return {split: splits[source][chosen] for split, (source, chosen) in rows.items()}

        labels = {task: take(self.labels[task]) for task in tasks}
        return replace(
            self, clean=take(self.clean), labels=labels, groups=self.groups and take(self.groups), _shared={}
        )

    def without_test(self) -> "Features":
        """The same, with the validation images in the test images' place."""
        source = {split: "val" if split == "test" else split for split in self.clean}
        return replace(
            self._taken({split: (source[split], slice(None)) for split in source}, list(self.labels)),
            make_views=lambda split: self.make_views(source[split]),
            view_groups=lambda split: self.view_groups(source[split]),
            may_cross_fit=False,
            curves={},
            correct={},
            predictions={},
            warnings=[],
        )
