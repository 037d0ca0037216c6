"""Lee's claims that same-class MI, alone among six metrics, tracks accuracy, and that the loss bounds do not.

The first is judged on the paper's own critic. `mi_class_bits` shares a classifier with accuracy, so it would
agree by construction.
"""

from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.encoder_claims import SATURATED
from mi_ray.analysis.findings import Finding, Interval
from mi_ray.analysis.metric_sections import FEWEST_SETTINGS, PAPER_METRICS

NETWORK = "mi_class_network_bits"
SIGNS = PAPER_METRICS | {NETWORK: 1}
RIVALS = [name for name in SIGNS if name not in ("mi_class_bits", NETWORK)]
BOUND = "bound_bao_nats"  # the one of the four that is always defined. All are straight lines in the loss
NO_RANKING = f"Every accuracy is {SATURATED:.0%} or more, so the task is saturated and ranks nothing."


@dataclass(frozen=True)
class Agreement:
    """One of Table 5.3's two ways to set a metric against accuracy."""

    method: Literal["kendall", "pearson"]
    title: str
    symbol: str
    name: str  # in the sweep's `claims`. The lead over the other metrics is NAME_best
    verb: str

    def with_accuracy(self, rows: pd.DataFrame, signs: dict[str, int] = SIGNS) -> dict[str, float]:
        """Of each metric that was measured and varies, taken in its own direction."""
        pairs = {name: rows.reindex(columns=[name, "accuracy"]).astype(float).dropna() for name in signs}
        return {
            name: signs[name] * pair[name].corr(pair["accuracy"], self.method)
            for name, pair in pairs.items()
            if len(pair) >= FEWEST_SETTINGS and pair.nunique().min() > 1
        }

    def findings(
        self, claims: Claims, intervals: list[Interval], published: tuple[str, str], within: str, rival: str
    ) -> list[Finding]:
        """From the intervals of same-class MI's coefficient, and of its lead over the `rival`."""
        return [
            claims.finding(
                self.name,
                f"Same-class MI {self.verb}",
                published[0],
                f"{self.title} with accuracy {within}, using only the paper's network critic",
                intervals[0],
                "",
            ),
            claims.finding(
                f"{self.name}_best",
                f"By {self.title}, it beats alignment, uniformity, tolerance, CKA and SimCLR MI",
                published[1],
                f"That {self.symbol} minus the {self.symbol} of the best of those, here {rival}",
                intervals[1],
                "",
            ),
        ]


KENDALL = Agreement("kendall", "Kendall's τ", "τ", "mi_ranks", "ranks encoders as accuracy does")
PEARSON = Agreement("pearson", "Pearson's r", "r", "mi_correlates", "correlates highly with accuracy")


def best_rival(coefficients: pd.Series) -> str:
    """It is chosen on the same numbers, which can only favour it."""
    rivals = coefficients.reindex(RIVALS).astype(float).dropna()
    return str(rivals.idxmax()) if len(rivals) else RIVALS[0]


def all_saturated(rows: pd.DataFrame) -> bool:
    return bool(rows.groupby("setting")["accuracy"].mean().min() >= SATURATED)


def _by_seed(groups: list[pd.DataFrame], agreement: Agreement, signs: dict[str, int]) -> pd.DataFrame:
    """[seeds, metrics]: the mean of the coefficients within each group."""
    lines = [
        {"seed": seed} | agreement.with_accuracy(rows, signs)
        for group in groups
        for seed, rows in group.groupby("seed")
    ]
    return pd.DataFrame(lines, columns=["seed", *signs]).astype(float).groupby("seed").mean()


def _unsaturated(groups: list[pd.DataFrame]) -> tuple[list[pd.DataFrame], dict[str, object]]:
    """The groups to judge, and the fields of a finding that tell of the others."""
    kept = [group for group in groups if not all_saturated(group)]
    left_out = f"{len(groups) - len(kept)} saturated group(s) of encoders are left out."
    notes = (left_out,) * (0 < len(kept) < len(groups))
    return kept or groups, {"notes": notes, "untestable": NO_RANKING if groups and not kept else ""}


def metric_findings(
    groups: list[pd.DataFrame],
    published: tuple[str, str],
    within: str,
    claims: Claims | None = None,
    agreement: Agreement = KENDALL,
) -> list[Finding]:
    """Over seeds: each seed's coefficient is the mean of those within each group that is not saturated."""
    groups, saturation = _unsaturated(groups)
    seeds = _by_seed(groups, agreement, SIGNS)
    rival, points = best_rival(seeds.mean()), min((g.groupby("seed").size().min() for g in groups), default=0)
    step = 4 / max(points * (points - 1), 2) if agreement is KENDALL else 0.0  # one pair in the other order
    intervals = [
        replace(Interval.of(values).read_from(*groups), limit=limit, step=step)
        for values, limit in ((seeds[NETWORK], 1), (seeds[NETWORK] - seeds[rival], 2))
    ]
    findings = agreement.findings(claims or Claims(None, "temperature"), intervals, published, within, rival)
    return [replace(each, **saturation) for each in findings]  # type: ignore[arg-type]


def bounds_finding(groups: list[pd.DataFrame], claims: Claims) -> Finding:
    """As in Table 5.4, each group pools the supervised and the unsupervised encoders of one data set."""
    groups, saturation = _unsaturated(groups)
    seeds = _by_seed(groups, PEARSON, {BOUND: 1})
    return claims.finding(
        "bounds_do_not_predict",
        "The four bounds on the supervised loss do not correlate well with accuracy",
        "r = −0.409 and τ = −0.182 for each (Table 5.4)",
        "Pearson's r of a bound with accuracy, over all losses and temperatures; it is the same for all four",
        replace(Interval.of(seeds[BOUND]).read_from(*groups), limit=1),
        "",
        **saturation,
    )


def shared_probe(rows: pd.DataFrame) -> list[str]:
    """The caveat that belongs beside any ranking that same-class MI wins."""
    caveat = (
        "Same-class MI and the bits of the label can rest on the same classifier as accuracy, which favours "
        "them. The verdicts below use only the paper's own critic."
    )
    return [caveat] * ("mi_class_bits" in rows and len(rows) > 0)
