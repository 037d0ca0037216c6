"""Closed-form critics: canonical correlations, and class means along the canonical directions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import logsumexp

from mi_ray.mi.auto.critic import CONSTANT, RatioCritic, separable
from mi_ray.mi.auto.fold import MAX_FEATURES, FeatureChoice, Fold
from mi_ray.mi.auto.proposals import Evidence, Proposal
from mi_ray.mi.auto.variable import View
from mi_ray.mi.dependence import shifted_share, unit_weights

_COMPONENTS = (4, 16, 48, 160, 512)
_ROWS_PER_FEATURE, _ROWS_PER_COMPONENT = 2, 5  # at least
_FEATURES_PER_COMPONENT = 1.5  # more than so many, or there is little to reduce
_SPARSE_WIDTHS = range(12, 601)  # features of x and y together
_SPARSE_HANDICAP = 0.003  # nats. Near ties go to the plain fit, which is the steadier on other rows
_RICHER = 0.15  # nats
_SHARPNESS = (1.0, 0.6, 0.3)


@dataclass(frozen=True)
class Canonical:
    u: np.ndarray  # (N, k): uncorrelated, of deviation 1
    v: np.ndarray  # (N, k): column j correlates only with column j of u
    rho: np.ndarray  # (k,): the correlations to expect on new rows


def canonical(fold: Fold, inputs: FeatureChoice, sparse: bool = False) -> Canonical:
    """Only the directions that stand out from chance. `sparse` first zeroes the weak covariances."""
    return fold.cached(("canonical", inputs, sparse), lambda: _canonical(fold, inputs, sparse))


def _canonical(fold: Fold, inputs: FeatureChoice, sparse: bool) -> Canonical:
    x, y = fold.features(inputs)
    n, width = len(fold.train), x.shape[1]
    if not (width and y.shape[1]):
        return Canonical(x[:, :0], y[:, :0], np.empty(0))
    mean, covariance, precision = fold.cached(("moments", inputs), lambda: _moments(x, y, fold.train))
    units = fold.dependence.of(fold.train)
    if sparse:
        deviations = np.sqrt(np.diag(covariance))
        chance = math.sqrt(2 * math.log(len(mean) ** 2) / n) * np.outer(deviations, deviations)
        if units is not None:
            weights = np.concatenate([unit_weights(side[fold.train], units) for side in (x, y)])
            chance *= np.sqrt(1 + np.outer(weights, weights))
        covariance = covariance * (np.abs(covariance) >= chance)
    x_white = whitener(covariance[:width, :width], precision)
    y_white = whitener(covariance[width:, width:], precision)
    x_turn, rho, y_turn = np.linalg.svd(x_white.T @ covariance[:width, width:] @ y_white, full_matrices=False)
    rho = np.minimum(rho, 1 - 1e-10)
    if sparse:
        k = int((rho > 1 / math.sqrt(n)).sum())
    else:
        p, q = x_white.shape[1], y_white.shape[1]
        k = _count_above_chance(rho, p, q, n)
        # Fitted directions look better on their own rows; this is the leave-one-out inflation of the noise.
        rho = np.sqrt(np.maximum(1 - (1 - rho**2) / max(1 - (p + q - 1) / n, 0.01) ** 2, 0))
        k = min(k, int((rho > 0).sum()))
    x_map, y_map = x_white @ x_turn[:, :k], y_white @ y_turn[:k].T
    u, v = x @ x_map.astype(x.dtype) - mean[:width] @ x_map, y @ y_map.astype(y.dtype) - mean[width:] @ y_map
    if sparse:  # the thinned covariance is no real one: measure along its directions
        u, v = (part / part[fold.train].std(axis=0).clip(1e-12) for part in (u, v))
        rho = (u[fold.train] * v[fold.train]).mean(axis=0, dtype=float).clip(0, 1 - 1e-10)
    if units is not None and k:
        is_real = _above_chance_between_units(
            u[fold.train], v[fold.train], x[fold.train], y[fold.train], units
        )
        return Canonical(u[:, is_real], v[:, is_real], rho[:k][is_real])
    return Canonical(u, v, rho[:k])


def _above_chance_between_units(
    u: np.ndarray, v: np.ndarray, x: np.ndarray, y: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """(k,): a direction that follows the units rests on few cases, and was the best of all that follow them."""
    cases = len(u) / (1 + unit_weights(u, units) * unit_weights(v, units))
    p, q = (max(shifted_share(side, units).sum(), 1) for side in (x, y))
    edge = np.tanh((math.sqrt(p) + math.sqrt(q) + 1) / np.sqrt(cases))
    return (u * v).mean(axis=0) > edge


def _moments(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean, the covariance, and the share of the top variance below which it is rounding error."""
    dtype = np.float64 if x.shape[1] + y.shape[1] <= 600 else np.float32
    joint: np.ndarray = np.hstack([x[rows], y[rows]], dtype=dtype)
    mean = joint.mean(axis=0, dtype=float)
    joint -= mean
    return mean, (joint.T @ joint).astype(float) / len(rows), 1e-10 if dtype is np.float64 else 1e-5


def whitener(covariance: np.ndarray, precision: float = 1e-10) -> np.ndarray:
    """(d, rank): a map to uncorrelated features of deviation 1."""
    variances, directions = np.linalg.eigh(covariance)
    real = variances > max(precision * variances[-1], 1e-14)
    return directions[:, real] / np.sqrt(variances[real])


def _count_above_chance(rho: np.ndarray, p: int, q: int, n: int) -> int:
    """Wachter's edge for the largest canonical correlation of noise, with a margin for its spread."""
    for k, correlation in enumerate(rho):
        a, b = (p - k + 0.5) / n, (q - k + 0.5) / n
        if a + b >= 1:
            return k
        edge = math.sqrt(a * (1 - b)) + math.sqrt(b * (1 - a))
        if correlation < edge + (1.0 if k == 0 else 0.3) * (1 - edge**2) / math.sqrt(n):
            return k
    return len(rho)


def gaussian_critic(fold: Fold, inputs: FeatureChoice, sparse: bool = False) -> RatioCritic:
    return critic_of(canonical(fold, inputs, sparse))


def critic_of(fit: Canonical) -> RatioCritic:
    """The exact log ratio, were the canonical variates jointly Gaussian."""
    if not len(fit.rho):
        return CONSTANT
    cross = fit.rho / (1 - fit.rho**2)
    offset = -np.log1p(-(fit.rho**2)).sum() / 2

    def left(rows: np.ndarray) -> np.ndarray:
        u = fit.u[rows]
        return np.column_stack([u * cross, offset - u**2 @ (cross * fit.rho) / 2, np.ones(len(u))])

    def right(rows: np.ndarray) -> np.ndarray:
        v = fit.v[rows]
        return np.column_stack([v, np.ones(len(v)), -(v**2) @ (cross * fit.rho) / 2])

    return separable(left, right)


def class_means_critic(fold: Fold, inputs: FeatureChoice, sharpness: float) -> RatioCritic:
    """Linear discriminant analysis, for a y of few distinct rows. `sharpness` scales its logits."""
    u = canonical(fold, inputs).u
    if not u.shape[1]:
        return CONSTANT
    classes = fold.y.symbols[fold.train]
    counts = np.bincount(classes, minlength=fold.y.n_symbols)
    means = np.zeros((len(counts), u.shape[1]))
    np.add.at(means, classes, u[fold.train])
    means /= np.maximum(counts, 1)[:, None]
    within = u[fold.train] - means[classes]
    slopes = np.linalg.solve(within.T @ within / len(within) + 1e-6 * np.eye(u.shape[1]), means.T)  # (k, C)
    offsets = -(means * slopes.T).sum(axis=1) / 2

    def left(rows: np.ndarray) -> np.ndarray:
        logits = sharpness * (u[rows] @ slopes + offsets)
        return logits - logsumexp(logits, b=counts / counts.sum(), axis=1, keepdims=True)

    return RatioCritic(
        lambda rows: torch.from_numpy(left(rows)).float(),
        lambda rows: torch.from_numpy(fold.y.symbols[rows]),
        lambda scores, symbols: scores[:, symbols],
    )


def propose(evidence: Evidence) -> Iterator[Proposal]:
    """Gaussian critics on each choice of features. Notes which fit the later candidates start from."""
    fold, names = evidence.fold, {}
    for inputs in _choices(fold):
        width = sum(features.shape[1] for features in fold.features(inputs))
        for sparse in (
            [False, True] if width in _SPARSE_WIDTHS and isinstance(inputs.subset, str) else [False]
        ):
            names[inputs, sparse] = name = f"{'sparse ' * sparse}gaussian ({inputs})"
            yield Proposal(name, partial(gaussian_critic, inputs=inputs, sparse=sparse), is_linear=True)
    nats = {key: _linear_nats(canonical(fold, *key), fold.validation) for key in names}
    found = [key for key in names if len(canonical(fold, *key).rho)]
    best = max(found or names, key=lambda key: evidence.scores[names[key]] - _SPARSE_HANDICAP * key[1])
    # On data far from Gaussian, a real direction can lower the critic's score. Later candidates need it.
    richest = max((key for key in found if key[0].view == best[0].view), key=nats.__getitem__, default=best)
    evidence.inputs, evidence.sparse = richest if nats[richest] > nats[best] + _RICHER else best
    evidence.favourite, evidence.view = names[best], best[0].view  # it has passed a test on the training rows


def propose_class_means(evidence: Evidence) -> Iterator[Proposal]:
    if evidence.stratified and evidence.fold.y.n_symbols <= MAX_FEATURES:
        for sharpness in _SHARPNESS:
            fit = partial(class_means_critic, inputs=evidence.inputs, sharpness=sharpness)
            yield Proposal(f"class means (sharpness {sharpness})", fit)


def _choices(fold: Fold) -> Iterator[FeatureChoice]:
    n, has_levels = len(fold.train), fold.x.has_levels or fold.y.has_levels
    views: list[View] = ["ranks", "scaled", "levels"] if has_levels else ["ranks", "scaled"]
    for view in views:
        yield FeatureChoice(view, "screened")
        widths = [variable.features(view).shape[1] for variable in (fold.x, fold.y)]
        all_fit = max(widths) <= MAX_FEATURES and sum(widths) * _ROWS_PER_FEATURE <= n
        if all_fit and not all(mask.all() for mask in fold.screened(view)):
            yield FeatureChoice(view, "all")
        for k in _COMPONENTS if view == "scaled" else ():  # ranks would bend the structure that they rely on
            if k * _FEATURES_PER_COMPONENT < max(widths) and k * _ROWS_PER_COMPONENT <= n:
                yield FeatureChoice(view, k)


def _linear_nats(fit: Canonical, rows: np.ndarray) -> float:
    """The Gaussian formula on these rows' correlations, less twice its bias."""
    u, v = fit.u[rows], fit.v[rows]
    rho = (u * v).sum(axis=0) / np.sqrt((u * u).sum(axis=0) * (v * v).sum(axis=0) + 1e-30)
    return float(-np.log1p(-(rho.clip(0, 0.999) ** 2)).sum() / 2 - len(rho) / len(rows))
