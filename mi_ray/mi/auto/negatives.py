"""Scores rows that depend on each other, or share a stratum: only some rows can then be a row's negatives."""

import numpy as np
import torch

from mi_ray.mi.auto.bound import Ratios
from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.dependence import RowDependence

_BLOCK = 2**18  # scores held at once


@torch.no_grad()
def score_by_design(
    critic: RatioCritic, rows: np.ndarray, extra: np.ndarray | None, dependence: RowDependence
) -> Ratios:
    """As `score`. The negatives are the rows of the same stratum and of other units.

    A row's own unit is no independent draw, so it counts on the side of the own pair. Where a stratum has
    no other unit, as when z is the subject, its own rows are the negatives. A row with none scores 0.
    """
    pool = rows if extra is None else np.concatenate([rows, extra])
    strata = np.zeros(len(pool), np.int64) if dependence.strata is None else dependence.strata[pool]
    units = pool if dependence.units is None else dependence.units[pool]
    families = strata * (units.max() + 1) + units
    families = np.where(_sizes(families) == _sizes(strata), -1 - pool, families)
    kin_count, others_count = _sizes(families), _sizes(strata) - _sizes(families)

    left, right = critic.left(rows), critic.right(pool)
    own, by_row, by_column = torch.empty(len(rows)), torch.empty(2, len(rows)), torch.zeros(2, len(pool))
    step = max(1, _BLOCK // len(pool))
    for start in range(0, len(rows), step):
        block = slice(start, min(start + step, len(rows)))
        ratios = critic.ratios(left[block], right)
        own[block] = ratios.diagonal(start)
        is_kin = families[block, None] == families
        for side, mask in enumerate([is_kin, (strata[block, None] == strata) & ~is_kin]):
            masked = ratios * torch.from_numpy(mask)
            by_row[side, block] = masked.sum(1)
            by_column[side] += masked.sum(0)
    kin, others = (torch.stack([by_row, by_column], 1) if extra is None else by_row).double().numpy()
    kin_count, others_count = kin_count[: len(rows)], others_count[: len(rows)]
    is_alone = others_count == 0
    own_ratios = np.where(is_alone, 1.0, own.double().numpy())
    return Ratios(
        own_ratios,
        np.where(is_alone, 1.0, others / others_count.clip(1)),
        max(2, round(np.exp(np.log(kin_count + others_count).mean()))),
        np.where(is_alone, 0.0, kin / kin_count - own_ratios),
        1 + others_count / kin_count,
    )


def _sizes(codes: np.ndarray) -> np.ndarray:
    """For each row, how many share its code."""
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return counts[inverse]
