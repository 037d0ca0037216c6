"""A figure for counts of so large a range that no row has near neighbours: y's entropy, less its residuals'.

For any functions m and s, and r = (y − m(x)) / s(x): I(x; y) = h(y) − h(r) − E log s + I(x; r). A good fit leaves
little for KSG to find in the last term. Spreading each count evenly over its step changes no information.
"""

import numpy as np
from scipy.special import digamma
from scipy.stats import rankdata

from mi_ray.mi.auto.variable import grid_step
from mi_ray.mi.classical import ksg_terms

_KNOTS = (2, 3, 5, 9, 17, 33)
_SCALE_KNOTS = (1, 2, 3, 6)
_REWEIGHTINGS = 3
_NEIGHBOURS = 5
_TIED = 0.95  # with a smaller share of distinct values, fractions on a grid count as counts


def residual_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Nats for each row of x (N, D) and y (N,). None unless y holds counts, which keeps the MI finite."""
    step = grid_step(y)
    if step is None or ((y % 1).any() and len(np.unique(y)) > _TIED * len(y)):
        return None
    y = _spread(y, step)
    means, scales = _location_and_scale(x, y)
    residuals = (y - means) / scales
    left = ksg_terms(rankdata(x, axis=0), residuals[:, None])
    terms = _surprises(y) - _surprises(residuals) - np.log(scales) + left
    # Where x takes every tenth number, y has gaps that its neighbours cannot show: x's entropy limits the MI.
    if x.shape[1] == 1 and (x_step := grid_step(x[:, 0])):
        return min(terms, _surprises(_spread(x[:, 0], x_step)) - np.log(x_step), key=np.mean)
    return terms


def _spread(column: np.ndarray, step: float) -> np.ndarray:
    return column - np.median(column) + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(column))


def _surprises(values: np.ndarray) -> np.ndarray:
    """Each value's term of the Kozachenko–Leonenko entropy."""
    order, k = np.argsort(values), _NEIGHBOURS
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(values[order], k, constant_values=np.inf), 2 * k + 1
    )
    radii = np.empty(len(values))
    radii[order] = np.partition(np.abs(windows - values[order, None]), k, axis=1)[:, k]
    return digamma(len(values)) - digamma(k) + np.log(2 * radii)


def _location_and_scale(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two broken lines, whose knots Schwarz's criterion chooses. Outliers count for little."""
    n = len(y)
    bases, scale_bases = [_hats(x, knots) for knots in _KNOTS], [_hats(x, knots) for knots in _SCALE_KNOTS]
    scales, weights = np.ones(n), np.ones(n)

    def best(
        bases: list[np.ndarray], target: np.ndarray, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        fits = [basis @ np.linalg.lstsq(basis * weights[:, None], target * weights)[0] for basis in bases]
        misses = np.array([np.abs((target - fit) / units).mean() for fit in fits])
        sizes = np.array([basis.shape[1] for basis in bases])
        return fits[np.argmin(n * np.log(misses + 1e-300) + sizes * np.log(n) / 2)]

    for _ in range(_REWEIGHTINGS + 1):
        means = best(bases, y, weights, scales)
        sizes = np.log(np.abs(y - means) + 1e-12 * y.std())
        scales = np.exp(best(scale_bases, sizes, np.ones(n), np.ones(n)))
        weights = 1 / np.hypot(scales, (y - means) / 4)
    return means, scales


def _hats(x: np.ndarray, count: int) -> np.ndarray:
    """(N, ≤ D·count): the basis of sums of broken lines, one in each column, with knots at its quantiles."""
    knots = [np.unique(np.quantile(column, np.linspace(0, 1, count))) for column in x.T]
    pairs = zip(x.T, knots, strict=True)
    return np.column_stack([np.interp(column, at, hat) for column, at in pairs for hat in np.eye(len(at))])
