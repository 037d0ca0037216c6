"""Given z, a Gaussian critic for each stratum or region of z: for dependence whose sign or strength changes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import gaussian_critic
from mi_ray.mi.auto.proposals import Evidence, Proposal
from mi_ray.mi.dependence import nearby_cells

_REGIONS = (4, 16)
_MOST_CELLS, _MOST_FEATURES, _MOST_GIVEN = 48, 128, 6
_FEWEST_ROWS = 30  # that train a cell's critic


def propose(evidence: Evidence) -> Iterator[Proposal]:
    fold, inputs = evidence.fold, FeatureChoice(evidence.view, "all")
    if not fold.given_columns or sum(side.shape[1] for side in fold.features(inputs)) > _MOST_FEATURES:
        return
    if fold.dependence.strata is not None:
        yield Proposal(
            "gaussian in each stratum", partial(_critic, inputs=inputs, cells=fold.dependence.strata)
        )
    elif fold.given_columns <= _MOST_GIVEN:
        z = fold.x.features("ranks")[:, fold.x.sources("ranks") < fold.given_columns]
        for count in _REGIONS:
            if len(fold.train) >= 2 * _FEWEST_ROWS * count:
                fit = partial(_critic, inputs=inputs, cells=nearby_cells(z, len(z) // count))
                yield Proposal(f"gaussian in each of {count} regions", fit)


def _critic(fold: Fold, inputs: FeatureChoice, cells: np.ndarray) -> RatioCritic:
    """A row's x holds its z, and so chooses the critic."""
    counts = np.bincount(cells[fold.train])
    critics = {
        cell: gaussian_critic(replace(fold, train=fold.train[cells[fold.train] == cell], _cache={}), inputs)
        for cell in np.argsort(-counts, kind="stable")[:_MOST_CELLS].tolist()
        if counts[cell] >= _FEWEST_ROWS
    }

    def pair(left: Tensor, right: Tensor) -> Tensor:
        rows, scores = left.numpy(), torch.zeros(len(left), len(right))
        for cell, critic in critics.items():
            if (inside := cells[rows] == cell).any():
                scores[inside] = critic.pair(critic.left(rows[inside]), critic.right(right.numpy())).float()
        return scores

    return RatioCritic(torch.from_numpy, torch.from_numpy, pair)
