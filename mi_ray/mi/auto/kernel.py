"""Kernel critics for few rows. Each tunes itself by leaving one training row out, so it needs no validation rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.spatial.distance import cdist

from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.kernel_noise import NoiseModel
from mi_ray.mi.auto.ridge import KernelRidge
from mi_ray.mi.auto.variable import Variable, View, whitened

FEW_ROWS = 1000
_MAX_FEATURES = 16  # a side
_VIEWS: tuple[View, ...] = ("ranks", "scaled")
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
    """Each side as a smooth function of the other plus noise, in each view."""

    def __init__(self, x: Variable, y: Variable) -> None:
        self.models = {}
        for view in _VIEWS:
            first, second = (whitened(side.features(view)) for side in (x, y))
            self.models[view, False] = KernelRidge(first), first, second
            self.models[view, True] = KernelRidge(second), second, first

    def fit(self, train: np.ndarray) -> KernelFit:
        return max((fit for fit, _ in self._fits(train, _JUDGED_ROWS)), key=lambda fit: fit.nats.mean())

    def readings(self, rows: np.ndarray) -> tuple[float, float]:
        """The best fit's nats on rows that are left out, and on those that it was fitted to."""
        fit, as_fitted = max(self._fits(rows, len(rows)), key=lambda it: it[0].nats.mean())
        return float(fit.nats.mean()), float(as_fitted().infonce(rows).mean())

    def _fits(self, train: np.ndarray, judged: int) -> Iterator[tuple[KernelFit, Callable[[], NoiseModel]]]:
        for (view, backwards), (ridge, source, target) in self.models.items():
            fitted, predicted = ridge.fit(target, train)
            model = NoiseModel.fit(source, predicted, target, train)
            critic = model.critic(train).transposed() if backwards else model.critic(train)
            name = f"kernel regression of {'x on y' if backwards else 'y on x'} ({view})"
            as_fitted = partial(NoiseModel.fit, source, fitted, target, train)
            yield KernelFit(name, critic, model.infonce(train[:judged])), as_fitted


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
