"""For groups and series: a Gaussian critic whose directions come from the differences within each unit.

Between a few units, many columns correlate by chance, and those directions crowd out the real ones.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import Canonical, critic_of, whitener
from mi_ray.mi.auto.proposals import Evidence, Proposal
from mi_ray.mi.dependence import stratum_means

_MOST_FEATURES, _ROWS_PER_FEATURE = 128, 10  # a side
_MOST_ROWS = 50_000


def propose(evidence: Evidence) -> Iterator[Proposal]:
    fold = evidence.fold
    if fold.dependence.units is None:
        return
    most = int(np.clip(len(fold.train) // _ROWS_PER_FEATURE, 1, _MOST_FEATURES))
    for inputs in (FeatureChoice("ranks", most), FeatureChoice("scaled", most)):
        yield Proposal(
            f"gaussian within units ({inputs.view})", partial(_critic, inputs=inputs), is_linear=True
        )


def _critic(fold: Fold, inputs: FeatureChoice) -> RatioCritic:
    """The strength along each direction is measured on whole rows, so it includes what the units share."""
    assert fold.dependence.units is not None
    rows = np.sort(fold.train[:_MOST_ROWS])
    units, sides = fold.dependence.units[rows], []
    for features in fold.features(inputs):
        centred = features - features[rows].mean(axis=0, dtype=float)
        sides.append(centred @ whitener(centred[rows].T @ centred[rows] / len(rows), 1e-6))
    if fold.dependence.is_ordered:
        x, y = (np.diff(side[rows], axis=0)[np.diff(units) == 0] for side in sides)
        count = len(x) // 2  # successive differences share a row
    else:
        x, y = (side[rows] - stratum_means(side[rows], units) for side in sides)
        count = len(rows) - fold.dependence.count(rows)
    if not (k := _count_related(x, y, count)):
        return CONSTANT
    x_turn, _, y_turn = np.linalg.svd(x.T @ y, full_matrices=False)
    u, v = sides[0] @ x_turn[:, :k], sides[1] @ y_turn[:k].T
    return critic_of(Canonical(u, v, (u[rows] * v[rows]).mean(axis=0).clip(0, 1 - 1e-10)))


def _count_related(x: np.ndarray, y: np.ndarray, rows: int) -> int:
    """The canonical correlations that noise of that shape would not reach."""
    if not (rows and x.size and y.size):
        return 0
    x, y = (side @ whitener(side.T @ side / len(side), 1e-6) for side in (x, y))
    edge = (math.sqrt(x.shape[1]) + math.sqrt(y.shape[1]) + 1) / math.sqrt(rows)
    return int((np.linalg.svd(x.T @ y / len(x), compute_uv=False) > edge).sum())
