"""I(x; y | z) from x and y that are freed of z.

A critic of ((x, z); y) holds the conditional ratio, times a factor in y and z alone. Negatives from the same
stratum cancel that factor, which gives a true bound for a discrete z. Otherwise I(z; y) is estimated on the
same rows and taken away, and a difference of two bounds is no bound.
"""

import math
from dataclasses import replace

import numpy as np

from mi_ray.mi.auto.crossfit import HeldOut, held_out_bound
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.ceilings import entropy_bits, is_saturated
from mi_ray.mi.dependence import RowDependence, nearby_cells, stratum_means
from mi_ray.mi.given.residuals import movable, units_around, with_values
from mi_ray.mi.given.strata import are_small, contrasts
from mi_ray.mi.permutation import critic_p_value
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.result import MIEstimate

NEIGHBOURS = 5  # rows of nearly one z that trade their y; up to twice as many
_ROWS_PER_CLASS = 10
_LN2 = math.log(2)


def estimate_given(pairs: PreparedPairs, seed: int) -> MIEstimate:
    assert pairs.z is not None
    # The side with fewer values, or fewer columns, is the easier to predict.
    y, x = sorted([pairs.y, pairs.x], key=lambda side: (side.n_symbols, len(side.columns)))
    if pairs.dependence.strata is None:
        return _difference(x, y, pairs.z, pairs.dependence, seed)
    return _within_strata(x, y, pairs.z, pairs.dependence, seed)


def joined(z: Variable, x: Variable) -> Variable:
    return Variable(
        np.vstack([z.columns, x.columns]).T, np.flatnonzero(np.r_[z.unordered, x.unordered]).tolist()
    )


def held_out_whole(dependence: RowDependence) -> RowDependence:
    """Small strata are held out whole where they can be, so that their rows meet as negatives."""
    assert dependence.strata is not None
    units = units_around(dependence.strata, dependence) if are_small(dependence.strata) else None
    return dependence if units is None else replace(dependence, units=units)


def is_centred(variable: Variable, strata: np.ndarray) -> np.ndarray:
    """(D,): the columns whose small strata have each lost their mean."""
    means = np.abs(stratum_means(variable.columns.T, strata)).max(axis=0)
    return (means < 1e-9 * variable.columns.std(axis=1)) & ~variable.unordered & are_small(strata)


def small_strata_warnings(strata: np.ndarray) -> list[str]:
    sizes = np.bincount(strata)[strata]
    message = (
        f"z has {len(np.unique(strata)):,} values, with about {np.median(sizes):.0f} rows each. That is too few "
        "to learn each one, so only dependence that they share is found, and the estimate may read low."
    )
    return [message] if are_small(strata) else []


def entropy_left_bits(symbols: np.ndarray, strata: np.ndarray) -> float:
    """H(symbol | stratum)"""
    cells = np.unique(strata * len(strata) + symbols, return_counts=True)[1]
    return entropy_bits(cells) - entropy_bits(np.bincount(strata))


def _within_strata(x: Variable, y: Variable, z: Variable, dependence: RowDependence, seed: int) -> MIEstimate:
    strata = dependence.strata
    assert strata is not None
    warnings, is_small, design = small_strata_warnings(strata), are_small(strata), held_out_whole(dependence)
    uses_z = not (is_small and z.unordered.all())
    if is_contrasted := any(is_centred(side, strata).any() for side in (x, y)):
        x, y, z, design = _contrasted(x, y, z, design, seed)
        dependence = design if dependence.units is not None else RowDependence(strata=design.strata)
    source, given = (joined(z, x), len(z.columns)) if uses_z else (x, 0)
    held_out = held_out_bound(source, y, stratified=False, seed=seed, dependence=design, given_columns=given)

    bits, low, high = design.interval(held_out.nats / _LN2, held_out.rows)
    ceiling, saturated = held_out.ceiling / _LN2, held_out.crowded > 1 / 3
    if not is_small and y.n_symbols * _ROWS_PER_CLASS <= dependence.cases(y.symbols):
        ceiling = min(ceiling, entropy_left_bits(y.symbols, strata))
        bits, low = min(bits, ceiling), min(low, ceiling)
        saturated |= is_saturated(bits, ceiling, within=0.1, share=0.05)
    details = held_out.details | {"test_rows": len(held_out.rows), "strata": len(np.unique(strata))}
    result = MIEstimate(
        bits,
        low,
        high,
        "plug_in" if is_contrasted else "lower_bound",
        ceiling,
        saturated,
        "auto",
        warnings,
        details,
    )
    assert design.strata is not None
    if dependence.units is not None or design.strata.max() > strata.max():  # pooled pairs may not trade
        return result
    return replace(result, p_value=critic_p_value(held_out.ratios, held_out.untouched, dependence, seed))


def _contrasted(
    x: Variable, y: Variable, z: Variable, design: RowDependence, seed: int
) -> tuple[Variable, Variable, Variable, RowDependence]:
    """Contrasts in place of centred columns. A stratum's first row has none, and goes."""
    assert design.strata is not None and design.units is not None
    order = np.lexsort((np.random.default_rng(seed).random(len(design.strata)), design.strata))
    strata, sides = design.strata[order], []
    is_kept = np.r_[False, np.diff(strata) == 0]
    for side in (x, y):
        values, centred = side.columns.T[order], is_centred(side, design.strata)
        values[:, centred] = contrasts(values[:, centred], strata)
        sides.append(with_values(side, values[is_kept]))
    rows, strata = order[is_kept], strata[is_kept]
    units = strata if design.units is design.strata else design.units[rows]
    # A pair of rows leaves one contrast. It is free of the shift, so other pairs' serve as its negatives.
    is_alone = np.bincount(strata)[strata] == 1
    if is_alone.any() and any(movable(side).all() for side in sides):
        strata = np.where(is_alone, strata.max() + 1, strata)
    return sides[0], sides[1], with_values(z, z.columns.T[rows]), replace(design, units=units, strata=strata)


def _difference(x: Variable, y: Variable, z: Variable, dependence: RowDependence, seed: int) -> MIEstimate:
    both = held_out_bound(
        joined(z, x), y, stratified=False, seed=seed, dependence=dependence, given_columns=len(z.columns)
    )
    alone = held_out_bound(z, y, stratified=False, seed=seed, dependence=dependence)
    rows, in_both, in_alone = np.intersect1d(both.rows, alone.rows, return_indices=True)
    bits, low, high = dependence.interval((both.nats[in_both] - alone.nats[in_alone]) / _LN2, rows)
    from_z = float(alone.nats.mean()) / _LN2
    ceiling, saturated = both.ceiling / _LN2 - from_z, both.crowded > 1 / 3
    if y.n_symbols * _ROWS_PER_CLASS <= dependence.cases(y.symbols):
        ceiling = max(min(ceiling, y.entropy / _LN2 - from_z), 0)
        bits, low = min(bits, ceiling), min(low, ceiling)
        saturated |= is_saturated(bits, ceiling, within=0.1, share=0.05)
    details = both.details | {
        "test_rows": len(rows),
        "given_bits": from_z,
        "given_critics": alone.details["critics"],
    }
    result = MIEstimate(bits, low, high, "plug_in", ceiling, saturated, "auto", [], details)
    if dependence.units is not None:
        return result
    # A critic that only corrects the one on z also beats permutations; but it gains next to nothing.
    return replace(result, p_value=_p_among_neighbours(both, alone, z, seed) if low > 0 else 1.0)


def neighbour_cells(z: Variable, rows: np.ndarray) -> RowDependence:
    """Strata of `rows` that are near each other in z."""
    cells = np.zeros(len(z.symbols), np.int64)
    cells[rows] = nearby_cells(z.components("ranks", 8)[rows], NEIGHBOURS)
    return RowDependence(strata=cells)


def _p_among_neighbours(both: HeldOut, alone: HeldOut, z: Variable, seed: int) -> float:
    def gain(rows: np.ndarray) -> np.ndarray:
        return both.ratios(rows) / (alone.ratios(rows) + 1e-3)

    return critic_p_value(gain, both.untouched, neighbour_cells(z, both.untouched), seed)
