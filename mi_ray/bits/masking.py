"""The entropy of each bit of a code, and masks chosen by it. For any binary or thresholded features."""

import logging
import math
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import entr

from mi_ray.errors import InputError, unknown
from mi_ray.tables.values import as_matrix

logger = logging.getLogger("mi_ray")

STRATEGIES = ("bottom", "top", "random")


def bit_entropies(bits: np.ndarray) -> np.ndarray:
    """Of each column of a boolean matrix, in bits."""
    ones = bits.sum(axis=0)
    # Both shares come from counts, so that a bit and its complement tie exactly.
    return (entr(ones / len(bits)) + entr((len(bits) - ones) / len(bits))) / math.log(2)


def masked_count(fraction: float, bits: int) -> int:
    """Rounded down, and the same for every strategy."""
    return math.floor(fraction * bits + 1e-9)  # 0.29 × 100 is a little under 29


def masking_turns(
    entropies: np.ndarray, strategy: str, rng: np.random.Generator, masks: int = 1
) -> np.ndarray:
    """Each bit's turn to be masked, from 0: (bits,), or (masks, bits) for `random`.

    `turns < count` is a mask, and a larger mask holds every smaller one.
    """
    if strategy not in STRATEGIES:
        raise unknown("strategy", str(strategy), STRATEGIES)
    if strategy == "random":
        return rng.permuted(np.tile(np.arange(len(entropies), dtype=np.int32), (masks, 1)), axis=1)
    turns = np.argsort(np.argsort(entropies, kind="stable"))
    return turns if strategy == "bottom" else len(turns) - 1 - turns


def _as_bits(features: Any, threshold: Any, name: str) -> np.ndarray:
    matrix = as_matrix(features, name)
    levels = as_matrix(threshold if np.ndim(threshold) else [threshold], "threshold").ravel()
    if len(levels) not in (1, matrix.shape[1]):
        raise InputError(
            f"threshold has {len(levels)} values, but {name} has {matrix.shape[1]} columns. "
            "Give one number, or one for each column."
        )
    bits = matrix > levels
    if (bits == bits[0]).all() and (matrix != matrix[0]).any():
        logger.warning(
            f"No column of {name} crosses the threshold, so every bit is constant. Set `threshold`."
        )
    return bits


def entropy_profile(features: Any, *, threshold: Any = 0.0) -> np.ndarray:
    """The entropy of each column of `features > threshold`.

    Args:
        features: An array, tensor or table, one item a row.
        threshold: One number, or one a column. 0 suits booleans, 0 and 1, ±1, logits and ReLU outputs.

    Returns:
        From 0 to 1 bit for each column, in their order.

    Example:
        >>> mi_ray.entropy_profile([[1, 1], [0, 1]])
        array([1., 0.])
    """
    return bit_entropies(_as_bits(features, threshold, "features"))


def mask_bits(
    features: Any,
    fraction: float,
    strategy: str = "bottom",
    *,
    reference: Any = None,
    threshold: Any = 0.0,
    fill: float = 0.5,
    seed: int = 0,
) -> np.ndarray:
    """Hides some columns of `features > threshold`, chosen by their entropy.

    Args:
        features: An array, tensor or table, one item a row.
        fraction: The share of the columns to mask, rounded down.
        strategy: `bottom` masks the columns of lowest entropy, `top` those of highest, `random` any.
        reference: Measure entropy on these features: pass familiar data, to mask unfamiliar data alike.
        threshold: As in `entropy_profile`.
        fill: What a masked column holds.
        seed: Of the `random` strategy.

    Returns:
        The bits as float32.

    Example:
        >>> mi_ray.mask_bits([[1, 1], [0, 1]], 0.5).tolist()
        [[1.0, 0.5], [0.0, 0.5]]
    """
    if not isinstance(fraction, Real) or not 0 <= fraction <= 1:
        raise InputError(f"fraction={fraction!r} is not a share of the bits. Give a number from 0 to 1.")
    bits = _as_bits(features, threshold, "features")
    ranked = bits if reference is None else _as_bits(reference, threshold, "reference")
    if ranked.shape[1] != bits.shape[1]:
        raise InputError(
            f"reference has {ranked.shape[1]} columns but features has {bits.shape[1]}. "
            "Encode both with the same encoder."
        )
    turns = masking_turns(bit_entropies(ranked), strategy, np.random.default_rng(seed))
    return np.where(turns < masked_count(fraction, bits.shape[1]), np.float32(fill), bits)
