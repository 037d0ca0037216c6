"""Which metric predicts accuracy: the ranking as a table and as a figure."""

from typing import Any

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoders import Encoders, title
from mi_ray.analysis.page import Block, Notice, PageSection, Plot, Table
from mi_ray.analysis.stats.ranking import Ranking, rank_metrics
from mi_ray.config.measures import built_in_measures

FEWEST_SETTINGS = 3
# Lee's six metrics, with the sign under which more is better.
PAPER_METRICS = {
    name: built_in_measures()[name].sign or 0
    for name in ("mi_class_bits", "mi_simclr_bits", "linear_cka", "tolerance", "alignment", "uniformity")
}


def _with_interval(row: pd.Series, name: str) -> str:
    if pd.isna(row[name]):
        return "–"
    ends = f" [{row[f'{name}_low']:.2f}, {row[f'{name}_high']:.2f}]" if pd.notna(row[f"{name}_low"]) else ""
    return f"{row[name]:.2f}{ends}"


def ranking_table(ranking: Ranking) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "metric": title(row["metric"]),
            "needs labels": {True: "yes", False: "no"}.get(row["needs_labels"], "?"),
            "n": row["n"],
            "Kendall τ": _with_interval(row, "kendall"),
            "p": "–" if pd.isna(row["kendall_p"]) else f"{row['kendall_p']:.2g}",
            "Pearson r": _with_interval(row, "pearson"),
            "Spearman ρ": _with_interval(row, "spearman"),
            "regret (points)": row["reason"] if pd.isna(row["regret"]) else f"{100 * row['regret']:.1f}",
        }
        for _, row in ranking.table.iterrows()
    )


def rank(encoders: Encoders, rows: pd.DataFrame) -> Ranking | None:
    """The ranking on one task's rows, if there are settings enough."""
    metrics = [name for name in encoders.measures if name != "accuracy" and rows[name].notna().any()]
    # Trials that differ only in how they are measured are one encoder, and so one point.
    deciding = [axis for axis in encoders.axes if not axis.startswith(("critic.", "measure."))]
    rows = rows.assign(setting=rows.groupby(deciding, dropna=False).ngroup() if deciding else 0)
    if "accuracy" not in encoders.measures or not metrics or rows["setting"].nunique() < FEWEST_SETTINGS:
        return None
    # Supervised and unsupervised encoders differ in everything, which alone makes any metric correlate.
    kind = rows["train.pairing"].str.partition(":")[0] if "train.pairing" in rows else None
    grouped = kind is not None and kind.nunique() > 1
    return rank_metrics(rows.assign(pairing=kind), "accuracy", metrics, by="pairing" if grouped else None)


def ranking_blocks(ranking: Ranking, label: str) -> list[Block]:
    caption = (
        f"Correlation with accuracy, {label}; brackets are 95% intervals. The seeds of a setting are one point, "
        "and baselines are left out. Regret is the accuracy lost by picking the trial that the metric "
        "likes best. For alignment and uniformity, lower is better."
    )
    table = Table(ranking_table(ranking), caption, f"metric_ranking_{label}")
    return [ranking.verdict.text, *map(Notice, ranking.warnings), table]


def scatter(encoders: Encoders, rows: pd.DataFrame, group: str, name: str = "metrics") -> Plot:
    metrics = [metric for metric in encoders.measures if metric != "accuracy" and rows[metric].notna().any()][
        :12
    ]
    figure, panels = figures.panels(len(metrics), size=(2.35, 1.9))
    groups = list(rows.groupby(group, sort=False)) if rows[group].nunique() <= 16 else [("", rows)]
    for index, (panel, metric) in enumerate(zip(panels, metrics, strict=True)):
        for shade, (label, of_group) in enumerate(groups):
            look: dict[str, Any] = {
                "color": figures.colour(shade),
                "label": figures.short(label, 44),
                "alpha": 0.75,
            }
            marker = "os"[shade // len(figures.COLOURS)]
            panel.plot(
                of_group[metric], 100 * of_group["accuracy"], marker, rasterized=len(rows) > 500, **look
            )
        panel.set(xlabel=title(metric, rows), ylabel="" if index % 4 else "probe accuracy (%)")
    figures.shared_legend(figure)
    return Plot(
        name, figure, f"Every metric against accuracy on the task {rows['task'].iloc[0]}; a dot is a trial."
    )


def metric_ranking(encoders: Encoders, tasks: int = 4) -> PageSection:
    """Within each task and data set: across them, differences of difficulty would be what correlates."""
    blocks: list[Block] = []
    rows = encoders.trained
    keys = ["task", *(["data.fingerprint"] if "data.fingerprint" in rows else [])]
    for values, of_task in list(rows.groupby(keys, sort=False))[:tasks]:
        if ranking := rank(encoders, of_task):
            on_data = f" of data {values[-1][:6]}" if rows[keys[-1]].nunique() > 1 and len(keys) > 1 else ""
            blocks += ranking_blocks(ranking, f"task {values[0]}{on_data}")
    return PageSection("Which metric predicts accuracy", blocks)
