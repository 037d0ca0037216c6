"""Takes from x and y the place and the spread that z gives them.

Once z is known this can be undone, so I(x; y | z) stays what it was, however poor the fit. A good fit leaves
the critics far less to learn. Columns of classes, or with a value that many rows share, are left as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from mi_ray.mi.auto.variable import Variable, normal_scores
from mi_ray.mi.dependence import RowDependence, nearby_cells, shifted_share, stratum_means
from mi_ray.mi.given.regression import MOST_CURVED, Regression, leading_axes, time_in
from mi_ray.mi.given.strata import are_small, lies_within, strata_of
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.series import blocks_of, runs

_COMMONEST_SHARE = 0.1
_DETERMINED = 1e-5  # of a column's deviation: less is rounding error
_LEAST_SPREAD = 0.1  # the deviation of log widths that is worth dividing by
_RANKS_MARGIN = 0.02  # nats
_SUMMARIES = 4  # of each side's fits
_UNFITTED_SHARE = 0.25

Predictor = Callable[[np.ndarray], np.ndarray]  # targets (N, D) -> their fits from z


@dataclass(frozen=True)
class _Freed:
    values: np.ndarray  # (N, D)
    centres: np.ndarray


def movable(variable: Variable) -> np.ndarray:
    """(D,): the columns that may be shifted and scaled."""
    most = max(2, _COMMONEST_SHARE * len(variable.symbols))
    commonest = np.array([np.unique(column, return_counts=True)[1].max() for column in variable.columns])
    return ~variable.unordered & (commonest <= most)


def with_values(variable: Variable, values: np.ndarray) -> Variable:
    return Variable(values, np.flatnonzero(variable.unordered).tolist())


def units_around(strata: np.ndarray, dependence: RowDependence) -> np.ndarray | None:
    """Units that keep each stratum whole, and each of the rows' own units; None where the two cross."""
    if dependence.units is None:
        return None if dependence.is_ordered else strata
    if lies_within(dependence.units, strata):
        return strata
    return dependence.units if lies_within(strata, dependence.units) else None


def freed_of_z(pairs: PreparedPairs, seed: int) -> PreparedPairs | None:
    """With the residuals as x and y, and with z's strata if it has any. None if z determines x or y."""
    assert pairs.z is not None
    z, sides = pairs.z, [pairs.x, pairs.y]
    strata = strata_of(z, pairs.dependence.units)
    dependence, warnings = replace(pairs.dependence, strata=strata), list(pairs.warnings)
    if strata is not None and any(lies_within(strata, side.symbols) for side in sides):
        return None
    is_small = strata is not None and are_small(strata)
    if is_small and dependence.is_ordered and dependence.units is None and runs(z.symbols) == z.n_symbols:
        dependence = replace(dependence, units=strata)
    masks = [movable(pairs.x), movable(pairs.y) & (pairs.labels is None)]
    values = np.hstack([side.columns[mask].T for side, mask in zip(sides, masks, strict=True)])
    freed, spread = _Freed(values, values), values.std(axis=0)
    whole_strata = units_around(strata, dependence) if strata is not None and is_small else None

    if strata is not None and not is_small:
        freed = _freed(values, partial(_centres, strata=strata), partial(_shrunk_means, strata=strata))
    elif strata is None or not z.unordered.all():
        # A fit that learned each small stratum would make its rows opposite, and too easy to tell apart.
        units = dependence.units if whole_strata is None else whole_strata
        if dependence.is_ordered and units is None and time_in(z) is None:  # no block predicts another time
            units = blocks_of(pairs.x, pairs.y).numbers
        regression = Regression(z, RowDependence(units), seed)
        freed = _freed(values, partial(regression.predict, robust=True), regression.predict)
    residuals = freed.values
    if strata is not None and whole_strata is not None and shifted_share(residuals, strata).any():
        residuals = residuals - stratum_means(residuals, strata)
        residuals[:, residuals.std(axis=0) < _DETERMINED * spread] = 0

    parts, centres = (np.hsplit(table, [masks[0].sum()]) for table in (residuals, freed.centres))
    tables = [side.columns.T.copy() for side in sides]
    for table, mask, part in zip(tables, masks, parts, strict=True):
        table[:, mask] = part
    if strata is None:
        for side, table, mask in zip(sides, tables, masks, strict=True):
            for column in np.flatnonzero(~mask):
                table[:, column] *= not (z.columns == side.columns[column]).all(axis=1).any()
    if not all(np.ptp(table, axis=0).any() for table in tables):
        return None
    if strata is None and dependence.units is None and (not dependence.is_ordered or time_in(z) is not None):
        warnings += _unfitted_warnings(parts, z)
    if strata is None and not (masks[0].all() and masks[1].all()):
        z = _with_fits(z, Regression(z, regression.dependence, seed, held_out=True), sides, masks, centres)
    x, y = (with_values(side, table) for side, table in zip(sides, tables, strict=True))
    return replace(pairs, x=x, y=y, z=z, dependence=dependence, warnings=warnings)


def _centres(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each stratum's mean, with its outliers drawn in."""
    centres = np.empty_like(values)
    for rows in np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1]):
        low, high = np.quantile(values[rows], [0.05, 0.95], axis=0)
        centres[rows] = values[rows].clip(low, high).mean(axis=0)
    return centres


def _shrunk_means(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    mean, share, sizes = values.mean(axis=0), shifted_share(values, strata), np.bincount(strata)[strata, None]
    return mean + (stratum_means(values, strata) - mean) * share * sizes / (1 + share * (sizes - 1))


def _freed(values: np.ndarray, centre_of: Predictor, mean_of: Predictor) -> _Freed:
    """z may shift a column as it is, or before some curve bent it. Whichever leaves less entropy is taken."""
    width = values.shape[1]
    if not width:
        return _Freed(values, values)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    is_narrow = width <= MOST_CURVED
    views = np.column_stack([values, *map(normal_scores, values.T)]) if is_narrow else values
    centres = centre_of(views)
    residuals = views - centres
    is_determined = np.median(np.abs(residuals), axis=0) < _DETERMINED * np.median(
        np.abs(views - np.median(views, axis=0)), axis=0
    )
    columns = np.arange(width)
    if is_narrow:
        widths = _widths(residuals, mean_of)
        residuals /= widths
        with np.errstate(divide="ignore", invalid="ignore"):  # ties have no entropy, and stay as they are
            entropies = stats.differential_entropy(residuals, method="vasicek") + np.log(widths).mean(axis=0)
            slopes = [_mean_log_slope(views[:, column], views[:, width + column]) for column in columns]
            columns = columns + width * (entropies[width:] - slopes < entropies[:width] - _RANKS_MARGIN)
    return _Freed(residuals[:, columns] * ~is_determined[:width], centres[:, columns])


def _mean_log_slope(values: np.ndarray, bent: np.ndarray) -> float:
    distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
    return float(np.average(np.log(np.gradient(bent[first], distinct)), weights=counts))


def _widths(residuals: np.ndarray, mean_of: Predictor) -> np.ndarray:
    """Logarithms find widths of any range; the sizes themselves then correct them with less noise."""
    sizes = np.abs(residuals) + 0.02 * np.median(np.abs(residuals), axis=0) + 1e-12
    logs, widths = mean_of(np.log(sizes)), np.ones_like(sizes)
    if (varies := logs.std(axis=0) > _LEAST_SPREAD).any():
        rough = np.exp(logs[:, varies].clip(*np.quantile(logs[:, varies], [0.002, 0.998], axis=0)))
        left = np.minimum(sizes[:, varies] / rough, 6)
        widths[:, varies] = rough * (mean_of(left) / left.mean(axis=0)).clip(0.5, 2)
    return widths


def _with_fits(
    z: Variable,
    regression: Regression,
    sides: list[Variable],
    masks: list[np.ndarray],
    centres: list[np.ndarray],
) -> Variable:
    """z, and what it predicts of each side. Otherwise x could seem to add what is only an easier view of z."""
    summaries = []
    for side, mask, of_moved in zip(sides, masks, centres, strict=True):
        fits = of_moved
        if not mask.all():
            unmoved = side.features("levels")[:, ~mask[side.sources("levels")]]
            fits = np.hstack([fits, regression.predict(unmoved @ leading_axes(unmoved, MOST_CURVED))])
        summaries.append((fits - fits[0]) @ leading_axes(fits - fits[0], _SUMMARIES))
    return with_values(z, np.hstack([z.columns.T, *summaries]))


def _unfitted_warnings(residuals: list[np.ndarray], z: Variable) -> list[str]:
    """If rows with nearly one z still have nearly one residual, on both sides."""
    cells = nearby_cells(z.components("ranks", _SUMMARIES), 2)
    for part in residuals:
        ranks = stats.rankdata(part[:, :MOST_CURVED], axis=0)
        if shifted_share(ranks, cells).max(initial=0) < _UNFITTED_SHARE:
            return []
    return [
        "Both sides follow z more closely than a regression could fit, so the estimate and the p-value may "
        "show dependence that z explains. More rows help; so does a z in classes."
    ]
