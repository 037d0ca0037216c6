"""The symmetric channel: a label is kept, or with probability β replaced by any other.

With two classes it is the binary symmetric channel, which carries 1 - H(β) bits.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr


def channel_matrix(flip: float, classes: int) -> np.ndarray:
    """p(sent, received) for equally likely labels, (classes, classes)."""
    return np.where(np.eye(classes, dtype=bool), 1 - flip, flip / (classes - 1)) / classes


def table_bits(joint: np.ndarray) -> float:
    """The MI of a table of joint probabilities."""
    return float(entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()) / math.log(2)


def channel_bits(flip: float, classes: int = 2) -> float:
    lost = float(entr(flip) + entr(1 - flip)) + flip * math.log(classes - 1)
    return (math.log(classes) - lost) / math.log(2)


@lru_cache
def flip_for(bits: float, classes: int = 2) -> float:
    """The β at which one label carries `bits`."""
    chance = 1 - 1 / classes
    if bits >= channel_bits(0.0, classes):
        return 0.0
    if bits <= max(0.0, channel_bits(chance, classes)):
        return chance
    return float(brentq(lambda flip: channel_bits(flip, classes) - bits, 0, chance, xtol=1e-14))
