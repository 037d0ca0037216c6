"""The tables of the bit channel's report. Cells are a mean ± the standard deviation over trials."""

from collections.abc import Callable

import pandas as pd

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.figures import mean_and_spread
from mi_ray.analysis.findings import by_seed, judge
from mi_ray.analysis.reports._bit_figures import MASKS, set_titles
from mi_ray.bits.theory import loss_threshold


def _table(
    rows: pd.DataFrame, keys: list[str], cells: Callable[[pd.DataFrame], dict[str, object]]
) -> pd.DataFrame:
    groups = rows.groupby(keys, dropna=False)
    return pd.DataFrame([dict(zip(keys, values, strict=True)) | cells(group) for values, group in groups])


def accuracy(familiar: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    shown = {
        "accuracy": "test accuracy",
        "accuracy_ceiling": "ceiling",
        "train_accuracy": "training accuracy",
    }
    return _table(
        familiar,
        keys,
        lambda group: (
            {"trials": len(group)}
            | {title: mean_and_spread(group[column], 3) for column, title in shown.items()}
            | {"mean entropy (bits)": mean_and_spread(group["mean_entropy_bits"])}
        ),
    )


def by_set(rows: pd.DataFrame, column: str, digits: int, scale: float = 1.0) -> pd.DataFrame:
    """A line for each mask, and a column for each set."""
    titles = set_titles(rows)
    lines = [
        {"bits masked": label}
        | {
            title: mean_and_spread(masked.loc[masked["dataset"] == name, column], digits, scale)
            for name, title in titles.items()
        }
        for strategy, label in ({"none": "none"} | MASKS).items()
        if len(masked := rows[rows["strategy"] == strategy])
    ]
    return pd.DataFrame(lines)


def under_shift(unmasked: pd.DataFrame) -> pd.DataFrame:
    def cells(group: pd.DataFrame) -> dict[str, object]:
        return {
            "images": int(group["n_images"].max()),
            "accuracy": mean_and_spread(group["accuracy"], 3),
            "ceiling": mean_and_spread(group["accuracy_ceiling"], 3),
            "mean entropy (bits)": mean_and_spread(group["mean_entropy_bits"]),
        }

    return _table(unmasked, ["k", "dataset"], cells)


def contrasts(leads: pd.DataFrame, keys: list[str], claims: Claims) -> pd.DataFrame:
    """From `over_top` and `over_random`, in points."""
    count = 2 * leads.groupby(keys, dropna=False).ngroups

    def cells(group: pd.DataFrame) -> dict[str, object]:
        line: dict[str, object] = {}
        for other in ("top", "random"):
            interval = by_seed(group, group[f"over_{other}"]).allowing_for(claims.looks, count)
            declared = claims.rules[f"beats_{other}"]
            line[f"lowest entropy − {MASKS[other]}"] = interval.text()
            line[f"beats {MASKS[other]}"] = judge(interval, declared.rule, declared.margin)
        return line

    return _table(leads, keys, cells)


def unconverged(trials: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    needed = [
        loss_threshold(rule, int(k)) for rule, k in zip(trials["convergence"], trials["k"], strict=True)
    ]
    table = trials[[*keys, "seed"]].assign(
        **{
            "final loss (nats)": trials["final_loss_nats"].astype(float).round(3),
            "needed": [round(loss, 3) for loss in needed],
            "test accuracy": trials["accuracy"].astype(float).round(3),
        }
    )
    return table.sort_values([*keys, "seed"])
