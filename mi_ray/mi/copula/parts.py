"""A mixture of elliptical parts, fitted by EM.

A part is a Gaussian whose variance is multiplied by a random factor, once a row. That factor's law is learned on
a grid, so Gaussians, Student's t and other tails are all one model, and every marginal has a closed form.
Arrays are (columns, rows).
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, softmax

STEP = 1 / 16
GRID = np.arange(-12, 24 + STEP, STEP)  # log(squared distance / columns)
LOG_FACTORS = GRID[::4]
_BROAD = softmax(-np.abs(LOG_FACTORS))
_FLOOR = 1e-7  # of each factor's chance, so that no row is impossible
_IDLE = 1e-3  # rows with a smaller share in a part are left out of its sums


@lru_cache(maxsize=32)
def _kernel(d: int) -> np.ndarray:
    """(grid, factors): the density of a row's place on the grid, given its factor."""
    logs = GRID[:, None] - LOG_FACTORS + np.log(d / 2)
    return np.exp(np.maximum(d / 2 * logs - np.exp(logs) - gammaln(d / 2), -200))


def places(squares: np.ndarray, d: int) -> np.ndarray:
    """Squared distances, in steps along the grid."""
    return ((np.log(squares / d + 1e-30) - float(GRID[0])) / STEP).clip(0, len(GRID) - 1.01)


@dataclass(frozen=True)
class Part:
    weight: float
    mean: np.ndarray  # (d, 1)
    shape: np.ndarray  # (d, d): the covariance at a factor of 1
    chances: np.ndarray  # of LOG_FACTORS

    @cached_property
    def root(self) -> np.ndarray:
        return np.linalg.cholesky(self.shape)

    @cached_property
    def whitener(self) -> np.ndarray:
        return solve_triangular(self.root, np.eye(len(self.root)), lower=True, check_finite=False)

    @cached_property
    def heights(self) -> np.ndarray:
        """The log of weight times density along the grid, without the powers of π, which cancel in a ratio."""
        d = len(self.shape)
        volumes = d / 2 * (GRID + np.log(d)) - gammaln(d / 2) + np.log(self.root.diagonal()).sum()
        return np.log(self.weight * _kernel(d) @ self.chances) - volumes

    def of(self, columns: np.ndarray) -> "Part":
        return replace(self, mean=self.mean[columns], shape=self.shape[np.ix_(columns, columns)])

    def white(self, z: np.ndarray) -> np.ndarray:
        return self.whitener.astype(z.dtype) @ (z - self.mean.astype(z.dtype))

    def squares(self, z: np.ndarray) -> np.ndarray:
        white = self.white(z)
        return np.einsum("dn,dn->n", white, white)

    def factor_chances(self, z: np.ndarray) -> np.ndarray:
        """(n, factors), up to each row's sum."""
        return (_kernel(len(z)) * self.chances)[places(self.squares(z), len(z)).round().astype(int)]


@dataclass(frozen=True)
class Membership:
    """The E step: what the parts make of some rows."""

    parts: list[Part]
    densities: np.ndarray  # (n,) logs
    shares: np.ndarray  # (K, n)
    pulls: np.ndarray  # (K, n): the expected inverse factor. A far row pulls less
    cells: np.ndarray  # (K, n): the nearest point of the grid

    @property
    def likelihood(self) -> float:
        return float(self.densities.mean())

    def members(self, k: int) -> tuple[np.ndarray | slice, np.ndarray]:
        """The rows that count in a part, and their weights in its moments."""
        counts = self.shares[k] > _IDLE
        rows = slice(None) if counts.mean() > 0.7 else np.flatnonzero(counts)
        return rows, self.shares[k, rows] * self.pulls[k, rows]


def expect(parts: list[Part], z: np.ndarray) -> Membership:
    z, d = z.astype(np.float32), len(z)
    squares = np.stack([part.squares(z) for part in parts])
    at = places(squares, d)
    below, heights = at.astype(int), np.concatenate([part.heights for part in parts])
    flat = below + len(GRID) * np.arange(len(parts))[:, None]
    rises, past = np.diff(heights).take(flat), at - below
    logs = heights.take(flat) + past * rises
    top = logs.max(0)
    shares = np.exp((logs - top).clip(-50).astype(np.float32))
    total = shares.sum(0)
    pulls = np.maximum(-2 / STEP * rises, 1e-6) / (squares + 1e-4)
    return Membership(parts, top + np.log(total), shares / total, pulls, below + (past > 0.5))


def fewest_rows(d: int) -> int:
    return max(2 * d, 30)


def maximise(seen: Membership, z: np.ndarray) -> list[Part]:
    """Parts with too few rows go. `z` may have moved since the rows were `seen`."""
    parts, sizes = [], seen.shares.sum(1, dtype=float)
    kept = np.flatnonzero(sizes >= min(fewest_rows(len(z)), sizes.max()))
    for k in kept.tolist():
        rows, weights = seen.members(k)
        counts, chances = np.bincount(seen.cells[k], seen.shares[k], len(GRID)), seen.parts[k].chances
        for _ in range(2):
            chances = chances * (counts / (_kernel(len(z)) @ chances) @ _kernel(len(z))) / sizes[k] + _FLOOR
        moments = _moments(z[:, rows], weights, sizes[k])
        parts.append(Part(sizes[k] / sizes[kept].sum(), *moments, chances / chances.sum()))
    return parts


def first_part(z: np.ndarray, pulls: np.ndarray, weight: float) -> Part:
    return Part(weight, *_moments(z, pulls, len(pulls)), _BROAD + _FLOOR)


def _moments(z: np.ndarray, weights: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    mean = (z @ weights / weights.sum())[:, None]
    centred = z - mean
    centred *= np.sqrt(weights / size)
    shape = centred @ centred.T
    return mean, shape + np.diag(1e-10 * shape.diagonal() + 1e-14)


def climb(parts: list[Part], z: np.ndarray, rounds: int) -> Membership:
    seen = expect(parts, z)
    for _ in range(rounds):
        before, seen = seen.likelihood, expect(maximise(seen, z), z)
        if abs(seen.likelihood - before) < 1e-3:
            break
    return seen
