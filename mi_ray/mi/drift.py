"""Tells rows that drift, as a series does, from rows that are merely sorted."""

import math

import numpy as np
from scipy import signal, stats

from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.series import RUNS_IF_SORTED, STRONG, correlation, runs, slowest

_BENDING = 2.0  # times what independent rows show
_MOST_CLASSES, _DEGREE = 20, 6  # of a class or a measurement that sorted the rows, and is in neither input
_MOST_STEPS, _ROWS_PER_STEP = 24, 20  # a greedy cut may miss a step by a row, and need a second
_SMOOTHINGS = (0.03, 0.06, 0.12, 0.25, 0.5, 0.8, 1.0)
_MOST_ROWS = 20_000


def both_drift(x: Variable, y: Variable) -> bool:
    """Whether neighbouring rows are much alike on both sides, in a way that sorting does not explain."""
    sides = []
    for side in (y, x):
        least = max(STRONG, 4 / math.sqrt(len(side.symbols)))
        alike = [one for one in slowest(side, with_sizes=False) if correlation(one[:-1], one[1:]) > least]
        if not alike or (side.is_discrete and runs(side.symbols) <= RUNS_IF_SORTED * side.n_symbols):
            return False
        sides += [] if side.is_discrete else [alike]
    # Beside a sorted column, the others may follow any curve.
    drifts = _bends if any(_is_sorted(one) for side in sides for one in side) else _wanders
    votes = [[drifts(one) for one in side if not _is_sorted(one)] for side in sides]
    return all(side and 2 * sum(side) >= len(side) for side in votes)


def _is_sorted(values: np.ndarray) -> bool:
    """As a whole, or within each of a few classes."""
    steps = np.diff(values)
    fewer, more = sorted([(steps < 0).sum(), (steps > 0).sum()])
    return bool(fewer <= min(_MOST_CLASSES, more / 10))


def _bends(values: np.ndarray) -> bool:
    """Sorted rows follow a smooth curve or a few steps, so the means of short windows seldom bend."""
    width = int(np.clip(len(values) // 100, 5, 200))
    means = values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
    by_chance = math.sqrt(3 * np.mean(np.diff(values) ** 2) / width) * stats.halfnorm.ppf(1 / 3)
    return bool(np.quantile(np.abs(np.diff(means, 2)), 1 / 3) > _BENDING * by_chance)


def _wanders(values: np.ndarray) -> bool:
    """Whether the recent past describes the values more briefly than a few steps or a gentle curve do."""
    values = values[:_MOST_ROWS] - values[0]
    n, places = len(values), np.linspace(-1, 1, len(values))

    def length(squares: float, numbers: float) -> float:
        return n * math.log(max(squares, 1e-12)) + numbers * math.log(n)

    smoothed = (signal.lfilter([share], [1, share - 1], values) for share in _SMOOTHINGS)
    from_past = min(np.square(values[1:] - one[:-1]).sum() for one in smoothed)
    from_curve = np.square(values - np.polynomial.Legendre.fit(places, values, _DEGREE)(places)).sum()
    from_steps = min(length(left, 3 * count) for count, left in enumerate(_left_by_steps(values), 1))
    return length(from_past, 1) < min(length(from_curve, _DEGREE), from_steps)


def _left_by_steps(values: np.ndarray) -> list[float]:
    """The sum of squares that is left after each further step, each put where it helps most."""

    def best_cut(part: np.ndarray) -> tuple[float, int, np.ndarray]:
        sizes = np.arange(1, len(part))
        gains = np.r_[0, np.cumsum(part - part.mean())[:-1] ** 2 * len(part) / (sizes * sizes[::-1])]
        return gains.max(), int(gains.argmax()), part

    cuts, left = [best_cut(values)], [len(values) * values.var()]
    for _ in range(min(_MOST_STEPS, len(values) // _ROWS_PER_STEP)):
        cuts.sort(key=lambda cut: cut[0])
        gain, place, part = cuts.pop()
        if not place:
            break
        cuts += [best_cut(part[:place]), best_cut(part[place:])]
        left.append(left[-1] - gain)
    return left
