"""Variational estimators of MI, in nats, as functions of a score matrix.

`scores[i, j]` is the critic's f(xᵢ, yⱼ), (K, K). P averages the diagonal, which holds the pairs drawn
together; Q averages the K(K-1) other entries, which stand for independent draws.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from mi_ray.config.estimator_names import ESTIMATORS, MINE, Kind
from mi_ray.mi.registered import function

MINE_MEMORY = 0.9


def p_mean(scores: Tensor) -> Tensor:
    return scores.diagonal().mean()


def q_mean(scores: Tensor) -> Tensor:
    return off_diagonal(scores).mean()


def log_q_exp(scores: Tensor) -> Tensor:
    """log Q[e^f], without overflow."""
    others = off_diagonal(scores)
    return others.logsumexp(dim=(0, 1)) - math.log(others.numel())


def off_diagonal(scores: Tensor) -> Tensor:
    """(K-1, K). Slicing, unlike a boolean mask, never waits for the device."""
    k = len(scores)
    return scores.flatten()[1:].view(k - 1, k + 1)[:, :-1]


def dv(scores: Tensor) -> Tensor:
    """Donsker and Varadhan (1983). A lower bound, though the log of a batch's mean reads high."""
    return p_mean(scores) - log_q_exp(scores)


def nwj(scores: Tensor) -> Tensor:
    """Nguyen, Wainwright and Jordan (2010). Tight at f = log density ratio + 1."""
    return p_mean(scores) - torch.exp(log_q_exp(scores) - 1)


def infonce(scores: Tensor) -> Tensor:
    """Van den Oord et al. (2018). Never above log K."""
    return math.log(len(scores)) + (scores.diagonal() - scores.logsumexp(dim=1)).mean()


def jensen_shannon(scores: Tensor) -> Tensor:
    """Not an estimate of MI, but steady to climb, and highest at f = log density ratio."""
    return -p_mean(softplus(-scores)) - q_mean(softplus(scores))


def js(scores: Tensor) -> Tensor:
    """NWJ for a critic that climbed `jensen_shannon`. Without the 1, an ideal critic reads 1/e low."""
    return nwj(scores + 1)


def smile(scores: Tensor, tau: float) -> Tensor:
    """Song and Ermon (2020). Clipping trades DV's variance for a bias of either sign."""
    return p_mean(scores) - log_q_exp(scores.clamp(-tau, tau))


smile_1, smile_5 = partial(smile, tau=1.0), partial(smile, tau=5.0)


def fdime(scores: Tensor) -> Tensor:
    """Letizia, Novello and Tonello (2024), GAN form: the scores are read as log density ratios."""
    return p_mean(scores)


def mine(scores: Tensor, log_average: Tensor) -> tuple[Tensor, Tensor]:
    """Belghazi et al. (2018): P[f] - Q[e^f] / m, and the new log m. m is a running average of Q[e^f]."""
    log_q = log_q_exp(scores)
    log_average = torch.logaddexp(
        log_average + math.log(MINE_MEMORY), log_q.detach() + math.log(1 - MINE_MEMORY)
    )
    return p_mean(scores) - torch.exp(log_q - log_average), log_average


@dataclass(frozen=True)
class Bound:
    estimate: Callable[[Tensor], Tensor]
    climbs: Callable[[Tensor], Tensor] | None  # None for MINE, whose objective has a memory
    kind: Kind

    def objective(self) -> "BoundObjective":
        """A new one for each critic."""
        return BoundObjective(self)


class BoundObjective(nn.Module):
    """scores -> (the value to climb, the estimate), as `fit_critic` wants them."""

    log_average: Tensor

    def __init__(self, bound: Bound) -> None:
        super().__init__()
        self.bound = bound
        self.register_buffer("log_average", torch.zeros(()))

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        if self.bound.climbs is None:
            value, self.log_average = mine(scores, self.log_average)
        else:
            value = self.bound.climbs(scores)
        same = self.bound.climbs is self.bound.estimate
        return value, value.detach() if same else self.bound.estimate(scores.detach())


BOUNDS: dict[str, Bound] = {
    name: Bound(function(line.estimate), None if line.climbs == MINE else function(line.climbs), line.kind)
    for name, line in ESTIMATORS.items()
    if line.climbs
}
