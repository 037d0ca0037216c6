"""Lee's claim that same-class MI, alone among six metrics, tracks accuracy.

It is judged on the paper's own critic. `mi_class_bits` shares a classifier with accuracy, so it would agree
by construction.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import kendalltau

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.encoder_claims import SATURATED
from mi_ray.analysis.findings import Finding, Interval
from mi_ray.analysis.metric_sections import FEWEST_SETTINGS, PAPER_METRICS
from mi_ray.analysis.stats.coefficients import kendall
from mi_ray.analysis.stats.columns import flagged
from mi_ray.analysis.stats.intervals import (
    MIN_POINTS_TO_COMPARE,
    CoefficientInterval,
    kendall_gap,
    kendall_interval,
)

NETWORK = "mi_class_network_bits"
SIGNS = PAPER_METRICS | {NETWORK: 1}
RIVALS = [name for name in SIGNS if name not in ("mi_class_bits", NETWORK)]
DRAWS = 400
NO_RANKING = f"Every accuracy is {SATURATED:.0%} or more, so the task is saturated and ranks nothing."


def _taus(rows: pd.DataFrame) -> dict[str, float]:
    measured = [name for name in SIGNS if name in rows and rows[name].notna().sum() >= FEWEST_SETTINGS]
    return {
        name: SIGNS[name] * kendalltau(rows[name], rows["accuracy"], nan_policy="omit").statistic
        for name in measured
    }


def _best_rival(taus: pd.Series) -> str:
    """It is chosen on the same numbers, which can only favour it."""
    rivals = taus.reindex(RIVALS).astype(float).dropna()
    return str(rivals.idxmax()) if len(rivals) else RIVALS[0]


def _is_saturated(rows: pd.DataFrame) -> bool:
    return bool(rows.groupby("setting")["accuracy"].mean().min() >= SATURATED)


def _findings(
    claims: Claims, intervals: list[Interval], published: tuple[str, str], within: str, rival: str
) -> list[Finding]:
    return [
        claims.finding(
            "mi_ranks",
            "Same-class MI ranks encoders as accuracy does",
            published[0],
            f"Kendall's τ with accuracy {within}, using only the paper's network critic",
            intervals[0],
            "",
        ),
        claims.finding(
            "mi_ranks_best",
            "It does so better than alignment, uniformity, tolerance, CKA and SimCLR MI",
            published[1],
            f"That τ minus the τ of the best of those, here {rival}",
            intervals[1],
            "",
        ),
    ]


def metric_findings(
    groups: list[pd.DataFrame], published: tuple[str, str], within: str, claims: Claims | None = None
) -> list[Finding]:
    """Over seeds: each seed's τ is the mean of those within each group that is not saturated."""
    kept = [group for group in groups if not _is_saturated(group)]
    cells = [(seed, rows) for group in kept or groups for seed, rows in group.groupby("seed")]
    lines = pd.DataFrame([{"seed": seed} | _taus(rows) for seed, rows in cells], columns=["seed", *SIGNS])
    taus = lines.astype(float).groupby("seed").mean()
    rival, points = _best_rival(taus.mean()), min((len(rows) for _, rows in cells), default=0)
    step = 4 / max(points * (points - 1), 2)  # one pair in the other order
    intervals = [
        replace(Interval.of(values).read_from(*kept), limit=limit, step=step)
        for values, limit in ((taus[NETWORK], 1), (taus[NETWORK] - taus[rival], 2))
    ]
    findings = _findings(claims or Claims(None, "temperature"), intervals, published, within, rival)
    notes = (f"{len(groups) - len(kept)} saturated group(s) of encoders are left out.",) * (
        0 < len(kept) < len(groups)
    )
    return [
        replace(each, notes=notes, untestable=NO_RANKING if groups and not kept else "") for each in findings
    ]


def _on_other_images(points: pd.DataFrame, name: str, rng: np.random.Generator) -> np.ndarray:
    """[draws, encoders]: a measure as other test images might give it, by its own interval, if it has one."""
    stem, unit = (name.removesuffix("_bits"), "_bits") if name.endswith("_bits") else (name, "")
    low, high = points.reindex(columns=[f"{stem}_low{unit}", f"{stem}_high{unit}"]).to_numpy(float).T
    error = np.nan_to_num(high - low) / (2 * ndtri(0.975))
    return SIGNS.get(name, 1) * (
        points[name].to_numpy(float) + error * rng.standard_normal((DRAWS, len(points)))
    )


def _tau_of_draws(metric: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    """τ-b of each row, all at once."""
    one, other = np.triu_indices(metric.shape[1], 1)
    x, y = (np.sign(values[:, one] - values[:, other]) for values in (metric, accuracy))  # [draws, pairs]
    return (x * y).sum(1) / np.sqrt(np.abs(x).sum(1) * np.abs(y).sum(1))


def _over_both(
    points: pd.DataFrame, names: list[str], over_encoders: Callable[..., CoefficientInterval]
) -> Interval:
    """The τ of `names[0]`, minus that of `names[1]` if given. The errors from the two samples add as variances."""
    names = [*names, "accuracy"]
    points = points.reindex(columns=list(dict.fromkeys([*points, *names]))).dropna(subset=names)
    if len(points) < FEWEST_SETTINGS or points[names].nunique().min() < 2:
        return Interval.of([])
    value, low, high = over_encoders(*(SIGNS.get(name, 1) * points[name].to_numpy(float) for name in names))
    rng = np.random.default_rng(0)
    *metrics, accuracy = (_on_other_images(points, name, rng) for name in names)
    taus = np.array([_tau_of_draws(metric, accuracy) for metric in metrics])  # [metrics, draws]
    least, most = np.quantile(taus[0] - taus[1:].sum(0), [0.025, 0.975])
    low, high = (
        value - np.hypot(value - low, max(value - least, 0)),
        value + np.hypot(high - value, max(most - value, 0)),
    )
    return Interval(
        value, max(float(low), -len(metrics)), min(float(high), len(metrics)), len(points), units="encoders"
    )


def frozen_findings(rows: pd.DataFrame, published: tuple[str, str], claims: Claims) -> list[Finding]:
    """For published encoders, which no seed changes: the encoders and the test images are the samples."""
    points = rows.select_dtypes("number").groupby(rows["setting"]).mean()
    rival = _best_rival(pd.Series(_taus(points), dtype=float))
    intervals = [
        _over_both(points, [NETWORK], lambda *columns: kendall_interval(kendall(*columns))),
        _over_both(points, [NETWORK, rival], kendall_gap),
    ]
    few = f"It takes at least {MIN_POINTS_TO_COMPARE} encoders. Add some: --grid encoder.name=A,B,C."
    capped = flagged(rows, "mi_simclr_saturated").any()
    notes = ("SimCLR MI is at its ceiling, which handicaps it: raise measure.view_images.",) * bool(capped)
    findings = _findings(claims, intervals, published, "over encoders and test images", rival)
    return [
        replace(
            each,
            doubt=few if len(points) < MIN_POINTS_TO_COMPARE else "",
            untestable=NO_RANKING if _is_saturated(rows) else "",
            notes=notes if each is findings[1] else (),
        )
        for each in findings
    ]


def shared_probe(rows: pd.DataFrame) -> list[str]:
    """The caveat that belongs beside any ranking that same-class MI wins."""
    caveat = (
        "Same-class MI and the bits of the label can rest on the same classifier as accuracy, which favours "
        "them. The verdicts below use only the paper's own critic."
    )
    return [caveat] * ("mi_class_bits" in rows and len(rows) > 0)
