"""Intervals on differences between encoders that were scored on the same test images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, stats

from mi_ray.intervals import LEVEL

_MOST_BLOCKS = 40  # that the jackknife leaves out in turn


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float


@cache
def critical_value(count: int, units: float = math.inf) -> float:
    """Tukey's, for all pairs of `count` at once. So it also holds for the pairs with whichever one won."""
    return float(stats.studentized_range.ppf(LEVEL, count, max(units - 1, 1))) / math.sqrt(2)


def score_interval(wins: float, losses: float, n: float, critical: float) -> Difference:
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


@dataclass(frozen=True)
class Contest:
    """Several encoders' scores on one test set."""

    values: np.ndarray  # (encoders,)
    interval: Callable[[int, int, float], Difference]  # (encoder, the one it is set against, critical value)
    units: float = math.inf  # independent ones, if the spread is estimated from them

    @classmethod
    def of_hits(cls, hits: np.ndarray, groups: np.ndarray | None = None) -> "Contest":
        """`hits`: bool (encoders, images). With groups, the images count for as many as independent ones would."""
        n = hits.shape[1]
        codes = None if groups is None else np.unique(groups, return_inverse=True)[1]

        def interval(row: int, other: int, critical: float) -> Difference:
            gains, inflation = hits[row].astype(float) - hits[other], 1.0
            if codes is not None and gains.std():
                inflation = max(
                    1.0, np.square(np.bincount(codes, gains - gains.mean())).sum() / (n * gains.var())
                )
            elif codes is not None:  # nothing to learn it from, so a group counts once
                inflation = np.square(np.bincount(codes)).sum() / n
            return score_interval(
                (gains > 0).sum() / inflation, (gains < 0).sum() / inflation, n / inflation, critical
            )

        return cls(hits.mean(1), interval, math.inf if codes is None else codes.max() + 1)

    @classmethod
    def of_statistic(
        cls, score: Callable[[int, np.ndarray], float], count: int, n: int, groups: np.ndarray | None = None
    ) -> "Contest":
        """For `score(encoder, rows)` that is no mean over images: a jackknife over blocks of whole groups."""
        codes = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
        blocks = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % _MOST_BLOCKS
        units = int(blocks.max()) + 1
        values = np.array([score(row, np.arange(n)) for row in range(count)])
        rests = [np.flatnonzero(blocks != block) for block in range(units)] if units > 2 else []
        without = np.array(
            [[score(row, rest) for rest in rests] for row in range(count)]
        )  # (encoders, blocks)

        def interval(row: int, other: int, critical: float) -> Difference:
            value = float(values[row] - values[other])
            reach = (
                critical * math.sqrt((units - 1) * (without[row] - without[other]).var())
                if rests
                else math.nan
            )
            return Difference(value, value - reach, value + reach)

        return cls(values, interval, units)


def differences(contests: Sequence[Contest], chosen: int | None = None) -> tuple[int, list[Difference]]:
    """The encoder with the best mean over independent sets, and each one's score minus its.

    If one was `chosen` on other images, it stands in the best's place, and only the pairs with it must hold.
    """
    values = np.mean([contest.values for contest in contests], axis=0)
    best = int(values.argmax()) if chosen is None else chosen

    def against_best(contest: Contest, row: int) -> Difference:
        if chosen is None:
            return contest.interval(row, best, critical_value(len(values), contest.units))
        tail = (1 - LEVEL) / 2 / (len(values) - 1)
        return contest.interval(row, best, float(stats.t.isf(tail, max(contest.units - 1, 1))))

    return best, [
        Difference(0.0, 0.0, 0.0) if row == best else _mean_of([against_best(each, row) for each in contests])
        for row in range(len(values))
    ]


def differences_from_best(hits: Sequence[np.ndarray]) -> tuple[int, list[Difference]]:
    """`hits` holds a boolean (classifiers, test images) array for each independent test set."""
    return differences([Contest.of_hits(table) for table in hits])
