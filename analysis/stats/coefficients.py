"""Pearson's r, Kendall's τ-b and Spearman's ρ, each with its n leave-one-out values for the jackknife."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata


class Coefficient(NamedTuple):
    value: float
    left_out: np.ndarray  # [n]; NaN where the other points are constant


def pearson(x: np.ndarray, y: np.ndarray) -> Coefficient:
    x, y = standardized(x), standardized(y)
    shift = len(x) / (len(x) - 1)  # leaving a point out also moves the mean
    return _ratio(x @ y, x @ x, y @ y, shift * x * y, shift * x * x, shift * y * y)


def spearman(x: np.ndarray, y: np.ndarray) -> Coefficient:
    """The leave-one-out values keep the ranks of the whole sample."""
    return pearson(rankdata(x), rankdata(y))


def kendall(x: np.ndarray, y: np.ndarray) -> Coefficient:
    (rank_x, untied_x), (rank_y, untied_y) = _dense_ranks(x), _dense_ranks(y)
    agreement = _agreement(rank_x, rank_y)
    return _ratio(agreement.sum() / 2, untied_x.sum() / 2, untied_y.sum() / 2, agreement, untied_x, untied_y)


def standardized(values: np.ndarray) -> np.ndarray:
    """Mean 0 and length 1, without overflow at any scale."""
    scaled = np.ldexp(values, -np.frexp(np.abs(values).max())[1])
    centred = scaled - scaled.mean()
    return centred / np.linalg.norm(centred)


def jackknife_error(left_out: np.ndarray) -> float:
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))


def _ratio(
    xy: float, xx: float, yy: float, own_xy: np.ndarray, own_xx: np.ndarray, own_yy: np.ndarray
) -> Coefficient:
    varies = (xx - own_xx > 1e-12 * xx) & (yy - own_yy > 1e-12 * yy)
    left_out = (xy - own_xy) / np.sqrt(np.where(varies, (xx - own_xx) * (yy - own_yy), np.nan))
    return Coefficient(float(np.clip(xy / np.sqrt(xx * yy), -1, 1)), np.clip(left_out, -1, 1))


def _dense_ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's rank among the distinct values, and how many points it is not tied with."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ranks, len(values) - counts[ranks]


def _agreement(rank_x: np.ndarray, rank_y: np.ndarray) -> np.ndarray:
    """Σⱼ sign(xᵢ−xⱼ)·sign(yᵢ−yⱼ) for each i, with no n×n matrix.

    Each pair is counted once: at the highest bit in which its two x ranks differ.
    """
    span = rank_y.max() + 1
    total = np.zeros(len(rank_x))
    for bit in range(int(rank_x.max()).bit_length()):
        block = rank_x >> bit
        keys = np.sort(block * span + rank_y)
        sibling = (block ^ 1) * span
        start, below, above, end = keys.searchsorted(
            [sibling, sibling + rank_y, sibling + rank_y + 1, sibling + span]
        )
        total += np.where(block & 1, 1, -1) * ((below - start) - (end - above))
    return total
