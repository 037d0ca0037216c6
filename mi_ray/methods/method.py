"""What every training method is: a module that maps views to a loss."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from mi_ray.methods.configs import MethodArguments

Terms = dict[str, Tensor]


class ViewBatch(NamedTuple):
    """One step's images. Views that are made alike lie end to end in one run, (views·K, 3, side, side)."""

    runs: list[Tensor]
    size: int  # K
    labels: Tensor | None
    negatives: Tensor | None

    @property
    def views(self) -> list[Tensor]:
        return [view for run in self.runs for view in run.split(self.size)]


class Method(nn.Module):
    """A way to train an encoder. Subclass it, and name the class as `method.name`.

    It is built afresh for each trial, as `Mine(backbone, width, **arguments)`: `backbone` maps images in
    [0, 1] to `width` float32 features, and each keyword argument is a config key under `method`.
    `forward(views, labels)` returns the loss, or a dict with `"loss"` and other terms to plot.
    A subclass may set:

    Args:
        defaults: Settings that suit it, such as `{"train.lr": 0.002, "views": 4}`. Explicit keys win.
        needs_labels: Whether to refuse data without classes. An unlabelled image has the label −1.
        skips_unlabelled: Whether to leave unlabelled images out of training.
        constant_rate: The names of parts whose learning rate follows no schedule.

    Returns:
        An `nn.Module`. Its `head`, if it has one, is stored and can be measured as the layer `method.head`.

    Example:
        >>> import torch
        >>> class Invariance(mi_ray.Method):
        ...     def __init__(self, backbone, width, weight=1.0):
        ...         super().__init__()
        ...         self.backbone, self.head, self.weight = backbone, torch.nn.Linear(width, 8), weight
        ...
        ...     def forward(self, views, labels):
        ...         first, second = (self.head(self.backbone(view)) for view in views)
        ...         return self.weight * (first - second).square().mean()
        >>> Invariance(torch.nn.Flatten(), 12)([torch.ones(4, 3, 2, 2)] * 2, None).item()
        0.0
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    needs_labels: ClassVar[bool] = False
    skips_unlabelled: ClassVar[bool] = False
    constant_rate: ClassVar[Sequence[str]] = ()
    Arguments: ClassVar[type[MethodArguments] | None] = None  # describes what `**arguments` takes
    travels_by_value: ClassVar[bool] = True  # from a script: an edit elsewhere in it makes no new trials

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if arguments := vars(cls).get("Arguments"):
            for name in {"defaults", "needs_labels"} - vars(cls).keys():
                setattr(cls, name, getattr(arguments, name))

    def before_step(self, progress: float, /) -> None:
        """For schedules. `progress` is the share of the steps that are done: 0 before the first."""

    def after_step(self, progress: float, /) -> None:
        """For a teacher's update or a queue; runs without gradients. `progress` is 1 after the last step."""

    def on_batch(self, batch: ViewBatch) -> Any:
        return self(batch.views, batch.labels)


def each_view(network: Callable[[Tensor], Tensor], views: Sequence[Tensor]) -> list[Tensor]:
    """Applies a network to each view. Neighbours of one size share a pass, and so their batch statistics.

    Args:
        network: Any function of a batch.
        views: Batches of equal length.

    Returns:
        One output for each view.

    Example:
        >>> import torch
        >>> views = [torch.ones(4, 3, side, side) for side in (8, 8, 4)]
        >>> [int(total[0]) for total in mi_ray.methods.each_view(lambda x: x.sum((1, 2, 3)), views)]
        [192, 192, 48]
    """
    runs = [list(run) for _, run in groupby(views, key=lambda view: view.shape)]
    return [output for run in runs for output in network(torch.cat(run)).chunk(len(run))]


def large(views: Sequence[Tensor]) -> list[Tensor]:
    """The leading views of the first one's size. Only they make targets; small crops predict them."""
    return list(next(groupby(views, key=lambda view: view.shape))[1])


def across_views(
    loss: Callable[[Tensor, Tensor], Tensor], outputs: Sequence[Tensor], targets: Sequence[Tensor]
) -> Tensor:
    """The mean of `loss(output, target)` over every pair of two different views."""
    pairs = [(out, target) for i, out in enumerate(outputs) for j, target in enumerate(targets) if i != j]
    return torch.stack([loss(*pair) for pair in pairs]).mean(0)


def spread(outputs: Tensor) -> Tensor:
    """About 1 if the outputs fill the sphere, and 0 if they have collapsed to one point."""
    unit = nn.functional.normalize(outputs.detach(), dim=1)
    return (1 - unit.mean(0).square().sum()).clamp(min=0).sqrt()
