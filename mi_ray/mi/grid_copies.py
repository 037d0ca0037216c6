"""Finds copies among rounded values and counts, which also repeat by chance.

By nature, rows are equal about as often as they are one step apart. Copies add only to the equal ones. Sharp
dependence does so too, so a surplus counts only where that is ruled out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mi_ray.mi.auto.variable import grid_step, row_codes

_FEWEST_STEPS = 20  # distinct values of a column
_COARSE_STEPS = range(5, _FEWEST_STEPS)
MOST_COPIES = 12  # of one row. More are a common value
_CROWDED = 60  # rows in three cells
_MOST_COLUMNS, _MOST_COARSE_COLUMNS = 8, 32
_SUSPECT = 3  # times the equal pairs that neighbours explain
_MOST_SPIKES = 8  # with more, the values are class numbers
# Shares of one side's equal pairs that are equal on the other side too.
_LOOSE, _NOT_SHARP, _FUNCTION = 0.15, 0.5, 0.95


@dataclass(frozen=True)
class GridCells:
    """Distinct rows, as cells along one column."""

    cells: np.ndarray  # (rows,): each row's cell
    beside: np.ndarray  # (2, cells): the cells one step down and up, or −1

    @classmethod
    def along(cls, column: np.ndarray, rest: np.ndarray | int = 0) -> "GridCells":
        """Rows share a cell if they are equal in the column and in their codes `rest`. Off a grid, as for
        logarithms of counts, a step leads to the next value."""
        step = grid_step(column)
        places = (
            np.rint((column - column.min()) / step) if step else np.unique(column, return_inverse=True)[1]
        )
        spots, cells = np.unique(places + 1j * rest, return_inverse=True)
        found = spots.searchsorted(wanted := spots + np.array([[-1], [1]])).clip(max=len(spots) - 1)
        return cls(cells, np.where(spots[found] == wanted, found, -1))

    def own(self, counts: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, counts)[self.cells]

    def neighbours(self, counts: np.ndarray) -> np.ndarray:
        """(2, rows): the counts one step down and up."""
        return np.append(np.bincount(self.cells, counts), 0)[self.beside[:, self.cells]]

    def equal_pairs(self, counts: np.ndarray, among: np.ndarray | bool = True) -> float:
        return float((counts * (self.own(counts) - 1) * among).sum() / 2)

    def chance_pairs(self, counts: np.ndarray, among: np.ndarray | bool = True) -> float:
        """The equal pairs to expect, from the neighbours."""
        return float((counts * self.neighbours(counts).mean(axis=0) * among).sum() / 2)

    def spikes(self, counts: np.ndarray) -> np.ndarray:
        return self.own(counts) > 2 * self.neighbours(counts).max(axis=0) + MOST_COPIES


def thinned_on_grid(sides: Sequence[tuple[np.ndarray, np.ndarray]], counts: np.ndarray) -> np.ndarray:
    """How many to keep of each distinct row. `sides` hold those rows' values and codes, for x and for y."""
    table = np.hstack([values for values, _ in sides])
    if table.shape[1] > _MOST_COLUMNS:
        return counts
    fine = [index for index, column in enumerate(table.T) if len(np.unique(column)) >= _FEWEST_STEPS]
    if not fine:
        return counts
    columns = [GridCells.along(table[:, index]) for index in fine]
    spikes = [column.spikes(counts) for column in columns]
    if any(len(set(column.cells[rows])) > _MOST_SPIKES for column, rows in zip(columns, spikes, strict=True)):
        return counts
    is_plain = ~np.any(spikes, axis=0)  # no zero of a zero-inflated column, and no censored end
    joint, is_sparse = _sparse_cells(table, fine, counts, is_plain)
    equal, chance = joint.equal_pairs(counts, is_sparse), joint.chance_pairs(counts, is_sparse)
    if equal < 1.25 * chance + 4 * math.sqrt(2 * chance + 1):
        return counts
    finest = max(range(len(fine)), key=lambda index: columns[index].cells.max())
    column, plain = columns[finest], counts * is_plain
    together = equal / _pairs_of_one_side(sides, plain, is_sparse)
    if together < _LOOSE and _are_magnitudes(table[:, fine[finest]], column, plain):
        return _thinned(counts, joint, is_sparse)
    if together >= _FUNCTION:
        return counts
    # Dependence on the other side leaves a column's own ties alone, and a side's; copies do not.
    values, width = table[:, fine[finest]], sides[0][0].shape[1]
    own_side = np.arange(width) if fine[finest] < width else np.arange(width, table.shape[1])
    side = GridCells.along(values, row_codes(table[:, own_side[own_side != fine[finest]]]))
    for cells in (column, side):
        # Neighbours say little about a crowded cell, as at the steep head of a heavy tail.
        among = is_plain & (cells.own(counts) + cells.neighbours(counts).sum(axis=0) <= _CROWDED)
        by_chance = cells.chance_pairs(plain, among)
        surplus, error = cells.equal_pairs(plain, among) - by_chance, math.sqrt(2 * by_chance + 1)
        if 3 * error < surplus < 1.1 * joint.equal_pairs(plain, among) + 3 * error:
            return _thinned(counts, cells, among)
    return counts


def may_be_copies(sides: Sequence[tuple[np.ndarray, np.ndarray]], counts: np.ndarray) -> bool:
    """In coarse columns, far more equal rows than neighbouring ones suggest copies, and cannot prove them."""
    table = np.hstack([values for values, _ in sides])
    if not 2 < table.shape[1] <= _MOST_COARSE_COLUMNS:
        return False
    coarse = [
        index
        for index, column in enumerate(table.T)
        if len(np.unique(column)) in _COARSE_STEPS
        and _are_magnitudes(column, GridCells.along(column), counts)
    ]
    if not coarse:
        return False
    joint, is_sparse = _sparse_cells(table, coarse, counts, True)
    equal, chance = joint.equal_pairs(counts, is_sparse), joint.chance_pairs(counts, is_sparse)
    is_surplus = equal > max(_SUSPECT * chance, counts.sum() / 10)
    return bool(is_surplus and equal < _NOT_SHARP * _pairs_of_one_side(sides, counts, is_sparse))


def _sparse_cells(
    table: np.ndarray, columns: Sequence[int], counts: np.ndarray, among: np.ndarray | bool
) -> tuple[GridCells, np.ndarray]:
    """Cells along the column that explains most ties; and the rows where the table is sparse, which is where
    copies stand out, and do harm."""
    joints = [
        GridCells.along(table[:, index], row_codes(np.delete(table, index, axis=1))) for index in columns
    ]
    joint = max(joints, key=lambda cells: cells.chance_pairs(counts, among))
    return joint, among & (counts + joint.neighbours(counts).sum(axis=0) <= MOST_COPIES)


def _pairs_of_one_side(
    sides: Sequence[tuple[np.ndarray, np.ndarray]], counts: np.ndarray, among: np.ndarray
) -> float:
    """The equal pairs of the side that has fewer."""
    return min(counts @ (among * (np.bincount(codes, counts)[codes] - 1)) / 2 for _, codes in sides)


def _are_magnitudes(values: np.ndarray, column: GridCells, counts: np.ndarray) -> bool:
    """Class numbers have no neighbours. Fractions do, and so do values whose counts rise and fall smoothly."""
    if_flat = counts.sum() ** 2 / (column.cells.max() + 1) / 2
    return bool((values % 1).any() or column.chance_pairs(counts) > 1.2 * if_flat)


def _thinned(counts: np.ndarray, cells: GridCells, among: np.ndarray) -> np.ndarray:
    """Drops repeats `among` these rows until chance explains the rest, and the same share of the other rows."""
    kept, rng = counts, np.random.default_rng(0)
    for _ in range(100):
        share = kept[among].sum() / counts[among].sum()
        kept = np.where(among, kept, np.rint(share * counts).clip(1).astype(int))
        if cells.equal_pairs(kept, among) <= cells.chance_pairs(kept, among):
            break
        kept = 1 + rng.binomial(kept - 1, 0.95)
    return kept
