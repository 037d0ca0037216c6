"""Intervals on differences in accuracy between classifiers that saw the same test images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, stats

from mi_ray.intervals import LEVEL


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float


@cache
def critical_value(count: int) -> float:
    """Tukey's, for all pairs of `count` at once. So it also holds for the pairs with whichever one won."""
    return float(stats.studentized_range.ppf(LEVEL, count, np.inf)) / math.sqrt(2)


def score_interval(wins: int, losses: int, n: int, critical: float) -> Difference:
    """Tango's (1998) interval for (wins − losses) / n. It stays honest when few images are disputed."""

    def excess(difference: float) -> float:
        # `lost` is the likeliest chance of a loss, given that the true difference is `difference`.
        linear = (2 * n - wins + losses) * difference - wins - losses
        root = math.sqrt(max(0.0, linear**2 + 8 * n * losses * difference * (1 - difference)))
        lost = (root - linear) / (4 * n)
        variance = n * max(0.0, 2 * lost + difference * (1 - difference))
        return abs(wins - losses - n * difference) - critical * math.sqrt(variance)

    value, step = (wins - losses) / n, 1e-3 / n
    low = -1.0 if losses == n else optimize.brentq(excess, -1, value - step)
    high = 1.0 if wins == n else optimize.brentq(excess, value + step, 1)
    return Difference(value, low, high)


def _mean_of(parts: Sequence[Difference]) -> Difference:
    """Independent intervals combine by their distances from the estimate (Zou's MOVER)."""
    value = sum(part.value for part in parts) / len(parts)
    below = math.hypot(*(part.value - part.low for part in parts)) / len(parts)
    above = math.hypot(*(part.high - part.value for part in parts)) / len(parts)
    return Difference(value, value - below, value + above)


def differences_from_best(hits: Sequence[np.ndarray]) -> tuple[int, list[Difference]]:
    """The classifier with the best mean accuracy over the sets, and each one's accuracy minus its.

    `hits` holds a boolean (classifiers, test images) array for each independent test set.
    """
    accuracies = np.mean([table.mean(1) for table in hits], axis=0)
    best, critical = int(accuracies.argmax()), critical_value(len(accuracies))

    def against_best(table: np.ndarray, row: int) -> Difference:
        wins, losses = int((table[row] > table[best]).sum()), int((table[row] < table[best]).sum())
        return score_interval(wins, losses, table.shape[1], critical)

    return best, [
        Difference(0.0, 0.0, 0.0) if row == best else _mean_of([against_best(table, row) for table in hits])
        for row in range(len(accuracies))
    ]
