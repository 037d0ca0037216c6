"""The critic for features that mix several two-state sources: attributes, flags, the tiles of a mosaic.

Their 2^k clusters are too many for a mixture, and far from Gaussian. Independent component analysis pulls
the canonical variates apart into the sources, and each then needs only a 2×2 table.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import canonical
from mi_ray.mi.auto.proposals import Evidence, Proposal

_MAX_SOURCES = 64
_MAX_ROWS = 20_000


def propose(evidence: Evidence) -> Iterator[Proposal]:
    fit = partial(two_state_critic, inputs=evidence.inputs, sparse=evidence.sparse)
    yield Proposal(f"two-state sources ({evidence.inputs})", fit)


def two_state_critic(fold: Fold, inputs: FeatureChoice, sparse: bool) -> RatioCritic:
    from sklearn.decomposition import fastica

    fit, rows, k = canonical(fold, inputs, sparse), fold.train[:_MAX_ROWS], _MAX_SOURCES
    if not len(fit.rho):
        return CONSTANT
    u, v = fit.u[:, :k], fit.v[:, :k]
    try:
        with warnings.catch_warnings(action="ignore"):  # it need not converge: validation decides
            turn = fastica(u[rows], whiten=False, fun=_cube, max_iter=40, tol=1e-5, random_state=0)[1].T
    except ValueError:  # directions that coincide, as in columns that are nearly all 0, cannot be unmixed
        return CONSTANT
    unmixed = [u @ turn, v @ (fit.rho[:k, None] * turn)]
    unmixed = [values / values[rows].std(axis=0).clip(1e-9) for values in unmixed]
    if np.median(_bimodality(unmixed[0][rows])) < 0.5:
        return CONSTANT

    # EM over each source's four joint states. Arrays are (states, rows, k).
    highs = [(values[rows] > (values[rows] ** 3).mean(axis=0) / 2).astype(float) for values in unmixed]
    joint = np.stack([1 - highs[0], highs[0]])[:, None] * np.stack([1 - highs[1], highs[1]])
    for _ in range(8):
        table = (joint.sum(axis=2) + 0.3) / (len(rows) + 1.2)  # (2, 2, k)
        lines = [
            _log_odds(unmixed[0][rows], joint[1].sum(0)),
            _log_odds(unmixed[1][rows], joint[:, 1].sum(0)),
        ]
        a, b = (
            _states(values[rows] * slope + offset)
            for values, (slope, offset) in zip(unmixed, lines, strict=True)
        )
        joint = table[:, :, None] * a[:, None] * b
        joint /= joint.sum(axis=(0, 1))

    def likelihoods(which: int, chosen: np.ndarray) -> np.ndarray:
        """(2, n, k): p(value | state) / p(value)."""
        states = _states(unmixed[which][chosen] * lines[which][0] + lines[which][1])
        return states / (states * table.sum(axis=1 - which)[:, None]).sum(axis=0)

    return RatioCritic(
        lambda chosen: torch.from_numpy(np.einsum("snk,stk->nkt", likelihoods(0, chosen), table)).float(),
        lambda chosen: torch.from_numpy(likelihoods(1, chosen)).permute(1, 2, 0).float(),
        _add_sources,
    )


def _cube(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's own takes a general power, which is ten times slower."""
    squares = values * values
    return squares * values, 3 * squares.mean(axis=-1)


def _bimodality(values: np.ndarray) -> np.ndarray:
    """Sarle's coefficient of standard scores: 1/3 for a Gaussian, 1 for two points."""
    squares = values * values
    return ((squares * values).mean(axis=0) ** 2 + 1) / (squares * squares).mean(axis=0).clip(1e-9)


def _log_odds(values: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slope and offset of log p(value | high) / p(value | low), for two Gaussians of one width."""
    upper, lower = ((values * share).sum(axis=0) / (share.sum(axis=0) + 1e-9) for share in (high, 1 - high))
    variance = (high * (values - upper) ** 2 + (1 - high) * (values - lower) ** 2).mean(axis=0) + 1e-4
    return (upper - lower) / variance, (lower**2 - upper**2) / (2 * variance)


def _states(log_odds: np.ndarray) -> np.ndarray:
    high = expit(log_odds.clip(-15, 15))
    return np.stack([1 - high, high])


def _add_sources(left: Tensor, right: Tensor) -> Tensor:
    scores = torch.zeros(len(left), len(right))
    for source in range(left.shape[1]):
        scores += (left[:, source] @ right[:, source].T).log_()
    return scores
