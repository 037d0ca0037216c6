"""Pairs of neural encoders under the Gaussian critic's formula, starting from the canonical variates."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.gaussian import Canonical
from mi_ray.mi.auto.network import Networks, Schedule, train

_SCHEDULE = Schedule(batch=256, steps=1000, rate=0.016, decay=0.2)
_MEMBERS = 2  # their errors partly cancel in the mean
_MAX_LINEAR = 64  # canonical variates
_SPARE = 10  # embedding dimensions beyond those


class _Encoder(nn.Module):
    def __init__(self, features: np.ndarray, gates: np.ndarray, variates: np.ndarray) -> None:
        super().__init__()
        self.k = variates.shape[1]
        self.networks = Networks(gates, _MEMBERS, 48, self.k + _SPARE + 1)
        nn.init.normal_(self.networks.weights[-1][..., self.k : -1], std=0.15)  # zero would be a saddle point
        self.keep = nn.Parameter(torch.ones(_MEMBERS, 1, self.k))
        table = np.hstack([variates, features], dtype=np.float32)
        # A function, so that copies of the model share the table.
        self.look_up = lambda rows: torch.from_numpy(table[rows])

    def forward(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The embeddings (members, n, k + spare), and the rows' own terms of the score (members, n, 1)."""
        inputs = self.look_up(rows)
        output = self.networks(inputs[:, self.k :])
        output = output + nn.functional.pad(inputs[:, : self.k] * self.keep, (0, _SPARE + 1))
        embedding, own = output.split([self.k + _SPARE, 1], 2)
        return embedding, own


class _Contrastive(nn.Module):
    def __init__(self, x: _Encoder, y: _Encoder, rho: np.ndarray) -> None:
        super().__init__()
        self.x, self.y = x, y
        angles = torch.tensor(
            np.arctanh(np.append(np.minimum(rho, 0.9995), [0.2] * _SPARE)), dtype=torch.float32
        )
        self.angles = nn.Parameter(angles.repeat(_MEMBERS, 1, 1))  # ρ = tanh(angle)
        self.offset = -float(angles[len(rho) :].cosh().log().sum())

    def left(self, rows: np.ndarray) -> Tensor:
        """(members, n, width), such that a score is an inner product with `right`."""
        (u, own), sinh, cosh = self.x(rows), self.angles.sinh(), self.angles.cosh()
        own = own + self.offset + (cosh.log() - (u * sinh).square() / 2).sum(2, keepdim=True)
        return torch.cat([u * (sinh * cosh), own, torch.ones_like(own)], 2)

    def right(self, rows: np.ndarray) -> Tensor:
        v, own = self.y(rows)
        own = own - (v * self.angles.sinh()).square().sum(2, keepdim=True) / 2
        return torch.cat([v, torch.ones_like(own), own], 2)

    def objective(self, rows: np.ndarray) -> Tensor:
        """Tells true pairs from all the others. Its optimum is the log ratio itself, with no offset.

        In training each member stands alone, and only the gradient is right: the value costs far more.
        """
        left, right, prior = self.left(rows), self.right(rows), math.log(len(rows) - 1)
        if not torch.is_grad_enabled():
            logits = (_joined(left) @ _joined(right).T).sub_(prior).clamp_(max=80)
            own = logits.diagonal().sum()
            return (own - logits.clamp_(min=-30).exp_().add_(1).log_().sum()) / len(rows)
        with torch.no_grad():
            errors = (left @ right.mT).sub_(prior).sigmoid_()  # (members, n, n)
            errors.diagonal(dim1=1, dim2=2).sub_(1)
            left_slope, right_slope = errors @ right, errors.mT @ left
        return -((left * left_slope).sum() + (right * right_slope).sum()) / len(rows)


def _joined(encodings: Tensor) -> Tensor:
    """(n, members · width): inner products of these are the members' mean scores."""
    return encodings.transpose(0, 1).flatten(1) / math.sqrt(len(encodings))


def contrastive_critic(
    fold: Fold, x: tuple[np.ndarray, np.ndarray], y: tuple[np.ndarray, np.ndarray], start: Canonical
) -> RatioCritic:
    """`x` and `y` are features (N, F) with their gates (F,)."""
    k = _MAX_LINEAR
    model = _Contrastive(_Encoder(*x, start.u[:, :k]), _Encoder(*y, start.v[:, :k]), start.rho[:k])
    best = train(model, _Contrastive.objective, fold.train, fold.validation, _SCHEDULE)
    return RatioCritic(lambda rows: _joined(best.left(rows)), lambda rows: _joined(best.right(rows)))
