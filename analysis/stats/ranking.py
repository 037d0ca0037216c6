"""Ranks the metrics of one table by how well they predict a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.bookkeeping import AN_ID, bookkeeping, counts_rows
from mi_ray.analysis.stats.correlation import (
    COEFFICIENTS,
    STATISTICS,
    correlate,
    independent_points,
    selection_regret,
    why_undefined,
)
from mi_ray.analysis.stats.groups import compare_groups
from mi_ray.analysis.stats.intervals import MIN_POINTS_TO_COMPARE, kendall_gap
from mi_ray.analysis.stats.split_steps import joined_by_step, without_repeated_lines
from mi_ray.analysis.stats.verdict import RankingVerdict, contenders, judge
from mi_ray.tables.identifiers import name_words
from mi_ray.tables.table import find_column

_COLUMNS = ["metric", "n", "n_rows", *STATISTICS, "regret", "direction", "direction_known"]
_COLUMNS += ["needs_labels", "is_accuracy", "reason", "bookkeeping"]
_SHARES = {"accuracy", "acc", "top", "top1", "top5", "auc", "f1", "map", "miou", "precision", "recall"}
_CLASSIFIERS = ("probe", "mlp", "mixture")  # values of mi_class_critic


@dataclass(frozen=True)
class Ranking:
    """`table` has one row a metric, best first, with signs as measured.

    Its columns: `metric`, `rank`, `n` (independent points), `n_rows`; `pearson`, `kendall` and `spearman`,
    each also with `_low`, `_high` and `_p`; `regret` in the target's units; `direction` (the sign of the
    correlation that a useful metric has) and `direction_known` (False if read off this table);
    `needs_labels` (None if unknown); `is_accuracy`; `reason`, where the correlations are NaN; and
    `bookkeeping`, such as "a counter", for a column that is listed last and has no rank.
    Ranking with `by` adds `within_*` and `disagrees`, and `groups` then has one row a metric and group.
    """

    target: str
    table: pd.DataFrame
    verdict: RankingVerdict
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    groups: pd.DataFrame | None = None


def rank_metrics(
    frame: pd.DataFrame,
    target: str = "accuracy",
    metrics: Sequence[str] | None = None,
    cluster: str | None = None,
    *,
    by: str | None = None,
    minimize: bool = False,
    besides: Sequence[str] = (),
) -> Ranking:
    """Orders metrics by Kendall's τ with a target, each in its own direction.

    Args:
        frame: One row a model. A sweep's results are cut to finished, trained trials: pass one task at a time.
        target: The column to predict.
        metrics: By default, every measure; counters, clocks, seeds and ids then get no rank.
        cluster: Rows that share its value are averaged into one point. For a sweep, `setting`.
        by: Also correlate within each of its values.
        minimize: A lower target is better.
        besides: Columns that the default leaves out.

    Returns:
        A `Ranking`, whose `table` has one row a metric, best first.

    Example:
        >>> models = pd.DataFrame({"accuracy": [1, 2, 3, 4], "a": [1, 3, 2, 4], "b": [2, 4, 6, 9]})
        >>> mi_ray.analysis.rank_metrics(models).table["metric"].tolist()
        ['b', 'a']
    """
    target = find_column(frame, target)
    notes: list[str] = []
    warnings: list[str] = []
    by, cluster = (find_column(frame, name) if name else None for name in (by, cluster))
    if columns.is_results(frame):
        cluster = cluster or ("setting" if "setting" in frame else None)
        frame = _usable_trials(frame, by, notes, warnings)
    frame, filled = columns.filled_down(frame, filter(None, (cluster, by)))
    warnings += filled + _gaps(frame, cluster)
    aside: dict[str, str] = {}
    is_default = metrics is None
    if metrics is None:
        found = columns.measure_columns if columns.is_results(frame) else columns.numeric_columns
        taken = {target, cluster, by, *(find_column(frame, name) for name in besides)}
        metrics = [name for name in found(frame) if name not in taken]
        aside = bookkeeping(frame, [name for name in metrics if name not in frame.attrs.get("measures", {})])
    if ids := [name for name, kind in aside.items() if kind == AN_ID]:
        warnings.append(f"Left out as row numbers or ids: {', '.join(map(repr, ids))}.")
    names = dict.fromkeys(find_column(frame, name) for name in metrics if name not in ids)
    names.pop(target, None)
    if not columns.is_results(frame):
        frame, repeated = without_repeated_lines(frame)
        frame, joined = joined_by_step(frame, target, list(names))
        notes, warnings = notes + joined, warnings + repeated
    values = {name: columns.numbers(frame, name) for name in names}
    y, clusters = columns.numbers(frame, target), _cluster_codes(frame, cluster)
    if clusters is not None and (count := len(set(clusters))) < len(frame):
        notes.append(f"Rows with the same {cluster} are one point: {len(frame)} rows give {count} points.")

    better = -1 if minimize else 1
    rows = [_row(name, columns.traits_of(name, frame), x, y, clusters, better) for name, x in values.items()]
    rows = [row | {"bookkeeping": aside.get(row["metric"])} for row in rows]
    table = in_rank_order(pd.DataFrame(rows, columns=_COLUMNS))
    verdict = _verdict(table, target, values, y, clusters)
    notes += _notes(table, target, better * y)
    warnings += _warnings(table, frame, target)
    if is_default and verdict.best and counts_rows(values[verdict.best]):
        warnings.append(
            f"{verdict.best} moves by the same step on every row. If it only counts rows or time, it predicts "
            "nothing: name the measures with --metric."
        )
    groups = None
    if by:
        table, groups, disagreements = compare_groups(table, values, y, clusters, frame[by])
        warnings += disagreements
    return Ranking(target, table, verdict, tuple(notes), tuple(warnings), groups)


def in_rank_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sorts by τ in each metric's direction, then by Pearson's r, and adds `rank`. Bookkeeping comes last."""
    kendall, pearson = (table[name].astype(float) * table["direction"] for name in ("kendall", "pearson"))
    table = table if "bookkeeping" in table else table.assign(bookkeeping=None)
    is_aside = table["bookkeeping"].notna().to_numpy()
    order = np.lexsort((-pearson.to_numpy(float), -kendall.to_numpy(float).round(12), is_aside))
    table = table.iloc[order].reset_index(drop=True)
    is_ranked = table["kendall"].notna() & table["bookkeeping"].isna()
    table.insert(1, "rank", pd.Series(table.index + 1, dtype="Int64").where(is_ranked))
    return table


def _usable_trials(
    frame: pd.DataFrame, by: str | None, notes: list[str], warnings: list[str]
) -> pd.DataFrame:
    trials = columns.trained_trials(frame)
    if len(trials) < len(frame):
        notes.append(f"Left out {len(frame) - len(trials)} row(s) of controls or unfinished trials.")
    if by != "task" and "task" in trials and trials["task"].nunique() > 1:
        warnings.append("These rows mix several tasks, whose differences alone can make a correlation.")
    if collapsed := columns.flagged(trials, "collapsed").sum():
        warnings.append(f"{collapsed} collapsed encoder(s) are included, and can dominate Pearson's r.")
    if "mi_class_critic" in trials and (shared := int(trials["mi_class_critic"].isin(_CLASSIFIERS).sum())):
        warnings.append(
            f"In {shared} of {len(trials)} rows, mi_class_bits comes from a classifier's probabilities, as "
            "mi_label_bits does, so some of their agreement with accuracy is built in. mi_class_network_bits uses none."
        )
    return trials


def _gaps(frame: pd.DataFrame, cluster: str | None) -> list[str]:
    count = frame[cluster].isna().sum() if cluster else 0
    return [f"{count} row(s) have no {cluster}, and each counts as a point of its own."] * bool(count)


def _cluster_codes(frame: pd.DataFrame, cluster: str | None) -> np.ndarray | None:
    """A row that names no cluster stands alone."""
    if cluster is None:
        return None
    codes = pd.factorize(frame[cluster])[0]
    return np.where(codes < 0, len(frame) + np.arange(len(frame)), codes)


def _row(
    name: str, traits: columns.Traits, x: np.ndarray, y: np.ndarray, clusters: np.ndarray | None, better: int
) -> dict[str, Any]:
    row = correlate(x, y, clusters)
    seen = -1 if (row["kendall"] or row["pearson"]) < 0 else 1
    direction = traits.direction * better if traits.direction else seen
    return row | {
        "metric": name,
        "regret": np.nan if row["reason"] else selection_regret(direction * better * x, better * y),
        "direction": direction,
        "direction_known": traits.direction is not None,
        "needs_labels": traits.needs_labels,
        "is_accuracy": traits.is_accuracy,
    }


def _verdict(
    table: pd.DataFrame,
    target: str,
    values: dict[str, np.ndarray],
    y: np.ndarray,
    clusters: np.ndarray | None,
) -> RankingVerdict:
    directions = table.set_index("metric")["direction"]
    leaders = [directions[name] * values[name] for name in contenders(table)]
    if len(leaders) < 2:
        return judge(table, target, None, "")
    first, second, y = independent_points(clusters, *leaders, y)
    comparable = len(y) >= MIN_POINTS_TO_COMPARE and not (why_undefined(first, y) or why_undefined(second, y))
    return judge(
        table, target, kendall_gap(first, second, y) if comparable else None, f"{len(y)} shared points"
    )


def _notes(table: pd.DataFrame, target: str, gain: np.ndarray) -> list[str]:
    defined, aside = table[table["rank"].notna()], table.loc[table["bookkeeping"].notna(), "metric"]
    notes = [f"Not ranked, since they measure nothing: {', '.join(aside)}. --metric ranks any column."]
    notes *= bool(len(aside))
    if defined.empty:
        return notes
    notes += [
        f"Regret is the {target} lost by picking the row that a metric likes best. "
        f"Picking at random loses {np.nanmax(gain) - np.nanmean(gain):.3g}."
    ]
    label_free = defined.loc[defined["needs_labels"].isin([False]), "metric"]
    if len(label_free):
        notes.append(f"Of the metrics that need no labels, {label_free.iloc[0]} ranks first.")
    if accuracies := list(defined.loc[defined["is_accuracy"], "metric"]):
        notes.append(f"Accuracies themselves, and so expected to agree: {', '.join(accuracies)}.")
    holds_zero = [defined[f"{name}_low"] * defined[f"{name}_high"] < 0 for name in COEFFICIENTS]
    if ((defined[[f"{name}_p" for name in COEFFICIENTS]].to_numpy() < 0.05) & np.transpose(holds_zero)).any():
        notes.append("Where p < 0.05 but the interval includes 0, the result rests on few points.")
    if not defined["direction_known"].all():
        notes.append(
            "A column that mi-ray does not know is taken in the direction that this table favours, "
            "which flatters its rank and its regret."
        )
    return notes


def _warnings(table: pd.DataFrame, frame: pd.DataFrame, target: str) -> list[str]:
    warnings = []
    for name in [target, *table["metric"]]:
        if infinite := frame[name].isin([np.inf, -np.inf]).sum():
            warnings.append(f"{name} has {infinite} infinite value(s), which were left out.")
    lone = [name for name in table.loc[table["n"] == 0, "metric"] if frame[name].notna().any()]
    if lone and frame[target].notna().any():
        warnings.append(
            f"No row has both {target} and {', '.join(lone)}. In a log, give each row its step and its run."
        )
    for name in [target, *table["metric"]]:
        values = columns.numbers(frame, name)
        low, high = values[(values > 0.1) & (values <= 1)], values[(values > 10) & (values <= 100)]
        is_split = len(low) and len(high) and len(low) + len(high) == np.isfinite(values).sum()
        if is_split and not _SHARES.isdisjoint(name_words(name)):
            warnings.append(
                f"{name} has both {low[0]:g} and {high[0]:g}. If that mixes fractions with percentages, write it "
                "one way."
            )
    backwards = table[(table["direction"] * table["kendall"] < 0) & (table["kendall_p"] < 0.05)]
    for name, tau in zip(backwards["metric"], backwards["kendall"], strict=True):
        warnings.append(
            f"{name} runs against its usual direction (τ = {tau:.2f}): it favours the worse rows."
        )
    return warnings
