"""The claims on metrics for published encoders. No seed changes those: they and the test images are the samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.findings import Finding, Interval
from mi_ray.analysis.metric_claim import (
    KENDALL,
    NETWORK,
    NO_RANKING,
    PEARSON,
    SIGNS,
    Agreement,
    all_saturated,
    best_rival,
)
from mi_ray.analysis.metric_sections import FEWEST_SETTINGS
from mi_ray.analysis.stats.coefficients import kendall, pearson
from mi_ray.analysis.stats.columns import flagged
from mi_ray.analysis.stats.intervals import (
    MIN_POINTS_TO_COMPARE,
    CoefficientInterval,
    kendall_gap,
    kendall_interval,
    pearson_interval,
)

DRAWS = 400
OVER = "over encoders and test images"


def pearson_gap(first: np.ndarray, second: np.ndarray, target: np.ndarray) -> CoefficientInterval:
    """r(first, target) − r(second, target), from the interval of each and how the two err together (Zou 2007)."""
    (a, a_low, a_high), (b, b_low, b_high) = (pearson_interval(pearson(x, target)) for x in (first, second))
    between, scale = pearson(first, second).value, (1 - a**2) * (1 - b**2)
    covariance = (between - a * b / 2) * (1 - a**2 - b**2 - between**2) + between**3
    together = float(np.clip(covariance / scale, -1, 1)) if scale > 1e-12 else 0.0

    def reach(one: float, other: float) -> float:
        return max(one**2 + other**2 - 2 * together * one * other, 0) ** 0.5

    return CoefficientInterval(
        a - b, a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)
    )


def _over_encoders(agreement: Agreement, *columns: np.ndarray) -> CoefficientInterval:
    """One metric's coefficient with the last column, or the gap between those of two."""
    if len(columns) == 3:
        return (kendall_gap if agreement is KENDALL else pearson_gap)(*columns)
    return (
        kendall_interval(kendall(*columns)) if agreement is KENDALL else pearson_interval(pearson(*columns))
    )


def _on_other_images(points: pd.DataFrame, name: str, rng: np.random.Generator) -> np.ndarray:
    """[draws, encoders]: a measure as other test images might give it, by its own interval, if it has one."""
    stem, unit = (name.removesuffix("_bits"), "_bits") if name.endswith("_bits") else (name, "")
    low, high = points.reindex(columns=[f"{stem}_low{unit}", f"{stem}_high{unit}"]).to_numpy(float).T
    error = np.nan_to_num(high - low) / (2 * ndtri(0.975))
    return SIGNS.get(name, 1) * (
        points[name].to_numpy(float) + error * rng.standard_normal((DRAWS, len(points)))
    )


def _of_draws(agreement: Agreement, metric: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    """The coefficient of each row, all at once: the cosine of the pairs' differences, or for τ-b of their signs."""
    one, other = np.triu_indices(metric.shape[1], 1)
    x, y = (values[:, one] - values[:, other] for values in (metric, accuracy))  # [draws, pairs]
    x, y = (np.sign(x), np.sign(y)) if agreement is KENDALL else (x, y)
    return (x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1))


def _over_both(points: pd.DataFrame, names: list[str], agreement: Agreement) -> Interval:
    """The coefficient of `names[0]`, minus that of `names[1]` if given. The two samples' errors add as variances."""
    names = [*names, "accuracy"]
    points = points.reindex(columns=list(dict.fromkeys([*points, *names]))).dropna(subset=names)
    if len(points) < FEWEST_SETTINGS or points[names].nunique().min() < 2:
        return Interval.of([])
    columns = [SIGNS.get(name, 1) * points[name].to_numpy(float) for name in names]
    value, low, high = _over_encoders(agreement, *columns)
    rng = np.random.default_rng(0)
    *metrics, accuracy = (_on_other_images(points, name, rng) for name in names)
    drawn = np.array([_of_draws(agreement, metric, accuracy) for metric in metrics])  # [metrics, draws]
    least, most = np.quantile(drawn[0] - drawn[1:].sum(0), [0.025, 0.975])
    low, high = (
        value - np.hypot(value - low, max(value - least, 0)),
        value + np.hypot(high - value, max(most - value, 0)),
    )
    return Interval(
        value, max(float(low), -len(metrics)), min(float(high), len(metrics)), len(points), units="encoders"
    )


def encoder_points(rows: pd.DataFrame) -> pd.DataFrame:
    """One line for each encoder: its means over seeds."""
    return rows.select_dtypes("number").groupby(rows["setting"]).mean()


def _qualified(finding: Finding, rows: pd.DataFrame, *notes: str) -> Finding:
    few = f"It takes at least {MIN_POINTS_TO_COMPARE} encoders. Add some: --grid encoder.name=A,B,C."
    count = rows["setting"].nunique()
    if "encoder.name" in rows:
        networks = len(rows.reindex(columns=["encoder.name", "encoder.weights"]).drop_duplicates())
        related = (
            f"The {count} encoders come from {networks} networks; the interval treats them as unrelated."
        )
        notes += (related,) * (networks < count)
    return replace(
        finding,
        doubt=few if count < MIN_POINTS_TO_COMPARE else "",
        untestable=NO_RANKING if all_saturated(rows) else "",
        notes=notes,
    )


def frozen_findings(
    rows: pd.DataFrame, published: tuple[str, str], claims: Claims, agreement: Agreement = KENDALL
) -> list[Finding]:
    points = encoder_points(rows)
    rival = best_rival(pd.Series(agreement.with_accuracy(points), dtype=float))
    intervals = [_over_both(points, names, agreement) for names in ([NETWORK], [NETWORK, rival])]
    alone, lead = agreement.findings(claims, intervals, published, OVER, rival)
    capped = ["SimCLR MI is at its ceiling, which handicaps it: raise measure.view_images."]
    capped *= bool(flagged(rows, "mi_simclr_saturated").any())
    return [_qualified(alone, rows), _qualified(lead, rows, *capped)]


def explained_finding(rows: pd.DataFrame, claims: Claims) -> Finding:
    """Fig. 4.13. R² keeps the sign of r, so a line that falls cannot support the claim."""
    r = _over_both(encoder_points(rows), [NETWORK], PEARSON)
    mean, low, high = (end * abs(end) for end in (r.mean, r.low, r.high))
    finding = claims.finding(
        "mi_explains",
        "The InfoNCE estimate explains most of the differences in accuracy",
        "R² = 0.907 over 30 encoders on ImageNet-100 (Fig. 4.13)",
        f"R² of a line through accuracy and the paper's critic's bits, {OVER}; negative if the line falls",
        replace(r, mean=mean, low=low, high=high),
        "",
    )
    return _qualified(finding, rows)
