"""What the game allows: a perfect distinguisher guesses among the candidates that share the codeword."""

import math
from collections.abc import Iterable
from decimal import Decimal, localcontext
from numbers import Integral

import numpy as np
from scipy.integrate import quad

from mi_ray.errors import InputError


def _check_k(k: int) -> None:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k={k!r} is not a number of candidates. Give a whole number of at least 1.")


def win_probability(frequencies: Iterable[float], k: int) -> float:
    """The best chance of winning the bit game, if the bits are independent.

    Args:
        frequencies: For each bit, the share of items in which it is 1.
        k: Candidates in a game.

    Returns:
        The paper's (1/k) Σ_c [1 − (1 − p_c)^k] over codewords c, expanded so that it needs no such sum:
        (1/k) Σ_j (−1)^(j+1) C(k, j) Π_i [f_i^j + (1 − f_i)^j].

    Example:
        >>> mi_ray.bits.win_probability([0.5], k=2)
        0.75
    """
    _check_k(k)
    ones = [Decimal(float(frequency)) for frequency in frequencies]
    if not all(one.is_finite() and 0 <= one <= 1 for one in ones):
        raise InputError(
            "A bit's frequency is the share of items in which it is 1. Give numbers from 0 to 1."
        )
    with localcontext(prec=25 + int(k) // 3):  # terms as large as 2^k cancel
        terms = (
            (-1) ** (j + 1)
            * math.comb(k, j)
            * math.prod((f**j + (1 - f) ** j for f in ones), start=Decimal(1))
            for j in range(1, k + 1)
        )
        return float(sum(terms) / int(k))


def codeword_win_probability(codes: np.ndarray, k: int) -> float:
    """The chance of winning among `k` different rows of `codes` (N, bits), whose bits may be dependent."""
    _check_k(k)
    if len(codes) < k:
        raise InputError(f"A game of k={k} needs that many codewords, not {len(codes)}. Lower k.")
    counts, drawn = np.unique(codes, axis=0, return_counts=True)[1], np.arange(k)
    absent = np.prod(np.maximum(len(codes) - counts[:, None] - drawn, 0) / (len(codes) - drawn), axis=1)
    return min(1.0, float((1 - absent).sum() / k))


def loss_threshold(rule: str, k: int) -> float:
    """The final loss, in nats, at or under which a trial has converged."""
    if rule == "paper":  # an 80% drop from guessing evenly
        return 0.2 * math.log(k)
    if rule == "code":
        # 0.8 × the loss of k uniform numbers divided by their sum S: 1 + E log S, by Frullani's integral.
        log_sum = quad(lambda t: (math.exp(-t) - (-math.expm1(-t) / t) ** k) / t, 0, math.inf)[0]
        return 0.8 * (1 + log_sum)
    return math.inf
