"""Whether the best metric can be told from the next."""

from dataclasses import dataclass

import pandas as pd

from mi_ray.analysis.stats.intervals import CoefficientInterval


@dataclass(frozen=True)
class RankingVerdict:
    """`gap` is the lead of `best` in Kendall's τ, each metric taken in its own direction."""

    text: str
    best: str | None = None
    runner_up: str | None = None
    gap: CoefficientInterval | None = None

    @property
    def distinguishable(self) -> bool:
        return self.gap is not None and self.gap.low > 0

    def __str__(self) -> str:
        return self.text


def contenders(table: pd.DataFrame) -> list[str]:
    """The two leading metrics. Accuracies stand aside: that one predicts another is no finding."""
    return list(table.loc[table["rank"].notna() & ~table["is_accuracy"].astype(bool), "metric"][:2])


def judge(table: pd.DataFrame, target: str, gap: CoefficientInterval | None, evidence: str) -> RankingVerdict:
    """Words for a ranked table, given the gap between its contenders and what that was measured on."""
    names = contenders(table)
    if not names:
        return RankingVerdict(f"No metric, other accuracies aside, has a defined correlation with {target}.")
    best = table.set_index("metric").loc[names[0]]
    aside = ", other accuracies aside," if table["is_accuracy"].any() else ""
    measured = (
        f"τ = {best['kendall']:.2f}, 95% interval {best['kendall_low']:.2f} to {best['kendall_high']:.2f}"
    )
    text = f"The metric that ranks first for {target}{aside} is {names[0]} ({measured})."
    if best["kendall_low"] <= 0 <= best["kendall_high"]:
        text += " That interval includes 0, so even this metric may not predict it."
    if len(names) == 1:
        return RankingVerdict(f"{text} There is no other to compare it with.", names[0])
    if gap is None:
        return RankingVerdict(
            f"{text} {evidence} cannot tell it from {names[1]}, the next.", names[0], names[1]
        )
    outcome = "is distinguishable" if gap.low > 0 else "cannot be told"
    text += (
        f" It {outcome} from {names[1]}, the next: on {evidence} its lead in τ is "
        f"{gap.value:.2f} ({gap.low:.2f} to {gap.high:.2f})."
    )
    return RankingVerdict(text, names[0], names[1], gap)
