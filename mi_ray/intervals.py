"""The intervals that every stage shares. They are 95% unless another level is given."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.95


def t_reach(standard_error: float, count: float, level: float = LEVEL) -> float:
    """Half the width of the t interval from `count` independent values. NaN with fewer than two."""
    return float(stdtrit(count - 1, (1 + level) / 2) * standard_error)


def t_interval(values: ArrayLike, level: float = LEVEL) -> tuple[float, float, float]:
    """The mean of independent values, and its two ends. With fewer than two values the ends are NaN."""
    sample = np.asarray(values, dtype=float)
    count = len(sample)
    mean = float(sample.mean()) if count else math.nan
    reach = t_reach(sample.std(ddof=1) / math.sqrt(count), count, level) if count > 1 else math.nan
    return mean, mean - reach, mean + reach


def error_of_mean(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, int]:
    """The standard error of a mean whose independent units are groups of rows, and how many units there are."""
    centred = values - values.mean()
    sums = centred if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], centred)
    return math.sqrt(np.square(sums).sum() * len(sums) / max(len(sums) - 1, 1)) / len(values), len(sums)


def wilson(share: float, count: float, critical: float = 1.96) -> tuple[float, float]:
    """Wilson's interval for a proportion."""
    extra = critical**2 / count
    half = math.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return (share + extra / 2 - half) / (1 + extra), (share + extra / 2 + half) / (1 + extra)


def share_interval(hits: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """Wilson's interval, on as many independent items as the groups are worth (Korn and Graubard 1998)."""
    share = float(hits.mean())
    if groups is None:
        return wilson(share, len(hits))
    error, units = error_of_mean(hits.astype(float), groups)
    worth = np.clip(share * (1 - share) / error**2, 1, len(hits)) if error > 0 else units
    return wilson(share, float(worth), t_reach(1, units)) if units > 1 else (0.0, 1.0)
