"""Finds the rows that sum up others: totals, subtotals and means.

A label alone proves nothing, as "mean" is also a kind of pooling; nor do numbers alone, as a model may be average.
So a row is left out when its numbers agree with other rows' by more than luck would give. The less its label
says, the less luck is allowed. A total may be weighted or out of date, so a closing row needs no such proof if its
label can mean nothing else.
"""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mi_ray.tables.cells import is_missing, is_number, readings
from mi_ray.tables.delimited import Row
from mi_ray.tables.summary_words import is_extreme_label, is_summary_label, is_total_label, mentions_summary

logger = logging.getLogger("mi_ray")

_SAMPLE, _MOST_COLUMNS, _MOST_ROWS_COMPARED = 50, 12, 200_000
# The luck allowed to a row with a plain label; with one that hints at it, or none; and to any other.
_LUCK_IF_LABELLED, _LUCK_IF_HINTED, _LUCK_OTHERWISE = 0.5, 0.05, 1e-4
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "std": lambda values: values.std(ddof=1),
    "min": np.min,
    "max": np.max,
    "count": len,
}
_USUAL, _EXTREMES = ("sum", "mean", "median", "std"), ("min", "max")
_POOLING = re.compile(
    r"pool|aggregat|reduction|readout|\bfusion", re.IGNORECASE
)  # there, `mean` is a setting
_QUARTILES = {"25%", "50%", "75%"}  # as pandas' `describe` labels them


class _Evidence:
    """A table's columns of names, and its first columns of numbers."""

    def __init__(self, body: list[Row], header: Sequence[str]) -> None:
        self.count, width = len(body), max(len(row.cells) for row in body[:_SAMPLE])
        self.column = cache(lambda at: [row.cells[at] if at < len(row.cells) else "" for row in body])
        self.names, numeric = list[int](), list[int]()
        for at in range(width):
            cells = [
                cell for row in body[:_SAMPLE] for cell in row.cells[at : at + 1] if not is_missing(cell)
            ]
            if cells:
                (numeric if sum(map(is_number, cells)) > len(cells) / 2 else self.names).append(at)
        first = [cell for cell in self.column(0) if cell.isdigit()]
        is_index = numeric[:1] == [0] and len(numeric) > 1 and first[:3] in (["0", "1", "2"], ["1", "2", "3"])
        self.numeric = numeric[is_index:][:_MOST_COLUMNS]
        self.labels = sorted({*self.names, *numeric[:_MOST_COLUMNS]})  # a seed's column may say "mean"
        self.poolings = {at for at, name in enumerate(header) if _POOLING.search(name)}
        self._values = cache(self._parsed)

    def _parsed(self, at: int) -> tuple[np.ndarray, float]:
        """A column's numbers, and how far its fractions may have been rounded."""
        texts = readings(self.column(at))
        rounding = min((_half_unit(text) for text in texts[:_SAMPLE] if "." in text), default=0.0)
        return np.array([text or "nan" for text in texts], float), rounding

    def luck(self, row: int, others: np.ndarray, statistics: tuple[str, ...], share: float = 0.5) -> float:
        """The chance that an ordinary row agrees as well; 1 unless it does in more than `share` of its columns."""
        chances = []
        for at in self.numeric:
            column, rounding = self._values(at)
            shown, values = column[row], column[others & np.isfinite(column)]
            if np.isfinite(shown) and len(values) > 1 and np.ptp(values):
                slack = _half_unit(readings([self.column(at)[row]])[0]) + 1e-9 * abs(shown)
                chances.append(_chance(shown, values, slack, rounding, statistics))
        agreeing = [chance for chance in chances if chance is not None]
        if len(agreeing) <= share * len(chances):
            return 1.0
        return min(1.0, math.prod(agreeing) * math.comb(len(chances), len(agreeing)))

    def groups(self, row: int, plain: np.ndarray, kept: np.ndarray) -> Iterator[np.ndarray]:
        """The rows that `row` may sum up: all; those above; the block above or below; those of one name."""
        place = np.arange(self.count)
        yield plain
        yield kept & (place < row)
        yield plain & (place < row) & (place > place[~plain & (place < row)].max(initial=-1))
        yield plain & (place > row) & (place < place[~plain & (place > row)].min(initial=self.count))
        for at in self.names[:3]:
            yield plain & (np.array(self.column(at), object) == self.column(at)[row])


def _half_unit(number: str) -> float:
    exponent = Decimal(number).as_tuple().exponent
    return 0.51 * 10.0 ** min(exponent, 0) if isinstance(exponent, int) else 0.0


def _chance(
    shown: float, values: np.ndarray, slack: float, rounding: float, statistics: tuple[str, ...]
) -> float | None:
    """That one of `values` lies as near to their statistic as `shown` does; None if it is near none."""
    for name in statistics:
        reach = slack + rounding * (math.sqrt(len(values)) if name == "sum" else name not in _EXTREMES)
        with np.errstate(all="ignore"):
            if not abs(shown - _STATISTICS[name](values)) <= reach:
                continue
        spread = 2 * np.ptp(np.percentile(values, [25, 75])) or np.ptp(values)
        chance = min(1.0, max(2 * reach / spread, (abs(values - shown) <= slack).mean()))
        is_inside = values.min() - reach <= shown <= values.max() + reach
        return chance if is_inside else chance / (len(values) + 1)
    return None


def _suspects(table: _Evidence) -> dict[int, str]:
    """The rows that mention a summary, or lack a name that nearly all others have; each with its label."""
    found: dict[int, str] = {}
    for at in table.labels:
        cells = table.column(at)
        words = (cell for cell in set(cells) if at in table.names or not cell[-1:].isdigit())
        marked = set(filter(is_total_label if at in table.poolings else mentions_summary, words)) | (
            _QUARTILES & {*cells} if at in table.names else set()
        )
        if (at in table.names or at == 0) and cells.count("") < len(cells) / 2:
            marked.add("")
        for row, cell in enumerate(cells if marked else ()):
            if cell in marked:  # of "all, max" the later word says more
                found[row] = cell or found.get(row, "")
    numbered = {row for row in found if any(is_number(table.column(at)[row]) for at in table.numeric)}
    return {row: found[row] for row in sorted(numbered)}


def _proven(table: _Evidence, suspects: dict[int, str]) -> set[int]:
    plain, kept, luck = np.ones(table.count, bool), np.ones(table.count, bool), {}
    plain[list(suspects)] = False
    for row in list(suspects)[-max(5, _MOST_ROWS_COMPARED // table.count) :]:
        # Any row may tie with the best in a column or two, so an extreme must be one in every column.
        asked = (_EXTREMES, 0.99) if is_extreme_label(suspects[row]) else (_USUAL, 0.5)
        luck[row] = min(table.luck(row, rows, *asked) for rows in table.groups(row, plain, kept))
        kept[row] = luck[row] == 1
    # Where a class is called "average", a few of its many rows agree by luck.
    misses = Counter(label for row, label in suspects.items() if luck.get(row, 1) == 1)
    # Such words amid the data, as in a column of poolings, are settings, and so is one more of them.
    last_plain = np.flatnonzero(plain).max(initial=-1)
    settings = {
        label for row, label in suspects.items() if row < last_plain and kept[row] and is_summary_label(label)
    }

    def allowed(label: str) -> float:
        by_label = _LUCK_IF_LABELLED if is_summary_label(label) else _LUCK_IF_HINTED
        return min(by_label / (1 + misses[label]) ** 3, _LUCK_OTHERWISE if settings - {label} else 1)

    found = {row for row in luck if luck[row] < allowed(suspects[row])}
    # Beside a proven mean stand its minimum and maximum. As data, such labels would occur elsewhere too.
    counts = Counter(suspects.values())
    closing = [row for row in suspects if row > last_plain >= 1 and counts[suspects[row]] == 1]
    found |= {row for row in closing if _can_only_sum_up(table, row, suspects[row], plain)}
    for order in (list(suspects), list(suspects)[::-1]):
        for row in order:
            label = suspects[row]
            is_labelled = is_summary_label(label) or label in _QUARTILES
            if {row - 1, row + 1} & found and is_labelled and counts[label] <= len(found):
                is_below = row - 1 in found or label.casefold().startswith(("min", "max", "count"))
                found |= {row} if is_below else set()
    return found


def _can_only_sum_up(table: _Evidence, row: int, label: str, plain: np.ndarray) -> bool:
    """It says `Total`; or `Mean`, and lacks a name that every model has."""
    lacking = (np.array(table.column(at), object) for at in table.names if not table.column(at)[row])
    is_total = any(is_total_label(table.column(at)[row]) for at in table.labels)
    return is_total or (is_summary_label(label) and any(all(names[plain]) for names in lacking))


def without_summaries(body: list[Row], path: Path, header: Sequence[str] = ()) -> list[Row]:
    """The rows that are data. A warning names each that is left out, and each that is kept in doubt."""
    if len(body) < 3:
        return body
    table = _Evidence(body, header)
    suspects = _suspects(table)
    found, last = _proven(table, suspects), len(body) - 1
    counts = Counter(suspects.values())
    doubtful = [
        row
        for row, label in suspects.items()
        if counts[label] == 1 and row > last - 3 and (is_summary_label(label) or _is_nameless(table, row))
    ]
    if sum(map(is_summary_label, suspects.values())) > len(doubtful) + len(found):  # mean and max pooling
        doubtful = []
    for row in {0, last} - found if len(body) > 3 else ():
        others = np.array([other != row and other not in suspects for other in range(len(body))])
        if table.luck(row, others, ("sum", "count"), share=0.99) < _LUCK_OTHERWISE:
            found.add(row)
        elif len(table.numeric) > 1 and table.luck(row, others, ("sum", "mean"), 0.99) < _LUCK_OTHERWISE:
            is_named = any(
                table.column(at)[row] for at in table.labels if not is_number(table.column(at)[row])
            )
            doubtful.append(row) if is_named else found.add(row)

    def named(rows: set[int]) -> str:
        lines = [f"{body[row].line} ({_label(body[row])})" for row in sorted(rows)]
        return f"line {', '.join(lines[:5])}" + f" and {len(lines) - 5:,} more" * (len(lines) > 5)

    if found:
        logger.warning(f"{path}: left out as the totals or means of other rows: {named(found)}.")
    if kept := set(doubtful) - found:
        logger.warning(f"{path}: {named(kept)} is kept as data. Delete it if it sums up other rows.")
    return [row for index, row in enumerate(body) if index not in found]


def _is_nameless(table: _Evidence, row: int) -> bool:
    return bool(table.names) and not any(table.column(at)[row] for at in table.names)


def _label(row: Row) -> str:
    return " ".join([cell for cell in row.cells if cell and not is_number(cell)][:2]) or "no name"
