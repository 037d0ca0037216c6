"""Permutation tests of "the MI is 0" that respect groups, order and strata. Nothing is refitted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mi_ray.mi.dependence import RowDependence

PERMUTATIONS = 999
SMALLEST_P = 1 / (PERMUTATIONS + 1)
_FIRST_LOOK, _CLEARLY_LARGE = 199, 0.2  # a p-value that is so large after so many permutations is final
_BATCH = 50
_FEWEST_ALIKE = 8  # units that trade places
_MOST_SCORED = 800  # rows
_FLOOR = 0.05  # added to a critic's ratio, so that a few confident mistakes cannot outweigh the rest


@dataclass(frozen=True)
class Exchanges:
    """Which rows may trade their y. In each of `sets`, (cells, members, rows), a cell's members trade places."""

    sets: list[np.ndarray]

    @classmethod
    def of(
        cls, rows: np.ndarray, dependence: RowDependence, most: int, rng: np.random.Generator
    ) -> "Exchanges":
        """Among about `most` of `rows`, at most. Whole units trade places, and only within a stratum."""
        strata = np.zeros(len(rows), np.int64) if dependence.strata is None else dependence.strata[rows]
        if dependence.units is None:
            cells = [cell[:, None] for cell in _split_by(rows, strata)]
        else:
            cells = [
                cell
                for stratum in _split_by(rows, strata)
                for cell in _alike_in_size(_split_by(np.sort(stratum), dependence.units[np.sort(stratum)]))
            ]
        cells = _thinned([cell for cell in cells if len(cell) > 1], most, rng)
        shapes = sorted({cell.shape for cell in cells})
        return cls([np.stack([cell for cell in cells if cell.shape == shape]) for shape in shapes])

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(one.ravel() for one in self.sets)])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, rows): permutations, as places in `rows`."""
        parts, start = [], 0
        for one in self.sets:
            cells, members, length = one.shape
            firsts = start + length * np.arange(cells * members).reshape(cells, members)
            moved = rng.permuted(np.tile(firsts, (count, 1, 1)), axis=2)
            parts.append((moved[..., None] + np.arange(length)).reshape(count, -1))
            start += one.size
        return np.hstack(parts)

    def p_value(self, statistics: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> float:
        """`statistics` maps permutations to (permutations, kinds)."""
        if not self.sets:
            return 1.0
        observed = statistics(np.arange(len(self.rows))[None])
        return monte_carlo_p_value(observed, lambda count: statistics(self.draw(count, rng)))


def monte_carlo_p_value(observed: np.ndarray, draw: Callable[[int], np.ndarray]) -> float:
    """`observed` is (1, kinds), and `draw(count)` gives so many by chance. The kind that stands out is judged."""
    values = observed
    for total in (_FIRST_LOOK, PERMUTATIONS):
        while (missing := total + 1 - len(values)) > 0:
            values = np.vstack([values, draw(min(missing, _BATCH))])
        spread = values.std(axis=0) + 1e-3 * np.abs(values).mean(axis=0) + 1e-12  # rounding decides nothing
        strongest = ((values - values.mean(axis=0)) / spread).max(axis=1)
        if (p := float((strongest >= strongest[0] - 1e-3).mean())) > _CLEARLY_LARGE:
            break
    return p


def critic_p_value(
    ratios: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, dependence: RowDependence, seed: int
) -> float:
    """From one fold, whose `rows` took no part in fitting or choosing the critic: folds train on each other,
    so pooling them gives false alarms. `ratios` scores each x of some rows against each y."""
    rng = np.random.default_rng(seed)
    exchanges = Exchanges.of(rows, dependence, _MOST_SCORED, rng)
    if not exchanges.sets:
        return 1.0
    scores = np.log(ratios(exchanges.rows).astype(float) + _FLOOR)
    scores -= scores.mean()
    return exchanges.p_value(lambda moved: scores[np.arange(len(scores)), moved].sum(1, keepdims=True), rng)


def _split_by(rows: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(codes, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1)


def _alike_in_size(units: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Cells (units, rows) of units of about one size, each cut to the smallest. Rows keep their place in a
    unit, so that whatever holds between neighbours holds after a trade too."""
    units, start = sorted(units, key=len), 0
    for end in range(1, len(units) + 1):
        has_enough = min(end - start, len(units) - end) >= _FEWEST_ALIKE
        if end == len(units) or (has_enough and len(units[end]) > len(units[end - 1])):
            yield np.stack([unit[: len(units[start])] for unit in units[start:end]])
            start = end


def _thinned(cells: list[np.ndarray], most: int, rng: np.random.Generator) -> list[np.ndarray]:
    """First shortens the units, then leaves out members of large cells, then whole cells."""

    def share() -> float:
        return most / max(sum(cell.size for cell in cells), 1)

    if (kept := share()) < 1:
        cells = [cell[:, :: int(np.ceil(1 / kept))] for cell in cells]
    if (kept := share()) < 1:
        cells = [rng.permutation(cell)[: max(round(len(cell) * kept), _FEWEST_ALIKE)] for cell in cells]
    if (kept := share()) < 1:
        cells = [cells[index] for index in rng.permutation(len(cells))[: int(np.ceil(len(cells) * kept))]]
    return cells
