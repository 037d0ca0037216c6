"""A randomisation test on fixed features of x and of y. Nothing is fitted to their pairing, so every row may count.

It has the power that one held-out fold lacks with few rows or few groups; the critic's test finds what these
features miss.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from mi_ray.mi.auto.gaussian import whitener
from mi_ray.mi.auto.variable import Variable, View
from mi_ray.mi.dependence import RowDependence, nearby_cells, stratum_means
from mi_ray.mi.given.estimator import NEIGHBOURS
from mi_ray.mi.given.regression import Regression, leading_axes, smooth_functions
from mi_ray.mi.given.strata import are_small, lies_within
from mi_ray.mi.permutation import SMALLEST_P, Exchanges, monte_carlo_p_value
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.series import blocks_of, changes

_MOST_LINES, _MOST_WAVES, _MOST_BENDS = 32, 24, 3
_WORK, _FEWEST_ROWS, _MOST_ROWS = 2_000_000, 1000, 4000  # multiplications a permutation, and rows
_WINDOW, _FEWEST_WINDOWS, _MOST_WINDOWS = (
    12,
    24,
    200,
)  # rows of a series whose changes flip their sign together
_ROWS_PER_TERM = 3  # of z that is projected out


def p_value(pairs: PreparedPairs, of_critic: float | None, seed: int) -> float:
    """Twice the smaller of the two tests' p-values (Bonferroni). The factor stays without a critic's test,
    unless this one is exact."""
    if of_critic is not None and of_critic <= SMALLEST_P:
        return 2 * of_critic
    of_features = _features_p_value(pairs, seed)
    if of_critic is None and pairs.z is None and not pairs.dependence.is_ordered:
        return of_features
    return min(1.0, 2 * of_features, 2 * (of_critic or 1))


def _features_p_value(pairs: PreparedPairs, seed: int) -> float:
    """The best prediction from a continuous z leaves a little of it in both sides, which would read as
    dependence. So many more of its functions are projected out, and the degrees of freedom allowed for."""
    (x, x_lines), (y, y_lines) = (
        _features(pairs.x, "ranks"),
        _features(pairs.y, "ranks" if pairs.labels is None else "levels"),
    )
    dependence, rng = pairs.dependence, np.random.default_rng(seed)
    count, terms = dependence.count(np.arange(len(x))), np.empty((len(x), 0))
    if dependence.strata is not None:
        x, y, dependence = _less_strata(x, y, dependence)
    elif pairs.z is not None:
        x, y, dependence = _less_regression(x, y, pairs, seed)
        terms = smooth_functions(pairs.z, count // _ROWS_PER_TERM // (1 + dependence.is_ordered), seed)
    if dependence.is_ordered:
        x, y, terms = _changes(x, y, terms, dependence.units)
    if terms.size:
        axes = np.linalg.qr(terms - terms.mean(axis=0))[0]
        x, y = (side - axes @ (axes.T @ side) for side in (x, y))
    freedom = 1 - terms.shape[1] / count
    if dependence.is_ordered:
        return _by_flipping(x, y, (x_lines, y_lines), freedom, rng)
    return _by_trading(x, y, (x_lines, y_lines), freedom, dependence, rng)


def _by_trading(
    x: np.ndarray,
    y: np.ndarray,
    lines: tuple[int, int],
    freedom: float,
    dependence: RowDependence,
    rng: np.random.Generator,
) -> float:
    if dependence.strata is not None:
        x, y = (side - stratum_means(side, dependence.strata) for side in (x, y))
    most = int(np.clip(_WORK // (x.shape[1] * y.shape[1]), _FEWEST_ROWS, _MOST_ROWS))
    if not (exchanges := Exchanges.of(np.arange(len(x)), dependence, most, rng)).sets:
        return 1.0
    x, y, lines = _evened(x[exchanges.rows], y[exchanges.rows], lines)
    return monte_carlo_p_value(
        freedom * _summaries((x.T @ y)[None], lines),
        lambda count: _summaries(x.T @ y[exchanges.draw(count, rng)], lines),
    )


def _by_flipping(
    x: np.ndarray, y: np.ndarray, lines: tuple[int, int], freedom: float, rng: np.random.Generator
) -> float:
    """Flips the sign of windows of changes. Two unrelated series may be restless at the same times, which
    trading rows would take for dependence."""
    count = int(np.clip(len(x) // _WINDOW, min(_FEWEST_WINDOWS, len(x) // 2), _MOST_WINDOWS))
    windows = np.arange(len(x)) * count // len(x)
    x, y, lines = _evened(x - stratum_means(x, windows), y - stratum_means(y, windows), lines)
    parts = np.stack([x[windows == window].T @ y[windows == window] for window in range(count)])
    parts /= np.sqrt(np.square(parts).sum(axis=0) + 1e-3)
    centred = parts - parts.mean(axis=0)
    # Where neighbouring windows are still alike, their sum varies more than flips would show.
    likeness = (centred[1:] * centred[:-1]).sum() / (np.square(centred).sum() + 1e-9) + 1 / count
    return monte_carlo_p_value(
        freedom / (1 + 2 * max(likeness, 0)) * _summaries(parts.sum(axis=0, keepdims=True), lines),
        lambda draws: _summaries(np.tensordot(rng.choice([-1.0, 1.0], (draws, count)), parts, 1), lines),
    )


def _summaries(products: np.ndarray, lines: tuple[int, int]) -> np.ndarray:
    """(draws, 3), from (draws, x's features, y's): for linear dependence, for any, and for that of one pair."""
    squares = np.square(products, dtype=float)
    linear = squares[:, : lines[0], : lines[1]].sum((1, 2))
    return np.column_stack([linear, squares.sum((1, 2)), squares.max((1, 2), initial=0)])


def _changes(
    x: np.ndarray, y: np.ndarray, terms: np.ndarray, units: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each side's past does not predict; z's terms at that step and the one before. A group is one step."""
    if units is not None:
        firsts = np.sort(np.unique(units, return_index=True)[1])
        x, y, terms = (stratum_means(side, units)[firsts] for side in (x, y, terms))
    x, y = changes(x), changes(y)
    return x, y, np.hstack([terms[-len(x) :], terms[-len(x) - 1 : -1]])


def _features(variable: Variable, view: View) -> tuple[np.ndarray, int]:
    """(N, F): normal scores or leading components, then cosines of those. Also how many come before the cosines."""
    if len(variable.columns) > _MOST_LINES or (lines := variable.features(view)).shape[1] > _MOST_LINES:
        lines = variable.components("scaled", min(_MOST_LINES, len(variable.symbols) // 5))
        lines = curved = lines / lines.std(axis=0).clip(1e-3)
    else:
        curved = lines[:, [len(np.unique(line[:_MOST_ROWS])) > 2 for line in lines.T]]
    bends = np.clip(_MOST_WAVES // max(curved.shape[1], 1), 1, _MOST_BENDS)
    waves = [np.cos((2 + bend) * np.pi * ndtr(curved[:, :_MOST_WAVES])) for bend in range(bends)]
    return np.hstack([lines.clip(-4, 4), *waves], dtype=float), lines.shape[1]


def _evened(
    x: np.ndarray, y: np.ndarray, lines: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    """Each side's first `lines` features whitened, and the rest of deviation 1. Also how many lines are left."""

    def evened(features: np.ndarray, count: int) -> tuple[np.ndarray, int]:
        straight, waves = np.hsplit(features - features.mean(axis=0), [count])
        white = straight @ whitener(straight.T @ straight / len(features), 1e-6)
        return np.hstack([white, waves / waves.std(axis=0).clip(1e-4)], dtype=np.float32), white.shape[1]

    (x, x_lines), (y, y_lines) = evened(x, lines[0]), evened(y, lines[1])
    return x, y, (x_lines, y_lines)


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
    dependence, features, units = pairs.dependence, np.hstack([x, y]), pairs.dependence.units
    if dependence.is_ordered and units is None:
        units = blocks_of(pairs.x, pairs.y).numbers
    fits = Regression(pairs.z, RowDependence(units), seed).predict(features)
    x, y = np.hsplit(features - fits, [x.shape[1]])
    if units is None:
        places = pairs.z.components("ranks", 8)
        if places.shape[1] > 2:
            places = np.hstack([0.1 * places, fits @ leading_axes(fits, 4)])
        dependence = RowDependence(strata=nearby_cells(places, NEIGHBOURS))
    return x, y, dependence
