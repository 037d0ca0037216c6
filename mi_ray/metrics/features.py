"""A frozen encoder's features: computed once, and shared by all measures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.description import Measure
from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.errors import InputError

CHUNK = 8192  # rows held in float64 at a time


def standardiser(train: Tensor) -> Callable[[Tensor], Tensor]:
    """Scales columns to the mean 0 and deviation 1 of `train`, in float32. Constant columns become 0."""
    mean = sum(part.double().sum(0) for part in train.split(CHUNK)) / len(train)
    assert isinstance(mean, Tensor)
    squares = torch.stack([(part.double() - mean).square().sum(0) for part in train.split(CHUNK)]).sum(0)
    deviation = (squares / len(train)).sqrt()
    scale = torch.where(deviation > 1e-13 * mean.abs(), 1 / deviation, 0.0)

    def standardise(rows: Tensor) -> Tensor:
        # A unit that barely fired in training would otherwise swamp the rest when it does fire.
        return torch.cat(
            [((part.double() - mean) * scale).clamp_(-30, 30).float() for part in rows.split(CHUNK)]
        )

    return standardise


def unit_length(rows: Tensor) -> Tensor:
    """Rows of length 1 at any scale; a zero row stays zero."""
    scaled = rows / rows.abs().amax(-1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)
    return torch.nn.functional.normalize(scaled.float(), dim=-1)


def _no_views(split: str) -> Tensor:
    raise InputError("It needs augmented views, which plain features do not have.")


@dataclass(eq=False)
class Features:
    clean: dict[str, Tensor]  # split -> float32 (images, D)
    labels: dict[str, dict[str, np.ndarray]]  # task -> split -> (images,)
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

    def without_test(self) -> "Features":
        """The same, with the validation images in the test images' place."""

        def source(split: str) -> str:
            return "val" if split == "test" else split

        return Features(
            {split: self.clean[source(split)] for split in self.clean},
            {task: {split: parts[source(split)] for split in parts} for task, parts in self.labels.items()},
            lambda split: self.make_views(source(split)),
            self.config,
            self.critic,
            self.seed,
        )
