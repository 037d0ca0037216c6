"""Student-t noise around a regression's means, whose width may change with the source."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from mi_ray.mi.auto.critic import RatioCritic

_FREEDOMS = (3, 7, 50)
_FLOOR = 0.2  # added to a squared residual, whose logarithm would otherwise be ruled by the smallest


@dataclass(frozen=True)
class NoiseModel:
    """q(target | source) for every row, in units where the noise is white."""

    means: np.ndarray  # (N, q)
    values: np.ndarray  # (N, q)
    variances: np.ndarray  # (N,)
    freedom: float

    @classmethod
    def fit(
        cls, source: np.ndarray, means: np.ndarray, target: np.ndarray, train: np.ndarray
    ) -> "NoiseModel":
        residuals = (target - means)[train]
        sizes, directions = np.linalg.eigh(residuals.T @ residuals / len(train))
        white = directions / np.sqrt(np.maximum(sizes, 1e-8))
        squares = np.square(residuals @ white).sum(axis=1)
        variances = _variances(source, squares / len(white), train)
        freedom = max(_FREEDOMS, key=lambda it: _t_likelihood(squares / variances[train], len(white), it))
        return cls(means @ white, target @ white, variances, freedom)

    def infonce(self, rows: np.ndarray) -> np.ndarray:
        """Nats for each of `rows`, against all of them."""
        densities = self._densities(rows, rows)
        return np.log(densities.diagonal() / densities.mean(axis=0))

    def critic(self, train: np.ndarray) -> RatioCritic:
        """q(target | source) over its mean across the training rows' sources."""

        def pair(left: Tensor, right: Tensor) -> Tensor:
            marginal = self._densities(train, right.numpy()).mean(axis=0)
            return torch.from_numpy(np.log(self._densities(left.numpy(), right.numpy()) / marginal))

        return RatioCritic(torch.from_numpy, torch.from_numpy, pair)

    def _densities(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(sources, targets), up to a factor."""
        q, variances = self.means.shape[1], self.variances[sources, None]
        squares = cdist(self.means[sources], self.values[targets], "sqeuclidean") / variances
        return (
            variances ** (-q / 2) * (1 + squares / (self.freedom - 2)) ** (-(self.freedom + q) / 2) + 1e-300
        )


def _variances(source: np.ndarray, squares: np.ndarray, train: np.ndarray) -> np.ndarray:
    """(N,): log-linear in the source and in its distance from the centre, where a fit is least sure.

    Each of the two parts is shrunk by as much as chance explains of it (James and Stein 1961).
    """
    left = np.log(squares + _FLOOR)
    left, logs = left - left.mean(), np.zeros(len(source))
    for features in (np.log1p(np.square(source).mean(axis=1, keepdims=True)), source):
        features = features - features[train].mean(axis=0)
        fit = features @ np.linalg.lstsq(features[train], left)[0]
        by_chance = (features.shape[1] + 2) * left.var() / len(train)
        fit *= max(0, 1 - by_chance / (fit[train].var() + 1e-12))
        left, logs = left - fit[train], logs + fit
    variances = np.exp(logs)
    return variances * max((squares / variances[train]).mean(), 1e-8)


def _t_likelihood(squares: np.ndarray, q: int, freedom: float) -> float:
    height = math.lgamma((freedom + q) / 2) - math.lgamma(freedom / 2) - q / 2 * math.log(freedom - 2)
    return height - (freedom + q) / 2 * float(np.log1p(squares / (freedom - 2)).mean())
