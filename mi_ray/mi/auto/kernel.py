"""Kernel critics for few rows. Each tunes itself by leaving one training row out, so it needs no validation rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.proposals import Evidence, Proposal
from mi_ray.mi.auto.ridge import KernelRidge
from mi_ray.mi.auto.variable import Variable, View, whitened

FEW_ROWS = 1000
_MAX_FEATURES = 16  # a side
_VIEWS: tuple[View, ...] = ("ranks", "scaled")
_FREEDOMS = (3, 7, 50)  # of the Student-t noise
_JUDGED_ROWS = 300  # training rows that compare the regressions
_BANDWIDTHS = (0.05, 0.1, 0.16, 0.25, 0.4, 0.6)  # in deviations, for one column
_PRIOR_ROWS = 0.3  # imagined neighbours, spread evenly over the rows


@dataclass(frozen=True)
class KernelFit:
    name: str
    critic: RatioCritic
    nats: np.ndarray  # for training rows, each left out in turn


def suits(x: Variable, y: Variable) -> bool:
    return len(x.symbols) < FEW_ROWS and all(
        len(side.columns) <= _MAX_FEATURES and side.features("ranks").shape[1] <= _MAX_FEATURES
        for side in (x, y)
    )


class Regressions:
    """Each side as a smooth function of the other plus Student-t noise, in each view."""

    def __init__(self, x: Variable, y: Variable) -> None:
        self.models = {}
        for view in _VIEWS:
            first, second = (whitened(side.features(view)) for side in (x, y))
            self.models[view, False] = KernelRidge(first), second
            self.models[view, True] = KernelRidge(second), first

    def fit(self, train: np.ndarray) -> KernelFit:
        return self._best(train)[0]

    def plug_in(self, rows: np.ndarray) -> np.ndarray:
        """Nats for each row. A fit flatters its own rows by as much as it fails new ones (Akaike 1974)."""
        fit, target, fitted, freedom = self._best(rows, len(rows))
        return (fit.nats + _infonce(*_in_noise_units(fitted[rows], target[rows], slice(None)), freedom)) / 2

    def _best(
        self, train: np.ndarray, most: int = _JUDGED_ROWS
    ) -> tuple[KernelFit, np.ndarray, np.ndarray, float]:
        """The best fit, with its target, its fitted means and its degrees of freedom."""
        fits, judged = [], train[:most]
        for (view, backwards), (ridge, target) in self.models.items():
            fitted, predicted = ridge.fit(target, train)
            means, values = _in_noise_units(predicted, target, train)
            freedom = max(_FREEDOMS, key=lambda it: _t_likelihood(values[train] - means[train], it))
            critic = _noise_critic(means, values, train, freedom)
            name = f"kernel regression of {'x on y' if backwards else 'y on x'} ({view})"
            nats = _infonce(means[judged], values[judged], freedom)
            fits.append(
                (KernelFit(name, critic.transposed() if backwards else critic, nats), target, fitted, freedom)
            )
        return max(fits, key=lambda fit: fit[0].nats.mean())


def _in_noise_units(
    means: np.ndarray, target: np.ndarray, rows: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    residuals = (target - means)[rows]
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    white = directions / np.sqrt(np.maximum(variances, 1e-8))
    return means @ white, target @ white


def _t_likelihood(residuals: np.ndarray, freedom: float) -> float:
    q = residuals.shape[1]
    height = math.lgamma((freedom + q) / 2) - math.lgamma(freedom / 2) - q / 2 * math.log(freedom - 2)
    return height - (freedom + q) / 2 * float(np.log1p((residuals**2).sum(axis=1) / (freedom - 2)).mean())


def _t_densities(means: np.ndarray, values: np.ndarray, freedom: float) -> np.ndarray:
    """(means, values), up to a factor, for noise of unit variance."""
    return (1 + cdist(means, values, "sqeuclidean") / (freedom - 2)) ** (
        -(freedom + means.shape[1]) / 2
    ) + 1e-300


def _infonce(means: np.ndarray, values: np.ndarray, freedom: float) -> np.ndarray:
    densities = _t_densities(means, values, freedom)
    return np.log(densities.diagonal() / densities.mean(axis=0))


def _noise_critic(means: np.ndarray, values: np.ndarray, train: np.ndarray, freedom: float) -> RatioCritic:
    """q(y | x) over its mean across the training rows' x."""

    def pair(left: Tensor, right: Tensor) -> Tensor:
        marginal = _t_densities(means[train], right.numpy(), freedom).mean(axis=0)
        return torch.from_numpy(np.log(_t_densities(left.numpy(), right.numpy(), freedom) / marginal))

    return RatioCritic(
        lambda rows: torch.from_numpy(means[rows]), lambda rows: torch.from_numpy(values[rows]), pair
    )


def kernel_density(fold: Fold) -> KernelFit:
    """The ratio of Gaussian kernel densities, on the columns that pass screening if any do."""
    masks, train = fold.screened("ranks"), fold.train
    x, y = (
        side.features("ranks")[:, mask | (not all(map(np.any, masks)))]
        for side, mask in zip((fold.x, fold.y), masks, strict=True)
    )

    def apart(side: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return cdist(side[rows], side[train], "sqeuclidean").astype(np.float32) / np.float32(
            side.shape[1] ** 0.7
        )

    def shares(squares: np.ndarray, width: float) -> np.ndarray:
        """(rows, train): how much each training row speaks for each row."""
        weights = np.exp(np.maximum(squares / (-2 * width**2), -30)) + _PRIOR_ROWS / len(train)
        return weights / weights.sum(axis=1, keepdims=True)

    def left_out(width: float) -> np.ndarray:
        first, second = (shares(squares, width) for squares in own)
        ratios = len(train) * np.einsum("ik,ik->i", first, second)
        return np.log(ratios / (len(train) * first.mean(axis=0) @ second.mean(axis=0)))

    judged = train[:_JUDGED_ROWS]
    own = [apart(side, judged) for side in (x, y)]
    for squares in own:
        np.fill_diagonal(squares, np.inf)
    width, nats = max(((width, left_out(width)) for width in _BANDWIDTHS), key=lambda it: it[1].mean())
    critic = RatioCritic(
        lambda rows: torch.from_numpy(len(train) * shares(apart(x, rows), width)),
        lambda rows: torch.from_numpy(shares(apart(y, rows), width)),
        lambda left, right: (left @ right.T).log_(),
    )
    return KernelFit("kernel density", critic, nats)


def best_fit(regressions: Regressions, fold: Fold) -> KernelFit:
    """The constant critic, unless one beats it by a standard error."""
    best = max(regressions.fit(fold.train), kernel_density(fold), key=lambda fit: fit.nats.mean())
    is_found = best.nats.mean() > best.nats.std() / math.sqrt(len(best.nats))
    return best if is_found else KernelFit("constant", CONSTANT, np.zeros(1))


def propose(evidence: Evidence) -> Iterator[Proposal]:
    if suits(evidence.fold.x, evidence.fold.y):
        regressions = Regressions(evidence.fold.x, evidence.fold.y)
        yield Proposal("kernel regression", lambda fold: regressions.fit(fold.train).critic)
        yield Proposal("kernel density", lambda fold: kernel_density(fold).critic)
