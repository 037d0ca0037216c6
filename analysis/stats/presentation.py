"""Rankings as records for programs, and as short tables for people."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from mi_ray.analysis.stats.given_tables import RankedTable
from mi_ray.analysis.stats.ranking import Ranking

_SYMBOLS = {"pearson": "Pearson r", "kendall": "Kendall τ-b", "spearman": "Spearman ρ"}


def records(sections: Sequence[RankedTable]) -> list[dict[str, Any]]:
    """One record a metric and section, with its groups nested. Undefined values are None."""
    found = []
    for section in sections:
        ranking = section.ranking
        for row in _plain(ranking.table):
            is_best = row["metric"] == ranking.verdict.best
            row |= {
                "target": ranking.target,
                "scope": "table" if section.table else "summary",
                "table": section.table,
                "task": section.task,
                "distinguishable_from_next": ranking.verdict.distinguishable if is_best else None,
                "verdict": ranking.verdict.text if is_best else None,
            }
            if ranking.groups is not None:
                own = ranking.groups[ranking.groups["metric"] == row["metric"]]
                row["groups"] = _plain(own.drop(columns="metric"))
            found.append(row)
    return found


def flat_table(sections: Sequence[RankedTable]) -> pd.DataFrame:
    """The records as one table, in which each group is a row of its own."""
    rows = []
    for record in records(sections):
        groups = record.pop("groups", [])
        shared = {key: record[key] for key in ("metric", "target", "table", "task")}
        rows += [record, *(shared | {"scope": "group"} | group for group in groups)]
    return pd.DataFrame(rows, dtype=object)


def readable_tables(section: RankedTable) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table of a section, with its caption."""
    ranking = section.ranking
    yield f"{section.title}: correlation with {ranking.target} [95% interval]", readable_ranking(ranking)
    if ranking.groups is not None:
        rows = [
            [row["metric"], row["group"], *_cells(row), row["reason"] or ""] for row in _plain(ranking.groups)
        ]
        yield "Within each group", _frame(rows, ["metric", "group"], ["note"])
    if section.variation is not None and len(section.variation):
        rows = [[row["source"], f"{row['share']:.1%}", _p(row["p"])] for row in _plain(section.variation)]
        yield f"Variation in {ranking.target} explained", pd.DataFrame(rows, columns=["by", "share", "p"])


def readable_ranking(ranking: Ranking) -> pd.DataFrame:
    rows = [
        [row["metric"], *_cells(row), "" if row["regret"] is None else f"{row['regret']:.4g}", _note(row)]
        for row in _plain(ranking.table)
    ]
    return _frame(rows, ["metric"], ["regret", "note"])


def _plain(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _frame(rows: list[list[str]], before: list[str], after: list[str]) -> pd.DataFrame:
    statistics = [name for symbol in _SYMBOLS.values() for name in (symbol, "p")]
    frame = pd.DataFrame(rows, columns=[*before, "n", *statistics, *after])
    return frame.loc[:, frame.ne("").any().to_numpy()]


def _cells(row: dict[str, Any]) -> list[str]:
    cells = [str(row["n"])]
    for name in _SYMBOLS:
        value, low, high = (row[name + part] for part in ("", "_low", "_high"))
        cells += [
            "undefined" if value is None else f"{value:+.3f} [{low:+.2f}, {high:+.2f}]",
            _p(row[f"{name}_p"]),
        ]
    return cells


def _p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _note(row: dict[str, Any]) -> str:
    marks = {
        "an accuracy": row["is_accuracy"],
        "no labels": row["needs_labels"] is False,
        "wants a negative sign": row["direction_known"] and row["direction"] < 0,
        "groups disagree": row.get("disagrees"),
        "in few tables": row["rank"] is None,
    }
    return (
        row["reason"]
        or row.get("bookkeeping")
        or "; ".join(mark for mark, applies in marks.items() if applies)
    )
