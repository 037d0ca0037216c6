"""The interpolated lower bound of Poole et al. (2019), from two numbers a row.

InfoNCE divides a pair's ratio e^f by its mean over the n negatives, so it cannot pass log n, and falls
short well before. A critic that approximates the true density ratio has a mean of 1 already. Dividing by
α·mean + (1 − α) keeps a valid bound for any critic, and lifts the ceiling to 1 + log(n/α).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from mi_ray.mi.auto.critic import RatioCritic

_BLOCK = 2**18  # scores held at once


@dataclass(frozen=True)
class Ratios:
    """Both are linear in e^f, so a mixture of critics needs no new scores."""

    own: np.ndarray  # (rows,): e^f of each row's own pair
    others: np.ndarray  # (rows,) or (2, rows): the mean of e^f over its negatives
    n: int  # negatives, and the own pair
    # Where rows come in units, a row's whole unit stands on the side of its own pair:
    kin: np.ndarray | float = 0.0  # the unit's mean e^f, less `own`
    units: np.ndarray | None = None  # (rows,): `n`, counted in units of that size

    def __add__(self, other: "Ratios") -> "Ratios":
        return replace(
            other, own=self.own + other.own, others=self.others + other.others, kin=self.kin + other.kin
        )

    def __mul__(self, weight: float) -> "Ratios":
        return replace(self, own=self.own * weight, others=self.others * weight, kin=self.kin * weight)


@torch.no_grad()
def score(critic: RatioCritic, rows: np.ndarray, extra: np.ndarray | None = None) -> Ratios:
    """Each x of `rows` against the y of `rows` and `extra`, in blocks.

    Without `extra`, the matrix is square, and `others` has a second line: each y against every x.
    """
    pool = rows if extra is None else np.concatenate([rows, extra])
    left, right = critic.left(rows), critic.right(pool)
    own, by_row = torch.empty(len(rows)), torch.empty(len(rows))
    by_column = torch.zeros(len(pool))
    step = max(1, _BLOCK // len(pool))
    for start in range(0, len(rows), step):
        ratios = critic.ratios(left[start : start + step], right)
        own[start : start + step] = ratios.diagonal(start)
        ratios.diagonal(start).zero_()
        by_row[start : start + step] = ratios.sum(1)
        by_column += ratios.sum(0)
    others = torch.stack([by_row, by_column]) if extra is None else by_row
    return Ratios(own.double().numpy(), others.double().numpy() / (len(pool) - 1), len(pool))


def interpolated_bound(ratios: Ratios, alpha: float) -> np.ndarray:
    """Nats for each row; their mean is the bound. With α = 1 it is InfoNCE."""
    # The last term has n − 1 scores to average, and the bound needs as many in the first.
    count = np.maximum((ratios.n if ratios.units is None else ratios.units) - (alpha < 1), 1)
    with_own = ratios.others + (ratios.own + ratios.kin - ratios.others) / count
    joint = np.log(ratios.own / (alpha * with_own + (1 - alpha)))
    return joint + 1 - ratios.others / (alpha * ratios.others + (1 - alpha))


def ceiling(n: int, alpha: float) -> float:
    return math.log(n) if alpha == 1 else 1 + math.log((n - 1) / alpha)
