"""What configs and reports, which must not import torch, know of the estimators and critics."""

from typing import Literal

Kind = Literal["lower_bound", "plug_in"]

BOUND_NAMES = ("dv", "nwj", "infonce", "js", "mine", "smile-1", "smile-5", "smile-inf", "fdime")
CLASSICAL_NAMES = ("ksg", "gaussian")
ESTIMATOR_NAMES = BOUND_NAMES + CLASSICAL_NAMES
CRITIC_NAMES = ("inner", "bilinear", "separable", "joint")
RUNAWAY_BITS = 10.0  # a median this far above the truth, or below zero, has diverged

_CLIMB_JENSEN_SHANNON = ("js", "smile-1", "smile-5", "smile-inf", "fdime")


def trained_alike(estimator: str) -> tuple[str, ...]:
    """The estimators whose critic is trained exactly as this one's is, itself included."""
    return _CLIMB_JENSEN_SHANNON if estimator in _CLIMB_JENSEN_SHANNON else (estimator,)
