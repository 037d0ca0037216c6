"""Training objectives. Each maps 2K views, where view i is paired with view i + K, to a float32 loss."""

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
from mi_ray.models.encoder import Encoder
from mi_ray.models.heads import projection_head
from mi_ray.plugins import Plugin, resolve


def cosine_logits(views: Tensor, temperature: float) -> Tensor:
    """(2K, 2K) similarities over the temperature, with −∞ where a view meets itself."""
    unit = functional.normalize(views.float(), dim=1)
    logits = (unit / temperature) @ unit.T
    logits.diagonal().fill_(-math.inf)
    return logits


def info_nce(views: Tensor, temperature: float) -> Tensor:
    partners = torch.arange(len(views), device=views.device).roll(len(views) // 2)
    return functional.cross_entropy(cosine_logits(views, temperature), partners)


def info_nce_with_negatives(views: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Each anchor's denominator holds its positive and the given negatives, and no other view."""
    unit, others = (functional.normalize(part.float(), dim=1) for part in (views, negatives))
    positive = (unit * unit.roll(len(unit) // 2, 0)).sum(1, keepdim=True)
    return -(torch.cat([positive, unit @ others.T], dim=1) / temperature).log_softmax(1)[:, 0].mean()


def sup_con(views: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Khosla et al. (2020), with the mean over positives outside the logarithm. `labels` is (2K,)."""
    positives = labels[:, None] == labels
    positives.diagonal().fill_(False)
    log_chance = torch.where(positives, cosine_logits(views, temperature).log_softmax(1), 0.0)
    return -(log_chance.sum(1) / positives.sum(1)).mean()


def vic_reg(views: Tensor) -> Tensor:
    """Bardes et al. (2022), with their weights 25, 25 and 1."""
    sides = views.float().unflatten(0, (2, -1))  # (2, K, D)
    centred = sides - sides.mean(1, keepdim=True)
    covariance = centred.mT @ centred / (sides.shape[1] - 1)
    variance = covariance.diagonal(dim1=1, dim2=2)
    too_narrow = functional.relu(1 - (variance + 1e-4).sqrt()).mean()
    correlated = (covariance.square().sum() - variance.square().sum()) / sides.shape[2]
    return 25 * functional.mse_loss(sides[0], sides[1]) + 25 * too_narrow + correlated


class Objective(nn.Module):
    """An encoder, its projection head, and the loss on what they put out."""

    def __init__(
        self, encoder: Encoder, config: TrainConfig, autocast: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        super().__init__()
        self.config, self.autocast = config, autocast
        self.network = nn.Sequential(
            encoder, projection_head(encoder.dim, config.head_hidden, config.head_dim)
        )

    def through(self, network: nn.Module, inputs: Tensor) -> Tensor:
        with self.autocast():
            return network(inputs).float()

    def before_step(self, share_done: float) -> None:
        """Updates whatever is not learned by gradient."""


class InfoNCE(Objective):
    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        temperature = self.config.temperature
        if negatives is not None:
            # One pass: batch statistics of their own would give the negatives away.
            views = self.through(self.network, torch.cat([images, negatives]))
            return info_nce_with_negatives(views[: len(images)], views[len(images) :], temperature)
        views = self.through(self.network, images)
        if self.config.method == "supcon" and labels is not None:
            return sup_con(views, labels.repeat(2), temperature)
        return info_nce(views, temperature)


class VICReg(Objective):
    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        return vic_reg(self.through(self.network, images))


class BYOL(Objective):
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
        return 2 - 2 * functional.cosine_similarity(predicted, targets).mean()


class PluginLoss(Objective):
    """`function(first, second)` on the (K, D) projections; `temperature` and `labels` if it names them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.config.loss, Plugin)
        self.function = self.config.loss.load()
        self.wanted = set(inspect.signature(self.function).parameters)

    def forward(self, images: Tensor, labels: Tensor | None, negatives: Tensor | None) -> Tensor:
        offered = {"temperature": self.config.temperature, "labels": labels}
        extras = {name: value for name, value in offered.items() if name in self.wanted}
        return self.function(*self.through(self.network, images).chunk(2), **extras)


def objective_class(config: TrainConfig) -> type[Objective]:
    return PluginLoss if isinstance(config.loss, Plugin) else resolve(LOSSES[config.loss])
