"""Correlations within groups beside the pooled one, which a gap between the groups alone can make."""

import numpy as np
import pandas as pd

from mi_ray.analysis.stats.correlation import COEFFICIENTS, MIN_POINTS, STATISTICS, correlate
from mi_ray.errors import InputError

MAX_GROUPS = 200
_LARGE_GAP = 0.3
_CLEAR_SIGN = 0.1


def compare_groups(
    pooled: pd.DataFrame,
    values: dict[str, np.ndarray],
    y: np.ndarray,
    clusters: np.ndarray | None,
    by: pd.Series,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """`pooled` with the within-group means added; a row for each metric and group; and warnings."""
    codes, labels = pd.factorize(by, use_na_sentinel=False)
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"Column {by.name!r} has {len(labels)} values; the limit is {MAX_GROUPS} groups. "
            "Group by a column that names a kind of row."
        )
    members = [codes == code for code in range(len(labels))]
    rows = [
        {"metric": name, "group": "(empty)" if pd.isna(label) else str(label)}
        | correlate(values[name][inside], y[inside], None if clusters is None else clusters[inside])
        for name in pooled["metric"]
        for label, inside in zip(labels, members, strict=True)
    ]
    groups = pd.DataFrame(rows, columns=["metric", "group", "n", "n_rows", *STATISTICS, "reason"])
    defined = groups[groups["kendall"].notna()]
    warnings = []
    if defined.empty:
        warnings.append(f"No group of {by.name} has a correlation: each needs {MIN_POINTS} points that vary.")
    added = []
    for _, row in pooled.iterrows():
        own = defined[defined["metric"] == row["metric"]]
        within = {
            name: np.average(own[name], weights=own["n"] - 1) if len(own) else np.nan for name in COEFFICIENTS
        }
        if problem := _disagreement(row, within, own):
            warnings.append(
                f"{row['metric']}: pooled and within {by.name} disagree. {problem} "
                "The pooled figure may reflect the differences between the groups."
            )
        added.append([*within.values(), bool(problem) if len(own) else None])
    names = [*(f"within_{name}" for name in COEFFICIENTS), "disagrees"]
    return pooled.join(pd.DataFrame(added, columns=names)), groups, warnings


def _disagreement(pooled: pd.Series, within: dict[str, float], groups: pd.DataFrame) -> str | None:
    for name, symbol in (("pearson", "Pearson's r"), ("kendall", "Kendall's τ")):
        whole, inside = pooled[name], within[name]
        is_reversed = whole * inside < 0 and min(abs(whole), abs(inside)) >= _CLEAR_SIGN
        if is_reversed or abs(whole - inside) >= _LARGE_GAP:
            return f"{symbol} is {whole:.2f} pooled, but {inside:.2f} on average within groups."
    # Groups that pull opposite ways cancel in the average.
    whole = pooled["kendall"]
    excludes_pooled = (groups["kendall_low"] > whole) | (groups["kendall_high"] < whole)
    opposed = (groups["kendall"] * whole <= 0) & ((groups["kendall"] - whole).abs() >= _LARGE_GAP)
    if len(apart := groups[excludes_pooled & opposed]):
        group = apart.iloc[0]
        return f"Kendall's τ is {whole:.2f} pooled, but {group['kendall']:.2f} within {group['group']}."
    return None
