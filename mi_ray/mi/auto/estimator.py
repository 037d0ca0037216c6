"""Turns the held-out bound into an estimate with its interval, ceiling and warnings."""

import math

import numpy as np

from mi_ray.mi.auto.crossfit import held_out_bound
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.ceilings import is_saturated
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.labels.accuracy import accuracies
from mi_ray.mi.permutation import critic_p_value
from mi_ray.mi.result import MIEstimate

_ROWS_PER_CLASS = 10  # with so many on average, distinct rows count as classes
_LN2 = math.log(2)


def estimate_auto(
    x: Variable, y: Variable, *, y_is_labels: bool, seed: int, dependence: RowDependence = INDEPENDENT
) -> MIEstimate:
    if not y_is_labels and x.n_symbols < y.n_symbols:
        x, y = y, x  # MI is symmetric, and only y is ever stratified
    is_discrete = y_is_labels or y.n_symbols * _ROWS_PER_CLASS <= dependence.cases(y.symbols)
    # Rare values make the classes' shares in a split unreliable, which costs more than stratifying gains.
    stratified = y_is_labels or (is_discrete and np.bincount(y.symbols).min() >= _ROWS_PER_CLASS)
    stratified = stratified and dependence.units is None  # whole units cannot keep the shares exactly
    held_out = held_out_bound(x, y, stratified=stratified, seed=seed, dependence=dependence)

    (nats, low, high), ceiling = dependence.interval(held_out.nats, held_out.rows), held_out.ceiling
    saturated = held_out.crowded > 1 / 3
    if is_discrete:
        ceiling = min(ceiling, y.entropy)
        nats, low = min(nats, ceiling), min(low, ceiling)
        saturated |= is_saturated(nats, ceiling, within=0.07, share=0.05)
    details = {**held_out.details, "test_rows": len(held_out.rows)}
    if y_is_labels:
        truth = y.symbols[held_out.rows]
        details |= accuracies(held_out.predicted == truth, truth)
    return MIEstimate(
        nats / _LN2,
        low / _LN2,
        high / _LN2,
        "lower_bound",
        ceiling / _LN2,
        saturated,
        "auto",
        [],
        details,
        p_value=critic_p_value(held_out.ratios, held_out.untouched, dependence, seed),
    )
