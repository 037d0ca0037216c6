"""Bias, variance and error of a run of estimates, against the truth."""

import math
from typing import Any

import numpy as np

from mi_ray.config.estimator_names import RUNAWAY_BITS
from mi_ray.intervals import t_reach

SETTLED_SHARE = 0.25  # the authors' last 1,000 of 4,000 steps
SPANS = 10
CURVE_POINTS = 20


def level_accuracy(estimates: np.ndarray, true_bits: float, learning: bool) -> dict[str, Any]:
    """`mi_bits` and `rmse_bits` leave out the steps in which a critic is `learning` the level.

    The mean, bias, variance and MSE take every step, as the authors' logs do. One estimate that is not
    finite leaves all of these undefined: dropping it would flatter the estimator.
    """
    settled = estimates[-max(2, round(len(estimates) * SETTLED_SHARE)) :] if learning else estimates
    non_finite = int((~np.isfinite(estimates)).sum())
    if non_finite:
        estimates = settled = np.full(2, math.nan)
    # Successive steps share a critic, so the interval treats only the means of long spans as independent.
    spans = np.array([span.mean() for span in np.array_split(settled, min(SPANS, len(settled)))])
    half = t_reach(spans.std(ddof=1) / math.sqrt(len(spans)), len(spans))
    measures = {
        "mi_bits": settled.mean(),
        "low_bits": settled.mean() - half,
        "high_bits": settled.mean() + half,
        "rmse_bits": np.sqrt(np.mean((settled - true_bits) ** 2)),
        "mean_bits": estimates.mean(),
        "bias_bits": estimates.mean() - true_bits,
        "variance_square_bits": estimates.var(),
        "mse_square_bits": np.mean((estimates - true_bits) ** 2),
    }
    diverged = not -RUNAWAY_BITS <= np.median(settled) <= true_bits + RUNAWAY_BITS
    defined = {name: float(value) if np.isfinite(value) else None for name, value in measures.items()}
    return {**defined, "diverged": diverged, "non_finite_steps": non_finite}


def staircase_curve(estimates: np.ndarray, levels: tuple[float, ...]) -> dict[str, list[Any]]:
    """Windows of each level's estimates: their mean, and the range that holds 90% of them."""
    points: list[list[Any]] = []
    for level, (true_bits, run) in enumerate(zip(levels, estimates, strict=True)):
        for steps in np.array_split(np.arange(len(run)), min(CURVE_POINTS, len(run))):
            window = run[steps]
            values = [None] * 3
            if np.isfinite(window).all():
                values = np.array([window.mean(), *np.percentile(window, [5, 95])]).tolist()
            place = level + (steps.mean() + 0.5) / len(run)
            points.append([float(place), true_bits, *values])
    names = ("level", "true_bits", "mean_bits", "p05_bits", "p95_bits")
    return {name: list(column) for name, column in zip(names, zip(*points, strict=True), strict=True)}
