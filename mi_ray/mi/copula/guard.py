"""How far a likelihood ratio may overstate the MI.

The mean of log q(y | x) / q(y) passes the truth when x hands y some structure that q(y) lacks: shared clusters, a
curved surface. Let q*(y) be the law of real x passed through q(y | x). With q* in place of q(y) the mean is a true
lower bound, so the excess is at most the mean of log q*(y) / q(y). Both laws can be drawn from, and that ratio is
read from how much nearer a held-out y lies to the draws of one than of the other (Wang, Kulkarni and Verdú 2009).

Neighbours blur in many dimensions, so the leading canonical directions are also read on their own.
"""

import numpy as np
import torch

from mi_ray.mi.auto.gaussian import whitener
from mi_ray.mi.copula.model import Copula
from mi_ray.mi.dependence import RowDependence

_DRAWS, _QUERIES, _BLOCK = 5000, 1500, 50
_NARROW = 4  # columns; a block of so few is judged on a third of the draws
_WIDTHS = (1, 3, 8, 20)
_ERRORS = 2.5  # of a reading, which chance alone could give
_BLUR = 1 / 4  # on curved surfaces, neighbours showed about one part in 1 + width / 4 of the true excess


def overstatement(
    copulas: list[Copula], train: np.ndarray, held_out: np.ndarray, dependence: RowDependence
) -> float:
    """Nats. Each copula may miss structure in its own columns; and blocks may depend on each other after all."""
    train, held_out, total = train[:_DRAWS], held_out[:_QUERIES], 0.0
    passed = [
        [it.passed_on(1 - side, it.z[np.ix_(it.sides[1 - side], train)]) for it in copulas] for side in (0, 1)
    ]
    for index, copula in enumerate(copulas):
        n = len(train) if len(copula.z) > _NARROW or len(copulas) == 1 else len(train) // 3
        draws = [(passed[side][index][:, :n], copula.drawn(side, n)) for side in (0, 1)]
        total += _excess([copula], draws, train, held_out, dependence)
    if len(copulas) > 1:
        shuffled = [[copulas[0].rng.permutation(block, axis=1) for block in side] for side in passed]
        draws = [(np.vstack(passed[side]), np.vstack(shuffled[side])) for side in (0, 1)]
        total += _excess(copulas, draws, train, held_out, dependence)
    return total


def _excess(
    copulas: list[Copula],
    draws: list[tuple[np.ndarray, np.ndarray]],
    train: np.ndarray,
    held_out: np.ndarray,
    dependence: RowDependence,
) -> float:
    """`draws` holds each side's (columns, n) from q* and from q. Each side gives a bound, and so does their mean."""
    sides = [np.vstack([copula.z[copula.sides[side]] for copula in copulas]) for side in (0, 1)]
    quartiles = [np.quantile(side[:, train], [0.25, 0.5, 0.75], axis=1, keepdims=True) for side in sides]

    def tamed(side: int, values: np.ndarray) -> np.ndarray:
        low, middle, high = quartiles[side]
        return np.arcsinh((values - middle) / (3 * (high - low)))

    covariance, p = np.cov(np.vstack([tamed(side, sides[side][:, train]) for side in (0, 1)])), len(sides[0])
    x_white, y_white = whitener(covariance[:p, :p]), whitener(covariance[p:, p:])
    x_turn, _, y_turn = np.linalg.svd(x_white.T @ covariance[:p, p:] @ y_white)
    readings = np.zeros((len(_WIDTHS) + 1, len(held_out)))
    for side, axes in enumerate([(x_white @ x_turn).T, y_turn @ y_white.T]):
        queries, *laws = (axes @ tamed(side, values) for values in (sides[side][:, held_out], *draws[side]))
        widths = np.minimum([*_WIDTHS, len(axes)], len(axes))
        for width in np.unique(widths):
            near, far = (_log_distances(queries[:width], points[:width]) for points in laws)
            readings[widths == width] += (1 + _BLUR * width) * width * (far - near) / 2
    return float(max(0, *(nats.mean() - _ERRORS * dependence.error(nats, held_out) for nats in readings)))


def _log_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From each of (d, n) to its nearest of (d, m)."""
    ours, theirs = torch.from_numpy(queries).T, torch.from_numpy(points)
    halves = theirs.square().sum(0) / 2
    nearest = [torch.addmm(halves, block, theirs, alpha=-1).numpy().argmin(1) for block in ours.split(_BLOCK)]
    return np.log(np.linalg.norm(queries - points[:, np.concatenate(nearest)], axis=0) + 1e-12)
