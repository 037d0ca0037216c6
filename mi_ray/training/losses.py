"""The methods behind `train.loss`. Each maps 2K views, view i paired with view i + K, to a float32 loss."""

import copy
import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.config.encoder_trial import LOSSES, TrainConfig
from mi_ray.methods.byol import cosine_distance
from mi_ray.methods.method import Method, ViewBatch
from mi_ray.methods.simclr import info_nce
from mi_ray.methods.supcon import sup_con, unlabelled_apart
from mi_ray.methods.vicreg import vic_terms
from mi_ray.models.encoder import Encoder
from mi_ray.models.heads import projection_head
from mi_ray.plugins import Plugin, resolve


def info_nce_with_negatives(views: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Each anchor's denominator holds its positive and the given negatives, and no other view."""
    unit, others = (functional.normalize(part.float(), dim=1) for part in (views, negatives))
    positive = (unit * unit.roll(len(unit) // 2, 0)).sum(1, keepdim=True)
    return -(torch.cat([positive, unit @ others.T], dim=1) / temperature).log_softmax(1)[:, 0].mean()


def vic_reg(views: Tensor) -> Tensor:
    """Bardes et al. (2022), with their weights 25, 25 and 1."""
    apart, too_narrow, correlated = vic_terms(views.float().unflatten(0, (2, -1)))
    return 25 * apart + 25 * too_narrow + correlated


class Objective(Method):
    """An encoder, its projection head, and the loss on what they put out. It takes both views as one batch."""

    def __init__(
        self, encoder: Encoder, config: TrainConfig, autocast: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        super().__init__()
        self.config, self.autocast = config, autocast
        self.network = nn.Sequential(
            encoder, projection_head(encoder.dim, config.head_hidden, config.head_dim)
        )

    @property
    def head(self) -> nn.Module:
        return self.network[1]

    def through(self, network: nn.Module, inputs: Tensor) -> Tensor:
        with self.autocast():
            return network(inputs).float()

    def before_step(self, share_done: float) -> None:
        """Updates whatever is not learned by gradient."""

    def on_batch(self, batch: ViewBatch) -> Any:
        return self(batch.runs[0], batch.labels if self.config.method != "simclr" else None, batch.negatives)


class InfoNCE(Objective):
    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        temperature = self.config.temperature
        if negatives is not None:
            # One pass: batch statistics of their own would give the negatives away.
            views = self.through(self.network, torch.cat([images, negatives]))
            return info_nce_with_negatives(views[: len(images)], views[len(images) :], temperature)
        views = self.through(self.network, images)
        if self.config.method == "supcon" and labels is not None:
            return sup_con(views, unlabelled_apart(labels).repeat(2), temperature)
        return info_nce(views, temperature)


class VICRegObjective(Objective):
    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        return vic_reg(self.through(self.network, images))


class BYOLObjective(Objective):
    """Grill et al. (2020). The target's momentum rises from 0.99 to 1 along a cosine."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.predictor = projection_head(self.config.head_dim, self.config.head_hidden, self.config.head_dim)

    @torch.no_grad()
    def before_step(self, share_done: float) -> None:
        pull = 0.01 * (1 + math.cos(math.pi * share_done)) / 2
        torch._foreach_lerp_(list(self.target.parameters()), list(self.network.parameters()), pull)

    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        predicted = self.through(self.predictor, self.through(self.network, images))
        with torch.no_grad():
            targets = self.through(self.target, images).roll(len(images) // 2, 0)
        return cosine_distance(predicted, targets)


def _named_by(function: Any) -> set[str]:
    return set(
        inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters
    )


class PluginLoss(Objective):
    """`loss(first, second)` on the (K, D) projections; `temperature` and `labels` if it names them.

    A class is built, and an object is copied, so that each trial has its own.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.config.loss, Plugin)
        loss, temperature = self.config.loss.load(), self.config.temperature
        if isinstance(loss, type):
            loss = loss(**({"temperature": temperature} if "temperature" in _named_by(loss) else {}))
        else:
            loss = copy.deepcopy(loss)
        has_own = isinstance(getattr(loss, "temperature", None), int | float)
        if has_own and "temperature" in self.config.model_fields_set:
            loss.temperature = temperature
        self.function, self.wanted = loss, _named_by(loss)

    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Any:
        offered = {"temperature": self.config.temperature, "labels": labels}
        if labels is not None and "labels" in self.wanted:
            offered["labels"] = unlabelled_apart(labels)
        extras = {name: value for name, value in offered.items() if name in self.wanted}
        return self.function(*self.through(self.network, images).chunk(2), **extras)


def objective_class(config: TrainConfig) -> type[Objective]:
    return PluginLoss if isinstance(config.loss, Plugin) else resolve(LOSSES[config.loss])
