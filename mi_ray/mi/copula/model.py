"""The copula of some columns of x and y: its fit, its density ratio, and the channel that it describes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.copula.growing import grown, one_part, pruned
from mi_ray.mi.copula.maps import bent, normal_maps
from mi_ray.mi.copula.parts import GRID, LOG_FACTORS, STEP, climb, expect

_ROUNDS, _MAX_PARTS = 3, 16
_SETTLED = 0.01  # nats a column: maps that gained less need no further round
_FEWEST_ROWS, _ROWS_PER_COLUMN = 3000, 400  # a narrow copula learns all it can from so many


class Copula:
    """At first a rough fit of at most `most` parts on normal scores, which `refine` finishes."""

    def __init__(
        self, x: np.ndarray, y: np.ndarray, fold: Fold, pieces: int, most: int, rng: np.random.Generator
    ) -> None:
        self.sides = np.split(np.arange(len(x) + len(y)), [len(x)])  # x's rows of z, and y's
        self.maps, self.rng = normal_maps(np.vstack([x, y]), pieces), rng
        self.z = self.maps.values()
        self.train = fold.train[: max(_FEWEST_ROWS, _ROWS_PER_COLUMN * len(self.z))]
        self.validation = fold.validation
        z = self.z[:, self.train]
        self.parts = grown(one_part(z), z, self.z[:, self.validation], most, rng).parts
        self.may_grow = len(self.parts) == most

    def refine(self) -> None:
        """Maps and parts in turn. The validation rows have then made their choices, and join the last fit."""
        for _ in range(_ROUNDS):
            if self._bend(self.train) < _SETTLED * len(self.z) and not self.may_grow:
                break
            self.may_grow = False
            z, validation = self.z[:, self.train], self.z[:, self.validation]
            fewer = pruned(expect(self.parts, z), z, validation)
            before, self.parts = len(self.parts), grown(fewer, z, validation, _MAX_PARTS, self.rng).parts
            if before == len(fewer.parts) == len(self.parts):
                break
        for _ in range(_ROUNDS):
            if self._bend(np.concatenate([self.train, self.validation])) < _SETTLED * len(self.z):
                break

    def _bend(self, rows: np.ndarray) -> float:
        log_rises, seen, gain = bent(self.maps.of(rows), climb(self.parts, self.z[:, rows], 1))
        self.maps, self.parts = replace(self.maps, log_rises=log_rises), seen.parts
        self.z = self.maps.values()
        return gain

    @property
    def cost_of_fitting(self) -> float:
        """Nats that the refined ratio loses on new rows: 1/2n for each covariance between the sides (Akaike)."""
        crossing = len(self.parts) * len(self.sides[0]) * len(self.sides[1])
        return crossing / (2 * (len(self.train) + len(self.validation)))

    def log_ratios(self, rows: np.ndarray) -> np.ndarray:
        return expect(self.parts, self.z[:, rows]).densities - self._alone(0, rows) - self._alone(1, rows)

    def part_means(self, rows: np.ndarray, nats: np.ndarray) -> np.ndarray:
        """For every row, how far its part's mean of `nats`, one for each of `rows`, lies from their mean."""
        shares = expect(self.parts, self.z).shares
        return shares[:, rows] @ (nats - nats.mean()) / (shares[:, rows].sum(1) + 1) @ shares

    def _alone(self, side: int, rows: np.ndarray) -> np.ndarray:
        columns = self.sides[side]
        return expect([part.of(columns) for part in self.parts], self.z[np.ix_(columns, rows)]).densities

    def drawn(self, side: int, n: int) -> np.ndarray:
        """(columns, n) of one side, from the model alone."""
        columns = self.sides[side]
        owners = self._choose(np.tile([part.weight for part in self.parts], (n, 1)))
        z = self.rng.standard_normal((len(columns), n))
        for k, part in enumerate(it.of(columns) for it in self.parts):
            factors = self.rng.choice(LOG_FACTORS, (owners == k).sum(), p=part.chances)
            z[:, owners == k] = part.mean + part.root @ z[:, owners == k] * np.exp(factors / 2)
        return z

    def passed_on(self, side: int, values: np.ndarray) -> np.ndarray:
        """The other side, drawn from the model given these (columns, n) of one side."""
        given, order = len(values), np.concatenate([self.sides[side], self.sides[1 - side]])
        sources = [part.of(self.sides[side]) for part in self.parts]
        owners = self._choose(expect(sources, values).shares.T)
        z = self.rng.standard_normal((len(order) - given, values.shape[1]))
        for k, (source, part) in enumerate(zip(sources, self.parts, strict=True)):
            known, whole = values[:, owners == k], part.of(order)
            factors = LOG_FACTORS[self._choose(source.factor_chances(known))]
            white = np.vstack([source.white(known), z[:, owners == k] * np.exp(factors / 2)])
            z[:, owners == k] = whole.mean[given:] + whole.root[given:] @ white
        return z

    def _choose(self, chances: np.ndarray) -> np.ndarray:
        """One option for each row of (n, options)."""
        sums = chances.cumsum(1)
        return (sums[:, :-1] < self.rng.random((len(sums), 1)) * sums[:, -1:]).sum(1)

    def encoded(self, side: int, rows: np.ndarray) -> Tensor:
        """(n, K, ·): a pair's squared distance from a part is an inner product. Last is the side's log density."""
        columns, p, alone, codes = self.sides[side], len(self.sides[0]), self._alone(side, rows), []
        for part in self.parts:
            white = part.whitener[:, columns] @ (self.z[np.ix_(columns, rows)] - part.mean[columns])
            ends = [np.square(white).sum(0), np.ones(len(rows))]
            codes.append(np.vstack([2**side * white[p:], ends[side], ends[1 - side], alone]).T)
        return torch.from_numpy(np.stack(codes, 1))

    def scores(self, left: Tensor, right: Tensor) -> Tensor:
        """The log ratios of all pairs. The nearest point of the grid will do, as any critic gives a bound."""
        total, shift = torch.tensor(-torch.inf), 0.5 - float(np.log(len(self.z)) + GRID[0]) / STEP
        for k, part in enumerate(self.parts):
            squares = (left[:, k, :-1] @ right[:, k, :-1].T).float().clamp_(min=1e-30)
            cells = squares.log_().div_(STEP).add_(shift).clamp_(0, len(GRID) - 1).long()
            logs = torch.from_numpy(part.heights).float().take(cells)
            total = torch.logaddexp(total, logs) if k else logs
        return total.sub_(left[:, 0, -1:].float()).sub_(right[:, 0, -1].float())


def product_critic(copulas: list[Copula]) -> RatioCritic:
    """Of copulas that are independent of each other."""
    shapes = [(len(copula.parts), len(copula.sides[1]) + 3) for copula in copulas]

    def encoded(side: int, rows: np.ndarray) -> Tensor:
        return torch.cat([copula.encoded(side, rows).flatten(1) for copula in copulas], 1)

    def pair(left: Tensor, right: Tensor) -> Tensor:
        pieces = (codes.split([k * width for k, width in shapes], 1) for codes in (left, right))
        total = torch.zeros(len(left), len(right))
        for copula, shape, ours, theirs in zip(copulas, shapes, *pieces, strict=True):
            total += copula.scores(ours.unflatten(1, shape), theirs.unflatten(1, shape))
        return total

    return RatioCritic(lambda rows: encoded(0, rows), lambda rows: encoded(1, rows), pair)
