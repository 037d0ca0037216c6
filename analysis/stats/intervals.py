"""95% intervals for correlations, and for the gap between two. benchmarks/interval_coverage.py checks them.

Each is built on Fisher's z with the larger of two standard errors: the textbook one, which holds for
a few normal points, and the jackknife's, which holds for ties, outliers and uneven noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

from mi_ray.analysis.stats.coefficients import Coefficient, jackknife_error, kendall
from mi_ray.intervals import t_interval, t_reach

MIN_POINTS_TO_COMPARE = 6


class CoefficientInterval(NamedTuple):
    value: float
    low: float
    high: float


def pearson_interval(r: Coefficient) -> CoefficientInterval:
    n = len(r.left_out)
    return _fisher(r, 1 / (n - 3) if n > 3 else np.inf, step=0.0)


def kendall_interval(tau: Coefficient) -> CoefficientInterval:
    n = len(tau.left_out)
    pairs = n * (n - 1) / 2
    value, low, high = _fisher(tau, 0.437 / (n - 4) if n > 4 else np.inf, step=1 / pairs)  # Fieller's
    # Near ±1 it rests on a handful of contrary pairs, so it is no narrower than a binomial's interval.
    agreeing = pairs * (1 + abs(value)) / 2
    inner = float(2 * betaincinv(agreeing, pairs - agreeing + 1, 0.025) - 1)
    return (
        CoefficientInterval(value, min(low, inner), high)
        if value >= 0
        else CoefficientInterval(value, low, max(high, -inner))
    )


def spearman_interval(rho: Coefficient) -> CoefficientInterval:
    n = len(rho.left_out)
    variance = (1 + rho.value**2 / 2) / (n - 3) if n > 3 else np.inf  # Bonett and Wright's
    step = 6 / (n**3 - n)
    # A sample's ρ leans toward τ (Hoeffding), which matters near ±1, so the unbiased value is covered too.
    tau = 2 / np.pi * np.arcsin(np.clip(2 * np.sin(np.pi * rho.value / 6), -1, 1))  # as for normal data
    unbiased = float(np.clip(((n + 1) * rho.value - 3 * tau) / (n - 2), -1, 1))
    plain, shifted = _fisher(rho, variance, step), _fisher(rho._replace(value=unbiased), variance, step)
    return CoefficientInterval(rho.value, min(plain.low, shifted.low), max(plain.high, shifted.high))


def _fisher(coefficient: Coefficient, variance: float, step: float) -> CoefficientInterval:
    """A rank correlation moves in jumps. Widening by `step`, half a jump, keeps 1.0 from looking certain."""
    value, left_out = coefficient
    if np.isinf(variance) or np.isnan(left_out).any():  # too few points, or all rests on one of them
        return CoefficientInterval(value, -1.0, 1.0)
    edge = 1 - max(step, 1e-15)
    jackknife = jackknife_error(np.arctanh(np.clip(left_out, -edge, edge)))
    reach = ndtri(0.975) * max(np.sqrt(variance), jackknife)
    with np.errstate(divide="ignore"):
        low, high = np.tanh(
            np.arctanh(np.clip([value - step, value + step], -1, 1)) + np.array([-reach, reach])
        )
    return CoefficientInterval(value, min(float(low), value), max(float(high), value))


def kendall_gap(first: np.ndarray, second: np.ndarray, target: np.ndarray) -> CoefficientInterval:
    """τ(first, target) − τ(second, target). The jackknife is paired, since both share their points."""
    n = len(target)
    one, other = kendall(first, target), kendall(second, target)
    gap, left_out = one.value - other.value, one.left_out - other.left_out
    if n < MIN_POINTS_TO_COMPARE or np.isnan(left_out).any():
        return CoefficientInterval(gap, -2.0, 2.0)
    reach = t_reach(jackknife_error(left_out), n) + 4 / (n * (n - 1))
    return CoefficientInterval(gap, max(gap - reach, -2.0), min(gap + reach, 2.0))


def mean_interval(values: np.ndarray, limit: float) -> CoefficientInterval:
    """The t interval for the mean of values that lie within ±limit."""
    mean, low, high = t_interval(values)
    return CoefficientInterval(mean, float(np.fmax(low, -limit)), float(np.fmin(high, limit)))
