"""A permutation test on fixed features of x and of y. Nothing is fitted to their pairing, so every row may count.

It has the power that one held-out fold lacks with few rows or few groups; the critic's test finds what these
features miss.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from mi_ray.mi.auto.gaussian import whitener
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.dependence import RowDependence, nearby_cells
from mi_ray.mi.given.estimator import NEIGHBOURS
from mi_ray.mi.given.regression import Regression, leading_axes
from mi_ray.mi.given.strata import are_small, lies_within, stratum_means
from mi_ray.mi.permutation import SMALLEST_P, Exchanges
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.series import blocks_of, changes

_MOST_LINES, _MOST_WAVES, _MOST_BENDS = 32, 24, 3
_WORK, _FEWEST_ROWS, _MOST_ROWS = 2_000_000, 1000, 4000  # multiplications a permutation, and rows
_WINDOW = 12  # rows of a series that trade their changes


def p_value(pairs: PreparedPairs, of_critic: float | None, seed: int) -> float:
    """Twice the smaller of the two tests' p-values (Bonferroni), where the estimator has a test of its own."""
    if of_critic is None:
        return _features_p_value(pairs, seed)
    return min(
        1.0, 2 * (of_critic if of_critic <= SMALLEST_P else min(of_critic, _features_p_value(pairs, seed)))
    )


def _features_p_value(pairs: PreparedPairs, seed: int) -> float:
    (x, x_lines), (y, y_lines) = _features(pairs.x), _features(pairs.y)
    dependence = pairs.dependence
    if dependence.strata is not None:
        x, y, dependence = _less_strata(x, y, dependence)
    elif pairs.z is not None:
        x, y, dependence = _less_regression(x, y, pairs, seed)
    if (
        dependence.is_ordered and dependence.units is not None
    ):  # groups that drift: each is a step of a series
        firsts = np.sort(np.unique(dependence.units, return_index=True)[1])
        x, y = (stratum_means(side, dependence.units)[firsts] for side in (x, y))
    if dependence.is_ordered:
        x, y = changes(x), changes(y)
        dependence = RowDependence(strata=np.arange(len(x)) // _WINDOW)
    if dependence.strata is not None:
        x, y = (side - stratum_means(side, dependence.strata) for side in (x, y))

    rng, most = (
        np.random.default_rng(seed),
        int(np.clip(_WORK // (x.shape[1] * y.shape[1]), _FEWEST_ROWS, _MOST_ROWS)),
    )
    exchanges = Exchanges.of(np.arange(len(x)), dependence, most, rng)
    if not exchanges.sets:
        return 1.0
    (x, x_lines), (y, y_lines) = _evened(x[exchanges.rows], x_lines), _evened(y[exchanges.rows], y_lines)

    def statistics(moved: np.ndarray) -> np.ndarray:
        squares = np.square(x.T @ y[moved], dtype=float)  # (permutations, x's features, y's)
        lines = squares[:, :x_lines, :y_lines].sum((1, 2))
        return np.column_stack([lines, squares.sum((1, 2)), squares.max((1, 2), initial=0)])

    return exchanges.p_value(statistics, rng)


def _features(variable: Variable) -> tuple[np.ndarray, int]:
    """(N, F): normal scores or leading components, then cosines of those. Also how many come before the cosines."""
    lines = variable.features("ranks")
    if lines.shape[1] > _MOST_LINES:
        lines = variable.components("scaled", min(_MOST_LINES, len(lines) // 5))
        lines = curved = lines / lines.std(axis=0).clip(1e-3)
    else:
        curved = lines[:, [len(np.unique(line[:_MOST_ROWS])) > 2 for line in lines.T]]
    bends = np.clip(_MOST_WAVES // max(curved.shape[1], 1), 1, _MOST_BENDS)
    waves = [np.cos((2 + bend) * np.pi * ndtr(curved[:, :_MOST_WAVES])) for bend in range(bends)]
    return np.hstack([lines.clip(-4, 4), *waves], dtype=float), lines.shape[1]


def _evened(features: np.ndarray, lines: int) -> tuple[np.ndarray, int]:
    """The first `lines` features whitened, and the rest of deviation 1."""
    features = features - features.mean(axis=0)
    white = features[:, :lines] @ whitener(features[:, :lines].T @ features[:, :lines] / len(features), 1e-6)
    waves = features[:, lines:] / features[:, lines:].std(axis=0).clip(1e-4)
    return np.hstack([white, waves], dtype=np.float32), white.shape[1]


def _less_strata(
    x: np.ndarray, y: np.ndarray, dependence: RowDependence
) -> tuple[np.ndarray, np.ndarray, RowDependence]:
    """Trades within strata are exact. Units or series that cross strata must trade what the strata leave."""
    strata, units = dependence.strata, dependence.units
    assert strata is not None
    if units is None and not dependence.is_ordered:
        return x, y, dependence
    is_nested = units is not None and lies_within(strata, units)
    if units is not None and lies_within(units, strata) and not is_nested:
        return x, y, dependence

    def evened(side: np.ndarray) -> np.ndarray:
        side = side - stratum_means(side, strata)
        return side / np.sqrt(stratum_means(side**2, strata) + 0.01 * side.var(axis=0) + 1e-12)

    # Centring both sides in small strata would make their own pairing vary more than any other.
    return (
        evened(x),
        y if are_small(strata) and not is_nested else evened(y),
        replace(dependence, strata=None),
    )


def _less_regression(
    x: np.ndarray, y: np.ndarray, pairs: PreparedPairs, seed: int
) -> tuple[np.ndarray, np.ndarray, RowDependence]:
    """What z predicts of each feature goes (Shah and Peters 2020), and rows trade only with those near in z
    (Runge 2018). The test errs only as far as both fall short."""
    assert pairs.z is not None
    dependence, features = pairs.dependence, np.hstack([x, y])
    units = (
        blocks_of(pairs.x, pairs.y).numbers
        if dependence.is_ordered and dependence.units is None
        else dependence.units
    )
    fits = Regression(pairs.z, RowDependence(units), seed).predict(features)
    x, y = np.hsplit(features - fits, [x.shape[1]])
    if units is not None:
        return x, y, dependence
    places = pairs.z.components("ranks", 8)
    if places.shape[1] > 2:
        places = np.hstack([0.1 * places, fits @ leading_axes(fits, 4)])
    return x, y, RowDependence(strata=nearby_cells(places, NEIGHBOURS))
