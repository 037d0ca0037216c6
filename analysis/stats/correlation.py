"""One metric against one target: three correlations, each with its interval and p-value."""

from typing import Any

import numpy as np

from mi_ray.analysis.stats import coefficients, intervals, p_values

COEFFICIENTS = ("pearson", "kendall", "spearman")
STATISTICS = tuple(name + part for name in COEFFICIENTS for part in ("", "_low", "_high", "_p"))
MIN_POINTS = 3


def independent_points(clusters: np.ndarray | None, *columns: np.ndarray) -> list[np.ndarray]:
    """The rows that every column has. Those of one cluster are averaged into one point."""
    complete = ~np.isnan(columns).any(axis=0)
    if clusters is None:
        return [column[complete] for column in columns]
    _, members = np.unique(clusters[complete], return_inverse=True)
    return [_means(column[complete], members) for column in columns]


def _means(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    means = np.bincount(members, values) / np.bincount(members)
    # Rounding in the sums must not break a tie: rank correlations would count it as an order.
    order = np.argsort(means)
    starts_run = np.diff(means[order], prepend=-np.inf) > 1e-14 * np.abs(means[order])
    means[order] = means[order][starts_run][np.cumsum(starts_run) - 1]
    return means


def why_undefined(x: np.ndarray, y: np.ndarray, unit: str = "rows") -> str | None:
    if len(x) < MIN_POINTS:
        return f"fewer than {MIN_POINTS} {unit} have both values"
    for role, values in (("target", y), ("metric", x)):
        if np.ptp(values) <= 4 * np.finfo(float).eps * np.abs(values).max():
            return f"the {role} is constant"
    return None


def correlate(x: np.ndarray, y: np.ndarray, clusters: np.ndarray | None = None) -> dict[str, Any]:
    """`n` independent points from `n_rows` rows, the STATISTICS, and the `reason` if they are NaN."""
    n_rows = int((~np.isnan(x) & ~np.isnan(y)).sum())
    x, y = independent_points(clusters, x, y)
    reason = why_undefined(x, y, "rows" if len(x) == n_rows else "clusters")
    values = [np.nan] * len(STATISTICS)
    if reason is None:
        r, tau, rho = coefficients.pearson(x, y), coefficients.kendall(x, y), coefficients.spearman(x, y)
        values = [
            *(*intervals.pearson_interval(r), p_values.pearson_p(r.value, len(x))),
            *(*intervals.kendall_interval(tau), p_values.kendall_p(tau.value, x, y)),
            *(*intervals.spearman_interval(rho), p_values.spearman_p(rho.value, x, y)),
        ]
    return {"n": len(x), "n_rows": n_rows, **dict(zip(STATISTICS, values, strict=True)), "reason": reason}


def selection_regret(score: np.ndarray, target: np.ndarray) -> float:
    """The best target, less that of the row with the top score. Ties are broken by a fair draw."""
    score, target = independent_points(None, score, target)
    return float(np.mean(target.max() - target[score == score.max()]))
