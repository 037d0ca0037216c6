"""Few rows and ties leave the searched bound loose. There, other readings compete with it.

A repeatedly cross-fitted bound takes its place on few rows. A plug-in takes over only if it has found dependence
beyond chance and reads clearly more than the best bound, which then stands beside it.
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
_FEWEST_ROWS = 40
_LN2 = math.log(2)


def refined(
    searched: MIEstimate, x: Variable, y: Variable, seed: int, dependence: RowDependence = INDEPENDENT
) -> MIEstimate:
    n, sides = len(x.symbols), (x, y)
    entropy = min((side.entropy for side in sides if side.n_symbols * 10 <= n), default=math.inf)
    if (
        dependence.units is not None
        or n < _FEWEST_ROWS
        or sum(len(side.columns) for side in sides) > neighbours.MAX_FEATURES
    ):
        return searched
    estimate, plug_ins = searched, []
    if kernel.suits(x, y):
        estimate, smooth = _with_kernels(searched, x, y, entropy, seed)
        plug_ins.append(smooth)
    is_narrow = sum(side.features("ranks").shape[1] for side in sides) <= neighbours.MAX_FEATURES
    if is_narrow and (n < kernel.FEW_ROWS or x.has_ties.any() or y.has_ties.any()):
        plug_ins.append(neighbours.neighbour_figure(x, y, seed))
    best = leading(plug_ins)
    if best is None or min(best.nats, entropy) < estimate.mi_bits * _LN2 + _PLUG_IN_GAIN:
        return estimate
    bound = estimate.mi_bits if estimate.kind == "lower_bound" else estimate.lower_bound_bits
    details = estimate.details | {"plug_in": best.name}
    return replace(_read(estimate, best, entropy, n), kind="plug_in", lower_bound_bits=bound, details=details)


def _with_kernels(
    searched: MIEstimate, x: Variable, y: Variable, entropy: float, seed: int
) -> tuple[MIEstimate, Figure | None]:
    """The better bound, and the regression's plug-in if a bound has established any dependence."""
    rows, regressions = np.random.default_rng(seed).permutation(len(x.symbols)), kernel.Regressions(x, y)
    if kernel.best_fit(regressions, Fold(x, y, rows, rows[:0], rows[:0], seed)).name == "constant":
        return searched, None  # what all the rows do not show, folds of them will not
    bound, estimate = repeated_bound(x, y, regressions, seed), searched
    # It learns from more rows and scores more, so it is the default, and not merely taken when it is the larger.
    if searched.kind == "lower_bound" and searched.mi_bits * _LN2 < bound.nats + bound.error / 2:
        details = searched.details | bound.details
        estimate = replace(_read(searched, bound, entropy, len(rows)), details=details)
        estimate = replace(estimate, saturated=estimate.saturated or searched.saturated)
    if bound.nats <= t_reach(bound.error, len(rows)):
        return estimate, None
    terms = regressions.plug_in(rows)
    return estimate, Figure("kernel regression", float(terms.mean()), bound.error, math.log(len(rows)))


def _read(estimate: MIEstimate, figure: Figure, entropy: float, rows: int) -> MIEstimate:
    ceiling, reach = min(figure.ceiling, entropy), t_reach(figure.error, rows)
    nats = min(figure.nats, ceiling)
    within, share = (0.07, 0.05) if ceiling == entropy else (0.5, None)
    return replace(
        estimate,
        mi_bits=nats / _LN2,
        low_bits=min(figure.nats - reach, nats) / _LN2,
        high_bits=(figure.nats + reach) / _LN2,
        ceiling_bits=ceiling / _LN2 if math.isfinite(ceiling) else None,
        saturated=is_saturated(nats, ceiling, within, share),
    )
