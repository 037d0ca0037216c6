"""Lee's claim that same-class MI, alone among six metrics, tracks accuracy."""

import pandas as pd
from scipy.stats import kendalltau

from mi_ray.analysis.findings import Finding, Interval
from mi_ray.analysis.metric_sections import FEWEST_SETTINGS, PAPER_METRICS

TAU_MARGIN = 0.1
NETWORK = "mi_class_network_bits"
SIGNS = PAPER_METRICS | {NETWORK: 1}


def _taus_by_seed(groups: list[pd.DataFrame]) -> pd.DataFrame:
    """Seeds × metrics: Kendall's τ with accuracy within each group and seed, averaged over the groups."""
    lines = [
        {"seed": seed}
        | {
            name: sign * kendalltau(rows[name], rows["accuracy"], nan_policy="omit").statistic
            for name, sign in SIGNS.items()
            if name in rows and rows[name].notna().sum() >= FEWEST_SETTINGS
        }
        for group in groups
        for seed, rows in group.groupby("seed")
    ]
    return pd.DataFrame(lines, columns=["seed", *SIGNS]).astype(float).groupby("seed").mean()


def metric_findings(groups: list[pd.DataFrame], published: tuple[str, str], within: str) -> list[Finding]:
    """Judged on the paper's own critic: the probe's critic would agree with accuracy by construction."""
    taus = _taus_by_seed(groups)
    # The rival is the other metric that does best over all seeds; that choice can only favour it.
    rivals = taus.drop(columns=["mi_class_bits", NETWORK]).mean().dropna()
    rival = rivals.idxmax() if len(rivals) else "mi_simclr_bits"
    return [
        Finding(
            "Same-class MI ranks encoders as accuracy does",
            published[0],
            f"Kendall's τ with accuracy {within}, using only the paper's network critic",
            Interval.of(taus[NETWORK]),
            "above",
            TAU_MARGIN,
            "",
        ),
        Finding(
            "It does so better than alignment, uniformity, tolerance, CKA and SimCLR MI",
            published[1],
            f"That τ minus the τ of the best of those, here {rival}",
            Interval.of(taus[NETWORK] - taus[rival]),
            "above",
            TAU_MARGIN,
            "",
        ),
    ]


def shared_probe(rows: pd.DataFrame) -> list[str]:
    """The caveat that belongs beside any ranking that same-class MI wins."""
    if "mi_class_critic" not in rows or not (share := (rows["mi_class_critic"] == "probe").mean()) > 0:
        return []
    return [
        f"In {share:.0%} of the trials the tightest estimate of same-class MI comes from the same classifier as "
        "accuracy, which favours it. The verdicts below use only the paper's own critic."
    ]
