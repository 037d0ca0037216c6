"""Turns evaluations on the same test images into the rows of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mi_ray.data.imageset import is_labelled
from mi_ray.evaluation.one_encoder import Evaluation
from mi_ray.metrics.paired import Contest, differences
from mi_ray.metrics.regression import average_precision

ComparedRow = dict[str, Any]
RANKED_BY = {"class": "accuracy", "measurement": "r2", "multi": "mean_average_precision"}


def _r2(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(1 - np.square(predicted - truth).mean() / truth.var()) if truth.var() else np.nan


def contest(done: Sequence[Evaluation], task: str) -> Contest:
    data = done[0].images
    rows = data.splits["test"][is_labelled(data.labels[task][data.splits["test"]])]
    truth, groups = data.labels[task][rows], None if data.groups is None else data.groups[rows]
    if data.kind(task) == "class":
        return Contest.of_hits(np.stack([one.correct[task] for one in done]), groups)
    score = _r2 if data.kind(task) == "measurement" else average_precision
    return Contest.of_statistic(
        lambda place, kept: score(done[place].predictions[task][kept], truth[kept]),
        len(done),
        len(rows),
        groups,
    )


def _on_validation(row: ComparedRow, column: str) -> float:
    value = row[f"val_{column}"]
    return -np.inf if value is None else value


def best_on_validation(rows: Sequence[ComparedRow], column: str) -> int:
    """Of equals, the last: that is the deepest layer."""
    return max(reversed(range(len(rows))), key=lambda place: _on_validation(rows[place], column))


def ranked(
    contests: Sequence[Contest], rows: Sequence[ComparedRow], column: str, on_validation: bool = False
) -> list[ComparedRow]:
    """Best first. With `on_validation`, test images have no say in the order, and may contradict it."""
    values = np.mean([each.values for each in contests], axis=0)
    order = np.array([_on_validation(row, column) for row in rows]) if on_validation else values
    best, found = differences(contests, best_on_validation(rows, column) if on_validation else None)
    table = []
    for place in sorted(range(len(rows)), key=lambda place: (place != best, -order[place])):
        difference = found[place]
        verdict = "worse" if difference.high < 0 else "better" if difference.low > 0 else "cannot tell"
        ranking = {
            "rank": 1 + int((order > order[place]).sum()),
            column: float(values[place]),
            "difference": difference.value,
            "difference_low": difference.low,
            "difference_high": difference.high,
            "verdict": "best" if place == best else verdict,
            "ranked_by": column,
        }
        table.append({key: rows[place][key] for key in ("data", "task", "encoder")} | ranking | rows[place])
    return table
