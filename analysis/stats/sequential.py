"""Intervals that stay valid when they are looked at again after each new seed.

A group-sequential design (Lan and DeMets): each look spends a part of the error. The t statistic's path has
the same law whatever the noise's size, so the boundaries are exact for normal noise, even at 3 seeds.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

SPENDING = 1.5  # the error spent so far grows as the looks to this power; above 1 favours the later looks
_CELLS = 160
_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 4001)


@dataclass(frozen=True)
class Looks:
    """A look after each seed from `first` to `last`, both fixed before the run."""

    first: int
    last: int

    def error_at(self, seeds: ArrayLike, error: float) -> np.ndarray:
        """The two-sided level of a plain t interval at each count of seeds, such that all looks together
        err with the chance `error`. NaN before the first look."""
        place = np.minimum(seeds, self.last) - self.first
        return np.where(place >= 0, _levels(self.first, self.last, error)[np.maximum(place, 0)], np.nan)


def _beyond(sizes: np.ndarray, bounds: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """[sizes, bounds]: the chance that one more seed takes |u| from a size to past a bound.

    u = Σx / √Σx² is the t statistic on another scale. A new seed makes it u cos θ + sin θ, where θ is
    independent of the past and has the distribution function `turn`.
    """
    start = np.arcsin(np.minimum(bounds / np.hypot(1, sizes)[:, None], 1))
    phase = np.arctan(sizes)[:, None]
    ends = np.stack([np.pi - start - phase, start - phase, np.pi - start + phase, start + phase])
    return np.tensordot([1, -1, 1, -1], np.interp(ends, _ANGLES, turn), 1)


@cache
def _levels(first: int, last: int, error: float) -> np.ndarray:
    from scipy.optimize import brentq  # slow to import, and only `decide` needs it

    def level(u: ArrayLike, n: int) -> np.ndarray:
        return 2 * stdtr(n - 1, -np.sqrt((n - 1) * np.square(u) / np.maximum(n - np.square(u), 1e-300)))

    def excess(bound: float, mass: np.ndarray, sizes: np.ndarray, turn: np.ndarray, spent: float) -> float:
        return float(mass @ _beyond(sizes, np.array([bound]), turn)[:, 0]) - spent

    shares = error * np.diff(np.linspace(0, 1, last - first + 2) ** SPENDING)
    edges = np.linspace(
        0, np.sqrt(first / (1 + (first - 1) / stdtrit(first - 1, shares[0] / 2) ** 2)), _CELLS
    )
    mass, levels = -np.diff(level(edges, first)), [shares[0]]  # of the paths that no look has stopped
    for n, spent in enumerate(shares[1:], start=first):
        sizes, turn = (edges[1:] + edges[:-1]) / 2, stdtr(n, np.sqrt(n) * np.tan(_ANGLES))
        edges = np.linspace(0, brentq(excess, 0, np.sqrt(n + 1), (mass, sizes, turn, spent)), _CELLS)
        mass = -np.diff(mass @ _beyond(sizes, edges, turn))
        levels.append(float(level(edges[-1], n + 1)))
    return np.array(levels)
