"""Tells copies of an item, which a critic would recognise across splits, from rows that are equal by nature.

Zeros, censored ends, counts and rounded values repeat by nature, and their repeats are part of the signal.
Copies are repeats that chance cannot explain. Where there are some, the natural repeats were copied as often,
so those are thinned by the same factor, and keep their share of the rows.
"""

import math

import numpy as np

from mi_ray.mi.auto.variable import grid_step, row_codes
from mi_ray.mi.grid_copies import MOST_COPIES, GridCells, may_be_copies, thinned_on_grid

_FEW_ROWS = 32  # so few distinct rows are the values of a discrete variable,
_MANY_REPEATS = 20  # and so are rows that each come so often
# So many rows may each come so many times as often as all the others. In wide data, several such rows are
# more likely an oversampled class.
_ATOMS, _ATOMS_OF_WIDE, _WIDE = {8: 3, _FEW_ROWS: 8}, {1: 3}, 8
_FEW_COPIES = 5


def rows_without_copies(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The rows to keep, in their order, and warnings."""
    n, codes = len(x), (row_codes(x), row_codes(y))
    _, first, places, counts = np.unique(codes[0] * n + codes[1], True, True, True)
    if len(first) == n or len(first) <= _FEW_ROWS:
        return np.arange(n), []
    sides = [(values[first], its_codes[first]) for values, its_codes in zip((x, y), codes, strict=True)]
    is_common = _far_above_the_rest(counts, _ATOMS_OF_WIDE if x.shape[1] + y.shape[1] > _WIDE else _ATOMS)
    is_item = ~is_common & np.any([_unrepeatable(*side, counts * ~is_common) for side in sides], axis=0)
    if is_item.any() and (rate := counts[is_item].mean()) > 1:
        if rate > _MANY_REPEATS:
            return np.arange(n), [
                f"The {n} rows hold only {len(first)} distinct pairs, read as the values of a discrete "
                "variable. If they are copies of the same items, these bits are not real: remove the copies."
            ]
        kept = np.where(is_item, 1, np.rint(counts / rate).clip(1))
    elif (times := _times_appended(counts)) > 1:
        kept = counts // times
    else:
        kept = thinned_on_grid(sides, counts)
        if kept.sum() == n and may_be_copies(sides, counts):
            return np.arange(n), [
                f"{n - len(first)} of the {n} rows equal others, far more than their neighbouring values suggest. "
                "They were kept. If they are copies of the same items, these bits are not real: remove the copies."
            ]
    order = np.random.default_rng(0).permutation(n)
    order = order[np.lexsort((~np.isin(order, first), places[order]))]  # by distinct row, its first one first
    rows = np.sort(
        order[np.arange(n) - np.repeat(counts.cumsum() - counts, counts) < np.repeat(kept, counts)]
    )
    if len(rows) == n:
        return rows, []
    return rows, [
        f"{n - len(rows)} of the {n} rows are exact copies of other rows and were left out, "
        "as a critic would recognise them."
    ]


def _far_above_the_rest(counts: np.ndarray, atoms: dict[int, int]) -> np.ndarray:
    """Copying raises many rows' counts; an atom, such as the row of zeros, stands alone."""
    return counts >= min(times * np.sort(counts)[-most - 1] for most, times in atoms.items())


def _unrepeatable(values: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which distinct pairs are single items, as far as this side shows: it repeats only together with the other
    side, and could not repeat so often by chance."""
    partners = np.bincount(codes)
    is_alone = partners[codes] == 1
    is_fine = is_alone.sum() > max(0.9 * len(partners), _FEW_ROWS)
    return is_alone & (is_fine and _is_past_chance(values[is_alone][:5000], counts[is_alone][:5000]))


def _is_past_chance(rows: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the columns can spell so many rows that chance would make far fewer equal."""
    log_rows = 0.0
    for column in rows.T:
        values, repeats = np.unique(column, return_counts=True)
        log_rows -= math.log(((repeats / len(rows)) ** 2).sum())
        singles = (repeats == 1).sum()  # most values of a measurement are, even if most of its cells are 0
        is_fine = len(values) > len(rows) / 2 or singles > max(0.9 * len(values), _FEW_ROWS)
        if log_rows > 3 * math.log(len(rows)) + 5 or (is_fine and not grid_step(column)):
            return True
    equal = (counts * (counts - 1)).sum() / 2
    if rows.shape[1] == 1:  # its distinct values say nothing of how many there could be, but their gaps do
        is_sparse = np.ptp(values) > 10 * len(values) * (grid_step(values) or 0)
        is_light = counts.max() <= MOST_COPIES
        return bool((is_sparse or is_light) and equal > 3 * GridCells.along(column).chance_pairs(counts) + 2)
    # Columns that follow each other spell fewer rows than this, hence the wide margin.
    return bool(counts.mean() <= _FEW_COPIES and equal > 8 * counts.sum() ** 2 / 2 / math.exp(log_rows))


def _times_appended(counts: np.ndarray) -> int:
    """Of a table in which many rows come once. Large equal counts throughout are more likely a design."""
    times = int(np.gcd.reduce(counts))
    share = (counts == times).mean()
    return times if share > 1 / 4 and times <= (_FEW_COPIES if share == 1 else _MANY_REPEATS) else 1
