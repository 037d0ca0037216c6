"""Four published upper bounds on the supervised loss, given a contrastive loss."""

import math
from functools import lru_cache

import numpy as np
from scipy.stats import binom

from mi_ray.errors import InputError

_EULER = 0.577  # to three places, as behind the published values


def supervised_loss_bounds(loss_nats: float, n_classes: int, n_negatives: int) -> dict[str, float | None]:
    """The bounds of Arora (2019), Nozawa & Sato (2021), Ash (2021) and Bao (2022), in nats.

    They assume balanced classes, and Bao's assumes temperature 1. The first two are None when the
    anchor and its negatives are too few to cover every class; any bound that is not finite is None.
    A negative value is kept: it shows that the loss lies below what the theory allows.
    """
    if n_classes < 2 or n_negatives < 1:
        raise InputError(
            f"The bounds need at least 2 classes and 1 negative, not {n_classes} and {n_negatives}."
        )
    classes, negatives = int(n_classes), int(n_negatives)
    same_class = np.arange(negatives + 1)
    collision = binom.pmf(same_class, negatives, 1 / classes) @ np.log1p(same_class)  # E log(1 + M)
    no_collision = np.float64(1 - 1 / classes) ** negatives
    coverage = _chance_of_every_class(classes, negatives + 1)
    collector = max(1.0, 2 * (classes - 1) * (math.log(classes - 1) + _EULER) / negatives)
    with np.errstate(all="ignore"):
        bounds = {
            "arora": (loss_nats - collision) / (no_collision * coverage),
            "nozawa_sato": (2 * loss_nats - collision) / coverage,
            "ash": 2 * collector * (loss_nats - collision) / no_collision,
            "bao": loss_nats + math.log(classes / negatives) + 2 * math.log(math.cosh(1)),
        }
    return {name: float(value) if math.isfinite(value) else None for name, value in bounds.items()}


@lru_cache(maxsize=64)
def _chance_of_every_class(classes: int, draws: int) -> float:
    """By recursion on the number of classes seen, since the closed form's alternating sum cancels badly."""
    if draws < classes:
        return 0.0
    expected_unseen = classes * (1 - 1 / classes) ** draws
    if expected_unseen < 1e-8:  # the sum's first term; the next is below its square
        return 1 - expected_unseen
    repeat = np.arange(classes + 1) / classes
    fresh = 1 - repeat[:-1]
    seen = np.zeros(classes + 1)
    seen[0] = 1.0
    for _ in range(draws):
        advanced = seen[:-1] * fresh
        seen *= repeat
        seen[1:] += advanced
    return float(seen[-1])
