"""The most that InfoNCE can read, and when an estimate has reached its ceiling."""

import math

import numpy as np
from scipy.special import entr, gammaln, xlog1py, xlogy

SATURATED_BITS = 0.5  # below the ceiling


def is_saturated(
    bits: float | None, ceiling: float | None, within: float = SATURATED_BITS, share: float | None = None
) -> bool:
    """Whether an estimate is `within` so much of its ceiling, and also within that `share` of it."""
    if bits is None or ceiling is None:
        return False
    return bool(bits >= ceiling - (within if share is None else min(within, share * ceiling)))


def infonce_bits(pairs: int) -> float:
    """With each x against the K values of y."""
    return math.log2(pairs)


def batch_limit_bits(pairs: int) -> float:
    """With each of 2K views against all the others."""
    return math.log2(2 * pairs - 1)


def entropy_bits(counts: np.ndarray) -> float:
    return float(entr(counts / counts.sum()).sum() / math.log(2))


def class_ceiling_bits(counts: np.ndarray, pairs: int) -> float:
    """What perfect features score: log(2K−1) − E log(1+2M), where M of the other pairs share the class."""
    sizes, repeats = np.unique(counts[counts > 0], return_counts=True)
    share, others = (sizes / counts.sum())[:, None], np.arange(pairs)
    log_ways = gammaln(pairs) - gammaln(others + 1) - gammaln(pairs - others)
    chance = np.exp(log_ways + xlogy(others, share) + xlog1py(pairs - 1 - others, -share))  # (sizes, K)
    return batch_limit_bits(pairs) - float((repeats * share[:, 0]) @ chance @ np.log2(1 + 2 * others))
