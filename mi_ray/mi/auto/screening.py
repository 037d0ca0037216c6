"""Finds the features that have anything to do with the other variable."""

import math

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from mi_ray.mi.dependence import unit_weights

_WORK = 2e10  # multiplications; wide data is screened on fewer rows
_FALSE_ALARMS = 0.2  # expected irrelevant features kept


def screen(x: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Feature numbers of x and of y, strongest first. Dependence need not be linear, or monotone.

    With `units` (N,), chance counts for more between features that each follow the unit.
    """
    widths = [features.shape[1] * _n_waves(features) for features in (x, y)]
    n = min(len(x), 20_000, max(500, int(_WORK / math.prod(widths))))
    x, y = x[:n], y[:n]
    x_waves, y_waves = _waves(x), _waves(y)
    units = None if units is None else units[:n]
    x_share, y_share = (unit_weights(waves, units) for waves in (x_waves, y_waves))
    x_strength, y_strength = np.zeros(widths[0]), np.zeros(widths[1])
    for start in range(0, widths[0], 1024):
        z = np.abs(x_waves[:, start : start + 1024].T @ y_waves) / math.sqrt(n)  # N(0, 1) if independent
        if units is not None:
            z /= np.sqrt(1 + np.outer(x_share[start : start + 1024], y_share))
        x_strength[start : start + 1024] = z.max(axis=1)
        y_strength = np.maximum(y_strength, z.max(axis=0))
    threshold = -ndtri(_FALSE_ALARMS / 2 / math.prod(widths))
    return (
        _keep(x_waves, x_strength, x.shape[1], threshold, x_share),
        _keep(y_waves, y_strength, y.shape[1], threshold, y_share),
    )


def linked(features: np.ndarray) -> np.ndarray:
    """(F, F): which features depend on each other, by one pair of their waves or by all together."""
    (n, width), count = features.shape, _n_waves(features)
    waves = _waves(features).reshape(n, count, width).transpose(2, 0, 1).astype(float)
    # Orthonormal within each feature. A tied one has fewer waves that differ.
    bases, sizes, _ = np.linalg.svd(waves, full_matrices=False)
    is_real = sizes > 1e-2 * math.sqrt(n)
    bases = np.hstack(list(bases * is_real[:, None]))
    squares = n * (bases.T @ bases).reshape(width, count, width, count) ** 2
    freedom = np.outer(is_real.sum(axis=1), is_real.sum(axis=1)).clip(1)
    firsts = waves[:, :, :2].transpose(1, 0, 2).reshape(n, -1)
    strongest = ((firsts.T @ firsts) ** 2 / n).reshape(width, -1, width, min(count, 2)).max(axis=(1, 3))
    chance = _FALSE_ALARMS / width**2 / 2
    return (squares.sum(axis=(1, 3)) > chdtri(freedom, chance)) | (strongest > chdtri(1, chance / 4))


def _n_waves(features: np.ndarray) -> int:
    return int(np.clip(2048 // features.shape[1], 1, 6))


def _waves(features: np.ndarray) -> np.ndarray:
    """(n, W·F): cosines of each feature. They are bounded, so no outlier can fake a correlation."""
    angles = (np.pi * ndtr(features)).astype(np.float32)
    waves = np.hstack([np.cos(k * angles) for k in range(1, _n_waves(features) + 1)])
    waves -= waves.mean(axis=0)
    return waves / np.maximum(waves.std(axis=0), 1e-3)


def _keep(
    waves: np.ndarray, strength: np.ndarray, width: int, threshold: float, share: np.ndarray
) -> np.ndarray:
    strength = strength.reshape(-1, width).max(axis=0)
    order = np.argsort(-strength, kind="stable")
    found = order[strength[order] > threshold]
    if len(found) in (0, width):
        return found
    # A feature that follows a found one can cancel its noise, though it says nothing alone.
    by_chance = np.sqrt(len(waves) * (1 + np.outer(share[found[:256]], share[:width])))
    related = (np.abs(waves[:, found[:256]].T @ waves[:, :width]) / by_chance).max(axis=0)
    return order[(strength[order] > threshold) | (related[order] > threshold + 1)]
