"""Pairs of neural encoders under the Gaussian critic's formula, starting from the canonical variates."""

import math

import numpy as np
import torch
from torch import Tensor

from mi_ray.mi.auto.climbing import Schedule, StackedNetworks, Weight, row_sums, train
from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.gaussian import Canonical

_SCHEDULE = Schedule(batch=256, steps=1000, rate=0.016, decay=0.2)
_MEMBERS = 2  # their errors partly cancel in the mean
_WIDTH = 48
_BLOCK = 128  # rows whose scores stay in the cache
_MAX_LINEAR = 64  # canonical variates
_SPARE = 10  # embedding dimensions beyond those


class _Encoder:
    def __init__(
        self, features: np.ndarray, gates: np.ndarray, variates: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.k = variates.shape[1]
        self.networks = StackedNetworks(gates, _MEMBERS, _WIDTH, self.k + _SPARE + 1, rng)
        spare = self.networks.layers[-1].value[:, self.k : -1]
        spare[:] = 0.15 * rng.standard_normal(spare.shape)  # zero would be a saddle point
        self.keep = Weight(np.ones((_MEMBERS, self.k, 1)))
        self.table = np.hstack([variates, features], dtype=np.float32)
        self.weights = [self.keep, *self.networks.weights]

    def forward(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings (members, k + spare, n), and the rows' own terms of the score (members, 1, n)."""
        self.inputs = self.table[rows].T.copy()
        output = self.networks.forward(self.inputs[self.k :])
        output[:, : self.k] += self.keep.value * self.inputs[: self.k]
        self.embedding = output[:, :-1]
        return self.embedding, output[:, -1:]

    def backward(self, embedding: np.ndarray, own: np.ndarray) -> None:
        self.keep.slope[..., 0] = row_sums(embedding[:, : self.k] * self.inputs[: self.k])
        self.networks.backward(np.concatenate([embedding, own], 1))


class _Contrastive:
    """Tells true pairs from all the others. Its optimum is the log ratio itself, with no offset."""

    def __init__(self, x: _Encoder, y: _Encoder, rho: np.ndarray) -> None:
        self.x, self.y = x, y
        angles = np.arctanh(np.append(np.minimum(rho, 0.9995), [0.2] * _SPARE))
        self.angles = Weight(np.tile(angles[:, None], (_MEMBERS, 1, 1)))  # ρ = tanh(angle)
        self.offset = -float(np.log(np.cosh(angles[len(rho) :])).sum())
        self.weights = [self.angles, *x.weights, *y.weights]

    def left(self, rows: np.ndarray) -> np.ndarray:
        """(members, width, n), such that a score is an inner product with `right`."""
        (u, own), sinh, cosh = self.x.forward(rows), np.sinh(self.angles.value), np.cosh(self.angles.value)
        own = own + (self.offset + np.log(cosh).sum(1, keepdims=True)) - (sinh**2 / 2).swapaxes(1, 2) @ u**2
        return np.concatenate([u * (sinh * cosh), own, np.ones_like(own)], 1)

    def right(self, rows: np.ndarray) -> np.ndarray:
        v, own = self.y.forward(rows)
        own = own - (np.sinh(self.angles.value) ** 2 / 2).swapaxes(1, 2) @ v**2
        return np.concatenate([v, np.ones_like(own), own], 1)

    def judge(self, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the members' mean score."""
        left, right, total = _joined(self.left(rows)), _joined(self.right(rows)), 0.0
        for start in range(0, len(rows), _BLOCK):
            logits = (left[start : start + _BLOCK] @ right.T).sub_(math.log(len(rows) - 1)).clamp_(max=80)
            total += float(logits.diagonal(start).sum() - logits.clamp_(min=-30).exp_().add_(1).log_().sum())
        return total / len(rows), (left * right).sum(1).numpy()

    def find_slopes(self, rows: np.ndarray) -> None:
        """Each member stands alone here."""
        n, left, right = len(rows), self.left(rows), self.right(rows)
        left[:, -2] -= math.log(n - 1)
        errors = left.swapaxes(1, 2) @ right  # (members, n, n)
        torch.from_numpy(errors).sigmoid_()
        errors.reshape(len(errors), -1)[:, :: n + 1] -= 1
        by_left, by_right = right @ errors.swapaxes(1, 2) / -n, left @ errors / -n
        by_u, x_own, by_v, y_own = by_left[:, :-2], by_left[:, -2:-1], by_right[:, :-2], by_right[:, -1:]
        u, v, sinh, cosh = (
            self.x.embedding,
            self.y.embedding,
            np.sinh(self.angles.value),
            np.cosh(self.angles.value),
        )
        own_u, own_v = x_own * u, y_own * v
        self.x.backward(by_u * (sinh * cosh) - own_u * sinh**2, x_own)
        self.y.backward(by_v - own_v * sinh**2, y_own)
        by_angle = (
            by_u * u * (sinh**2 + cosh**2) + x_own * (sinh / cosh) - (own_u * u + own_v * v) * (sinh * cosh)
        )
        self.angles.slope[..., 0] = row_sums(by_angle)


def _joined(encodings: np.ndarray) -> Tensor:
    """(n, members · width): inner products of these are the members' mean scores."""
    return torch.from_numpy(encodings).flatten(0, 1).T.contiguous() / math.sqrt(len(encodings))


def contrastive_critic(
    fold: Fold,
    x: tuple[np.ndarray, np.ndarray],
    y: tuple[np.ndarray, np.ndarray],
    start: Canonical,
    rival: float = 0,
) -> RatioCritic:
    """`x` and `y` are features (N, F) with their gates (F,)."""
    k, rng = _MAX_LINEAR, np.random.default_rng(fold.seed)
    model = _Contrastive(_Encoder(*x, start.u[:, :k], rng), _Encoder(*y, start.v[:, :k], rng), start.rho[:k])
    train(model, fold, _SCHEDULE, rng, rival)
    return RatioCritic(lambda rows: _joined(model.left(rows)), lambda rows: _joined(model.right(rows)))
