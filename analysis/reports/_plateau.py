"""Whether the critics behind a verdict had stopped learning, read from their staircase curves.

A level's rise is its estimate over the last quarter of its steps, minus that over the second quarter: what
the second half of the training gained. Each is a median of windows, so one wild batch does not count.
"""

import numpy as np
import pandas as pd

from mi_ray.config.claims import BITS_MARGIN
from mi_ray.config.estimator_names import RUNAWAY_BITS

PUBLISHED_STEPS = 4000
LIFT_OFF = 0.1  # of the stated MI. A flat curve below it may be one that has yet to rise
UNTRAINED = ("none", "inner")  # critics without weights
RULE = (
    f"A verdict is limited by training if, on either side of it, the second half of a level's steps moved the "
    f"estimate by over {BITS_MARGIN:g} bit on average; or if, in under {PUBLISHED_STEPS:,} steps, the estimate "
    f"stayed below {LIFT_OFF:.0%} of the stated MI."
)


def rises(levels: pd.DataFrame, curves: pd.DataFrame) -> np.ndarray:
    """In bits, for each row of `levels`; NaN if it has no curve."""
    points = curves.reindex(columns=["trial_id", "level", "true_bits", "mean_bits"])
    level, share = np.divmod(points["level"].astype(float), 1)
    bits = points["mean_bits"].astype(float).clip(-RUNAWAY_BITS, points["true_bits"] + RUNAWAY_BITS)
    second, last = (
        bits.where(share.between(start, start + 0.25)).groupby([points["trial_id"], level]).median()
        for start in (0.25, 0.75)
    )
    wanted = pd.MultiIndex.from_arrays([levels["trial_id"], levels["level"].astype(float)])
    return (last - second).reindex(wanted).to_numpy(float)


def limit_of_training(*sides: pd.DataFrame) -> str:
    """Why more steps might change a verdict on these rows; empty if every side has reached a plateau."""
    learning = [side[~side["critic"].isin(UNTRAINED) & ~side["diverged"]] for side in sides]
    if moves := [rise for side in learning if abs(rise := side["rise_bits"].mean()) > BITS_MARGIN]:
        return (
            f"Limited by training: the second half of the steps still moved the estimate by "
            f"{max(moves, key=abs):+.2f} bits. Raise staircase.steps."
        )
    short = [side[side["staircase.steps"] < PUBLISHED_STEPS] for side in learning]
    if any(side["mi_bits"].clip(lower=0).mean() < LIFT_OFF * side["true_bits"].mean() for side in short):
        return "Limited by training: one side's critics had not begun to learn. Raise staircase.steps."
    return ""
