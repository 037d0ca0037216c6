"""Few rows and ties leave the searched bound loose. There, other readings compete with it.

A repeatedly cross-fitted bound takes its place on few rows. A plug-in takes over only if it has found dependence
beyond chance and reads clearly more than the best bound, which then stands beside it.

All of them need independent rows: of groups they read one row each, and a series keeps the searched bound.
"""

import math
from dataclasses import replace

import numpy as np

from mi_ray.intervals import t_reach
from mi_ray.mi.auto import kernel, neighbours
from mi_ray.mi.auto.figure import Figure, leading
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.repeated import repeated_bound
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.ceilings import is_saturated
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.result import MIEstimate

_PLUG_IN_GAIN = 0.03  # nats: a bound is worth so much
_ERRORS_ALONE = 4.5  # that a plug-in must stand above 0, where no bound has found any dependence
_FEWEST_ROWS = 40
_ROWS_PER_CLASS = 10  # with so many on average, distinct rows count as classes
_DRAWS = 3  # of one row from each group
_LN2 = math.log(2)


def refined(
    searched: MIEstimate, x: Variable, y: Variable, seed: int, dependence: RowDependence = INDEPENDENT
) -> MIEstimate:
    n = len(x.symbols)
    count, width = dependence.count(np.arange(n)), len(x.columns) + len(y.columns)
    is_full_table = x.n_symbols * y.n_symbols * _ROWS_PER_CLASS <= count  # its counts leave nothing to add
    if dependence.is_ordered or count < _FEWEST_ROWS or width > neighbours.MAX_COLUMNS or is_full_table:
        return searched
    has_ties = x.has_ties.any() or y.has_ties.any()
    if count >= kernel.FEW_ROWS and not has_ties:
        return searched
    entropy = min(
        (
            side.entropy
            for side in (x, y)
            if side.n_symbols * _ROWS_PER_CLASS <= dependence.cases(side.symbols)
        ),
        default=math.inf,
    )
    if dependence.units is None:
        bound, plug_in = _figures(x, y, seed)
        estimate = searched if bound is None else _with_bound(searched, bound, entropy)
    else:
        estimate, plug_in = searched, _across_groups(x, y, dependence.units, seed, searched.mi_bits * _LN2)
    # Continuous values at a bound's ceiling may share any number of bits, and no plug-in can tell how many.
    if (
        plug_in is None
        or (estimate.saturated and not has_ties)
        or not _is_gain(plug_in, estimate, entropy, n)
    ):
        return estimate
    return replace(
        _read(estimate, plug_in, entropy),
        kind="plug_in",
        lower_bound_bits=estimate.mi_bits if estimate.kind == "lower_bound" else estimate.lower_bound_bits,
        details=estimate.details | {"plug_in": plug_in.name},
    )


def _is_gain(plug_in: Figure, estimate: MIEstimate, entropy: float, rows: int) -> bool:
    if estimate.low_bits <= 0 and plug_in.nats < _ERRORS_ALONE * plug_in.error:
        return False
    # One that saw fewer rows than the bound did has noise of its own to rise above.
    margin = max(_PLUG_IN_GAIN, plug_in.doubt / 2, plug_in.error * (plug_in.rows < rows))
    return min(plug_in.nats, entropy) > estimate.mi_bits * _LN2 + margin


def _figures(x: Variable, y: Variable, seed: int) -> tuple[Figure | None, Figure | None]:
    """A bound and a plug-in, for independent rows."""
    bound, smooth = _kernel_figures(x, y, seed) if kernel.suits(x, y) else (None, None)
    return bound, leading([smooth, neighbours.neighbour_figure(x, y, seed)])


def _kernel_figures(x: Variable, y: Variable, seed: int) -> tuple[Figure | None, Figure | None]:
    """The bound, and the regression's plug-in if that bound has established any dependence."""
    n, regressions = len(x.symbols), kernel.Regressions(x, y)
    rows = np.random.default_rng(seed).permutation(n)
    if kernel.best_fit(regressions, Fold(x, y, rows, rows[:0], rows[:0], seed)).name == "constant":
        return None, None  # what all the rows do not show, folds of them will not
    bound = repeated_bound(x, y, regressions, seed)
    if bound.nats <= t_reach(bound.error, n):
        return bound, None
    # A fit flatters its own rows by as much as it fails new ones (Akaike 1974).
    left_out, fitted = regressions.readings(rows)
    nats = (left_out + fitted) / 2
    return bound, Figure("kernel regression", nats, bound.error, n, math.log(n), max(nats - left_out, 0))


def _across_groups(x: Variable, y: Variable, units: np.ndarray, seed: int, to_beat: float) -> Figure | None:
    """The mean plug-in of several draws. They share their groups, so its error stays that of one."""
    figures: list[Figure] = []
    for draw in range(_DRAWS):
        order = np.random.default_rng([seed, draw]).permutation(len(units))
        rows = order[np.unique(units[order], return_index=True)[1]]
        sides = [Variable(side.columns.T[rows], np.flatnonzero(side.unordered).tolist()) for side in (x, y)]
        varies = all(len(side.columns) for side in sides)
        figure = _figures(sides[0], sides[1], seed + draw)[1] if varies else None
        if figure is None or figure.nats < to_beat:
            return None
        figures.append(figure)
    return replace(figures[0], nats=float(np.mean([figure.nats for figure in figures])))


def _with_bound(searched: MIEstimate, bound: Figure, entropy: float) -> MIEstimate:
    """It learns from more rows and scores more, so it is the default, and not merely taken when it is the larger."""
    read = _read(searched, bound, entropy)
    if searched.mi_bits * _LN2 < bound.nats + bound.error / 2:
        saturated, details = read.saturated or searched.saturated, searched.details | bound.details
        return replace(read, kind="lower_bound", saturated=saturated, details=details)
    if searched.lower_bound_bits is not None and searched.lower_bound_bits < read.mi_bits:
        return replace(searched, lower_bound_bits=read.mi_bits)
    return searched


def _read(estimate: MIEstimate, figure: Figure, entropy: float) -> MIEstimate:
    ceiling, reach = min(figure.ceiling, entropy), t_reach(figure.error, figure.rows)
    nats = min(figure.nats, ceiling)
    within, share = (0.07, 0.05) if ceiling == entropy else (0.5, None)
    return replace(
        estimate,
        mi_bits=nats / _LN2,
        low_bits=min(figure.nats - reach, nats) / _LN2,
        high_bits=(figure.nats + reach + figure.doubt) / _LN2,
        ceiling_bits=ceiling / _LN2 if math.isfinite(ceiling) else None,
        saturated=is_saturated(nats, ceiling, within, share),
    )
