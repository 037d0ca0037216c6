"""How the rows of an estimate depend on each other: not at all, by group, or by their order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mi_ray.data.splits import split_rows, stratified_split
from mi_ray.intervals import error_of_mean, t_interval, t_reach

_LEAST_SHIFT, _SHIFT_ERRORS = 0.03, 3  # a share of the variance, and standard errors

# Data that is simulated from the same seed would otherwise be the very numbers that its rows are split by.
_OWN_STREAM = 0x5EED_5B17


@dataclass(frozen=True)
class RowDependence:
    """Rows come in units that are independent of each other: single rows, groups, or blocks of a series.

    The gaps between a series' blocks are cut out beforehand, so a block is treated as a group is.
    Every method takes row numbers, and without `units` does what it would for independent rows.
    """

    units: np.ndarray | None = None  # (N,) numbers from 0
    is_ordered: bool = False
    strata: np.ndarray | None = None  # (N,) values of a discrete z. Only rows that share one are compared

    def of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.units is None else self.units[rows]

    def count(self, rows: np.ndarray) -> int:
        """The independent units among these rows."""
        return len(rows) if self.units is None else len(np.unique(self.units[rows]))

    def cases(self, symbols: np.ndarray) -> int:
        """The rows, where those of one unit with one of the `symbols` (N,) count once."""
        return len(symbols if self.units is None else np.unique(self.units * len(symbols) + symbols))

    def split(
        self, rows: np.ndarray, fractions: Sequence[float], seed: int, classes: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """`rows` in parts, each in random order, with every unit whole. `classes` (N,) keep their shares."""
        seed ^= _OWN_STREAM
        labels = None if classes is None else classes[rows]
        if self.units is None:
            parts = stratified_split(labels, len(rows), fractions, seed)
        else:
            parts = split_rows(
                [] if labels is None else [labels], len(rows), fractions, seed, self.units[rows]
            )
        return [rows[part] for part in parts]

    def error(self, values: np.ndarray, rows: np.ndarray) -> float:
        """The standard error of the mean of `values`, one for each of `rows`."""
        if self.units is None:
            return float(values.std() / math.sqrt(len(values)))
        error, count = error_of_mean(values, self.units[rows])
        return error if count > 1 else math.inf

    def interval(self, values: np.ndarray, rows: np.ndarray) -> tuple[float, float, float]:
        """That mean, and the two ends of its 95% interval."""
        if self.units is None:
            return t_interval(values)
        mean, reach = float(values.mean()), t_reach(*error_of_mean(values, self.units[rows]))
        return mean, mean - reach, mean + reach


INDEPENDENT = RowDependence()


def stratum_means(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(N, D): for each row, the mean of its stratum."""
    members = sparse.csr_array((np.ones(len(strata)), (strata, np.arange(len(strata)))))
    return (members @ values / np.bincount(strata).clip(1)[:, None])[strata]


def shifted_share(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(D,): the share of each column's variance that lies between strata; 0 where chance explains it."""
    n, count = len(strata), len(np.unique(strata))
    within = np.square(values - stratum_means(values, strata)).sum(axis=0) / max(n - count, 1)
    share = 1 - within / (values.var(axis=0, ddof=1, dtype=float) + 1e-300)
    by_chance = _SHIFT_ERRORS * np.sqrt(2 * count / n / max(n - count, 1))
    return np.where((share > max(_LEAST_SHIFT, by_chance)) & (np.ptp(values, axis=0) > 0), share, 0.0)


def unit_weights(values: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """(D,). Units multiply the variance of two columns' chance correlation by 1 + the product of their weights
    (Kish's design effect)."""
    if units is None:
        return np.zeros(values.shape[1])
    return shifted_share(values, units) * math.sqrt(np.bincount(units)[units].mean() - 1)


def nearby_cells(points: np.ndarray, size: int) -> np.ndarray:
    """(N,) cells of `size` to twice as many points, from halving each cell across its widest column."""
    cells, waiting, count = np.empty(len(points), np.int64), [np.arange(len(points))], 0
    while waiting:
        rows = waiting.pop()
        if len(rows) < 2 * size:
            cells[rows], count = count, count + 1
        else:
            inside = points[rows]
            rows = rows[np.argsort(inside[:, inside.var(axis=0).argmax()], kind="stable")]
            waiting += [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    return cells
