"""The estimators and critics. Configs and reports must not import torch, so functions are named as text."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["lower_bound", "plug_in"]


@dataclass(frozen=True)
class Estimator:
    """Functions are `module:function`, within `mi_ray.mi`."""

    title: str
    kind: Kind
    estimate: str  # nats, from a critic's (K, K) scores; without a critic, from the arrays x and y
    climbs: str | None = None  # what its critic maximises, from the same scores; None if it has no critic
    ceiling: str | None = None  # the most bits that it can read from so many rows at once


_JS, MINE = "bounds:jensen_shannon", "bounds:mine"
ESTIMATORS = {
    "dv": Estimator("DV", "lower_bound", "bounds:dv", "bounds:dv"),
    "nwj": Estimator("NWJ", "lower_bound", "bounds:nwj", "bounds:nwj"),
    "infonce": Estimator(
        "InfoNCE", "lower_bound", "bounds:infonce", "bounds:infonce", "ceilings:infonce_bits"
    ),
    "js": Estimator("JS", "lower_bound", "bounds:js", _JS),
    "mine": Estimator("MINE", "lower_bound", "bounds:dv", MINE),
    "smile-1": Estimator("SMILE-1", "plug_in", "bounds:smile_1", _JS),
    "smile-5": Estimator("SMILE-5", "plug_in", "bounds:smile_5", _JS),
    "smile-inf": Estimator("SMILE-∞", "lower_bound", "bounds:dv", _JS),
    "fdime": Estimator("f-DIME", "plug_in", "bounds:fdime", _JS),
    "ksg": Estimator("KSG", "plug_in", "classical:ksg", ceiling="classical:ksg_ceiling_bits"),
    "gaussian": Estimator("Gaussian/CCA", "plug_in", "classical:gaussian"),
}
ESTIMATOR_NAMES = tuple(ESTIMATORS)
BOUND_NAMES = tuple(name for name in ESTIMATORS if ESTIMATORS[name].climbs)
CLASSICAL_NAMES = tuple(name for name in ESTIMATORS if name not in BOUND_NAMES)
CRITIC_NAMES = ("inner", "bilinear", "separable", "joint")
RUNAWAY_BITS = 10.0  # a median this far above the truth, or below zero, has diverged


def trained_alike(estimator: str) -> tuple[str, ...]:
    """The estimators whose critic is trained exactly as this one's is, itself included."""
    climbs = ESTIMATORS[estimator].climbs
    return tuple(name for name in BOUND_NAMES if ESTIMATORS[name].climbs == climbs) or (estimator,)
