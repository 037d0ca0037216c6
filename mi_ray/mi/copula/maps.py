"""A rising, piecewise linear map of each column, fitted together with the mixture.

Normal scores are only the start. A column of a mixture or of Student's t is not Gaussian, so on normal scores the
mixture would be the wrong model. The maps' slopes cancel in a density ratio, but keep the likelihood honest.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtr, ndtri

from mi_ray.mi.copula.parts import Membership, expect, maximise

_FEWEST = 6  # rows between two knots
_UNEVEN = 1.6  # the Kolmogorov statistic of a piece's rows, beyond which it gets another knot
_PRIOR = 0.05  # the precision that holds a log rise near its start, where no training row does
_CURVATURE_WORK = 2e7  # rows times squared columns
_MAX_STEPS, _MAX_CHANGE, _MEMORY = 25, 1.5, 8


@dataclass(frozen=True)
class ColumnMaps:
    """The knots of all columns lie in one vector. A column's last knot starts no piece, and its rise is idle."""

    pieces: np.ndarray  # (d, N): the knot below each value
    fractions: np.ndarray  # (d, N): how far it is towards the next
    columns: np.ndarray  # (knots,)
    start: np.ndarray  # (knots,): the log rises of normal scores
    log_rises: np.ndarray

    def of(self, rows: np.ndarray) -> "ColumnMaps":
        return replace(self, pieces=self.pieces.take(rows, 1), fractions=self.fractions.take(rows, 1))

    def values(self) -> np.ndarray:
        """(d, N), with each column's middle knot at 0."""
        rises, sizes = np.exp(self.log_rises), np.bincount(self.columns)
        heights = np.cumsum(rises) - rises
        heights -= heights[np.cumsum(sizes) - 1 - sizes // 2][self.columns]
        return heights.take(self.pieces) + self.fractions * rises.take(self.pieces)


def normal_maps(values: np.ndarray, pieces: int) -> ColumnMaps:
    """For columns (d, N) without ties. They never see how rows are paired, so they may use every row."""
    below, fractions, rises = [], [], list[np.ndarray]()
    for column in values:
        ordered = np.sort(column)
        ranks = _knot_ranks(ordered, pieces)
        knots = ordered[ranks]
        piece = np.searchsorted(knots[1:-1], column)
        below.append(piece + sum(len(earlier) for earlier in rises))
        fractions.append((column - knots[piece]) / np.maximum(np.diff(knots), 1e-300)[piece])
        rises.append(np.append(np.diff(ndtri((ranks + 0.5) / len(column))), 1))
    start = np.log(np.concatenate(rises))
    columns = np.repeat(np.arange(len(values)), list(map(len, rises)))
    return ColumnMaps(np.array(below), np.array(fractions), columns, start, start)


def _knot_ranks(ordered: np.ndarray, pieces: int) -> np.ndarray:
    """Evenly in normal scores; then more where a piece hides a gap between clusters, or a sharp bend."""
    n, ranks = len(ordered), [0]
    reach = -ndtri(_FEWEST / n)
    for rank in (n * ndtr(np.linspace(-reach, reach, pieces - 1))).round().astype(int).tolist():
        if ranks[-1] + _FEWEST <= rank <= n - _FEWEST:
            ranks.append(rank)
    ranks.append(n - 1)

    def unevenness(low: int, high: int) -> tuple[float, int, int, int]:
        if high - low < 2 * _FEWEST or ordered[high] == ordered[low]:
            return 0.0, low, low, high
        shares = (ordered[low:high] - ordered[low]) / (ordered[high] - ordered[low])
        gaps = np.abs(shares - np.arange(high - low) / (high - low))[_FEWEST : 1 - _FEWEST]
        return -gaps.max() * np.sqrt(high - low), low, low + _FEWEST + int(gaps.argmax()), high

    waiting = sorted(map(unevenness, ranks, ranks[1:]))
    for _ in range(pieces * 2 // 3):
        statistic, low, middle, high = heapq.heappop(waiting)
        if -statistic < _UNEVEN:
            break
        ranks.append(middle)
        heapq.heappush(waiting, unevenness(low, middle))
        heapq.heappush(waiting, unevenness(middle, high))
    return np.sort(ranks)


def bent(maps: ColumnMaps, seen: Membership) -> tuple[np.ndarray, Membership, float]:
    """Likelier log rises, the parts that follow them, and the nats a row gained.

    L-BFGS on the maps, with a step of EM inside each trial. Strong correlations make the problem very stiff,
    so it starts from the exact curvature.
    """
    n, counts = maps.pieces.shape[1], np.bincount(maps.pieces.ravel(), minlength=len(maps.start))

    def likelihood(maps: ColumnMaps, seen: Membership) -> float:
        prior = _PRIOR / 2 * np.square(maps.log_rises - maps.start).sum()
        return seen.likelihood + (counts @ maps.log_rises - prior) / n

    newton, slope = _newton(maps, seen, counts), _slope(maps, maps.values(), seen, counts)
    history, scores = list[tuple[np.ndarray, np.ndarray]](), [likelihood(maps, seen)]
    for _ in range(_MAX_STEPS):
        direction = _quasi_newton(slope, history, newton).clip(-_MAX_CHANGE, _MAX_CHANGE)
        for share in (1, 0.3, 0.1, 0):
            trial = replace(maps, log_rises=maps.log_rises + share * direction)
            z = trial.values()
            if (score := likelihood(trial, moved := expect(maximise(seen, z), z))) > scores[-1]:
                break
        before, slope, maps, seen = slope, _slope(trial, z, moved, counts), trial, moved
        if share * direction @ (before - slope) > 0:
            history = [*history[1 - _MEMORY :], (share * direction, before - slope)]
        elif not share:
            history = []
        scores.append(score)
        if len(scores) > 3 and score - scores[-4] < 2e-4 * (len(z) + 10):
            break
    return maps.log_rises, seen, scores[-1] - scores[0]


def _slope(maps: ColumnMaps, z: np.ndarray, seen: Membership, counts: np.ndarray) -> np.ndarray:
    """Of the summed log likelihood along the log rises."""
    by_value = np.zeros(z.shape[::-1])
    for k, part in enumerate(seen.parts):
        rows, weights = seen.members(k)
        by_value[rows] -= ((z[:, rows] - part.mean) * weights).T @ (part.whitener.T @ part.whitener)
    by_value = by_value.T - by_value.mean(0)[:, None]  # the means follow a shift
    whole, inside = (
        np.bincount(maps.pieces.ravel(), terms.ravel(), len(counts))
        for terms in (by_value, by_value * maps.fractions)
    )
    above = -np.cumsum(whole)  # each column's terms sum to 0
    return np.exp(maps.log_rises) * (above + inside) + counts - _PRIOR * (maps.log_rises - maps.start)


def _newton(maps: ColumnMaps, seen: Membership, counts: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From a slope to Newton's step. The curvature is taken along the knots' heights, where rows are sparse."""
    (d, n), knots = maps.pieces.shape, len(counts)
    stride, owners = max(1, round(n * d * d / _CURVATURE_WORK)), seen.shares.argmax(0)
    curvature = np.zeros((knots, knots))
    for k, part in enumerate(seen.parts):
        rows = np.flatnonzero(owners == k)[::stride]
        pieces, fractions = maps.pieces.T[rows], maps.fractions.T[rows]
        entries = np.hstack([1 - fractions, fractions]) * np.sqrt(stride * seen.pulls[k, rows, None])
        layout = np.hstack([pieces, pieces + 1]).ravel(), 2 * d * np.arange(len(rows) + 1)
        basis = sparse.csr_array((entries.ravel(), *layout), (len(rows), knots))
        products = (basis.T @ basis).toarray(order="C")
        products *= (part.whitener.T @ part.whitener)[maps.columns].take(maps.columns, 1)
        curvature += products
    is_piece = np.diff(maps.columns, append=-1) == 0
    inverse = is_piece * np.exp(-maps.log_rises)
    to_log_rises = sparse.diags_array([-inverse, inverse[:-1]], offsets=[0, 1])
    own = (to_log_rises.T @ sparse.diags_array(counts + 1.0) @ to_log_rises).tocoo()
    curvature[own.row, own.col] += own.data
    curvature[np.diag_indices(knots)] *= 1 + 1e-9
    factor = linalg.cho_factor(curvature.T, overwrite_a=True, check_finite=False)
    return lambda slope: to_log_rises @ linalg.cho_solve(factor, to_log_rises.T @ slope, check_finite=False)


def _quasi_newton(
    slope: np.ndarray,
    history: list[tuple[np.ndarray, np.ndarray]],
    newton: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The L-BFGS recursion, over past steps and the falls in slope that they brought."""
    if not history:
        return newton(slope)
    step, fall = history[-1]
    share = step @ slope / (step @ fall)
    direction = _quasi_newton(slope - share * fall, history[:-1], newton)
    return direction + step * (share - fall @ direction / (step @ fall))
