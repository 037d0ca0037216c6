"""One ranking across several sweeps or tables, as in Table 5.3 of Lee (2023)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.analysis.stats.correlation import COEFFICIENTS, STATISTICS
from mi_ray.analysis.stats.intervals import mean_interval
from mi_ray.analysis.stats.ranking import Ranking, in_rank_order
from mi_ray.analysis.stats.verdict import contenders, judge
from mi_ray.errors import InputError
from mi_ray.tables.table import column_key


def summarize(rankings: Mapping[str, Sequence[Ranking]]) -> Ranking:
    """Averages each metric's correlations over tables.

    Args:
        rankings: Table: its rankings, one a task. Tasks share their encoders, so they are averaged first.

    Returns:
        A `Ranking` in which `n` counts tables, with t intervals across them and no p-values.

    Example:
        >>> one = mi_ray.analysis.rank_metrics(pd.DataFrame({"accuracy": [1, 2, 3], "a": [1, 3, 2]}))
        >>> mi_ray.analysis.summarize({"first": [one], "second": [one]}).table["n"].tolist()
        [2]
    """
    parts = [(name, ranking) for name, tasks in rankings.items() for ranking in tasks]
    if not any(len(ranking.table) for _, ranking in parts):
        raise InputError("There is no metric to summarise. Give tables with numeric columns.")
    rows = pd.concat([ranking.table.assign(source=name) for name, ranking in parts if len(ranking.table)])
    rows["metric"] = rows["metric"].groupby(rows["metric"].map(column_key).to_numpy()).transform("first")
    table = in_rank_order(pd.DataFrame([_average(own) for _, own in rows.groupby("metric", sort=False)]))
    # A mean over a few of the tables is not comparable, so such a metric is listed last, unranked.
    is_aside = table["bookkeeping"].notna()
    is_rare = is_aside | (table["n"] <= table["n"].where(~is_aside, 0).max() / 2)
    table = pd.concat([table[~is_rare], table[is_rare]], ignore_index=True)
    table["rank"] = pd.Series(table.index + 1, dtype="Int64").where(table.index < (~is_rare).sum())

    target, leaders = parts[0][1].target, contenders(table)
    taus = rows.groupby(["source", "metric"])["kendall"].mean().unstack()  # [tables, metrics]
    shared = (taus[leaders] * table.set_index("metric")["direction"][leaders]).dropna().to_numpy(float)
    gap = mean_interval(shared[:, 0] - shared[:, 1], 2) if len(leaders) == 2 and len(shared) > 1 else None
    notes = ["Plain means over the tables, with t intervals across them; n counts tables."]
    warnings = []
    if partial := list(
        table.loc[table["n"].between(1, len(rankings) - 1) & table["bookkeeping"].isna(), "metric"]
    ):
        warnings.append(f"Defined in only some tables, so not fully comparable: {', '.join(partial)}.")
    verdict = judge(table, target, gap, f"{len(shared)} shared table(s)")
    return Ranking(target, table, verdict, tuple(notes), tuple(warnings))


def _average(own: pd.DataFrame) -> dict[str, Any]:
    first, defined = own.iloc[0], own[own["kendall"].notna()]
    per_table = defined.groupby("source")[[*COEFFICIENTS, "regret"]].mean()
    row = {"metric": first["metric"], "n": len(per_table), "n_rows": int(defined["n_rows"].sum())}
    row |= dict.fromkeys(STATISTICS, np.nan)
    for name in COEFFICIENTS if len(per_table) else ():
        row[name], row[f"{name}_low"], row[f"{name}_high"] = mean_interval(per_table[name].to_numpy(), 1)
    direction = first["direction"] if first["direction_known"] else -1 if row["kendall"] < 0 else 1
    labels = own["needs_labels"].dropna()
    return row | {
        # A regret got by picking high in one table and low in another is no rule's regret.
        "regret": per_table["regret"].mean() if (defined["direction"] == direction).all() else np.nan,
        "direction": direction,
        "direction_known": first["direction_known"],
        "needs_labels": bool(labels.any()) if len(labels) else None,
        "is_accuracy": first["is_accuracy"],
        "reason": None if len(per_table) else "undefined in every table",
        "bookkeeping": next(iter(own.get("bookkeeping", pd.Series()).dropna()), None),
    }
