"""Readers whose scores are linear in the features."""

from functools import partial

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from mi_ray.mi.labels.fold import LabelFold, Reader, Scorer, Target
from mi_ray.mi.labels.logistic import LogisticFit, fit_logistic, penalty_path

RIDGES = (1e-4, 1e-2, 0.1, 1.0, 10.0)  # added to each variance of the standardised features
LOGISTIC_WORK = 2e10  # rows × columns × classes. Beyond it the discriminant stands alone: it needs one pass


def probe_path(fold: LabelFold, task: str) -> list[LogisticFit]:
    """Ask for it through `fold.shared`: the probe's accuracy comes from the same fits."""
    labels = fold.labels(task, "train"), fold.labels(task, "val")
    return penalty_path(fold.axes, *labels, fold.targets[task].classes)


def _logistic_scorer(fold: LabelFold, task: str, weights: Tensor) -> Scorer:
    log_prior = fold.counts(task, "train").clamp(min=1).log()
    return lambda rows: rows @ weights.T - log_prior


def logistic(fold: LabelFold, task: str, inverse_penalty: float) -> Scorer:
    start = fold.axes.variances.new_zeros(fold.targets[task].classes, len(fold.axes.variances))
    return _logistic_scorer(
        fold, task, fit_logistic(fold.axes, fold.labels(task, "train"), start, inverse_penalty)
    )


def discriminant_axes(fold: LabelFold, means: Tensor, counts: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Fisher's directions (axes, r) for clusters of training rows, and the variance of their means along each.

    Along each, the variance within a cluster is 1. Directions that chance alone would give are left out.
    """
    whiten, total = (fold.axes.variances + ridge).rsqrt(), counts.sum()
    whiten[-1] = 0  # the column of ones
    spread = means * whiten * (counts / total).sqrt()[:, None]
    _, singular, directions = torch.linalg.svd(spread, full_matrices=False)
    between = singular.square().clamp(max=1 - 1e-4)
    freedom = (fold.axes.variances * whiten.square()).sum()
    chance = (freedom.sqrt() + counts.count_nonzero().sqrt()).square() / total  # Marchenko and Pastur's edge
    kept = max(1, int((between / (1 - between) > chance).sum()))
    ratio = between[:kept] / (1 - between[:kept])
    return whiten[:, None] * directions[:kept].T * (1 + ratio).sqrt(), ratio


def cluster_means(rows: Tensor, cluster: Tensor, clusters: int) -> tuple[Tensor, Tensor]:
    counts = cluster.bincount(minlength=clusters).float()
    sums = rows.new_zeros(clusters, rows.shape[1]).index_add_(0, cluster, rows)
    return sums / counts.clamp(min=1)[:, None], counts


def _class_means(fold: LabelFold, task: str) -> tuple[Tensor, Tensor]:
    return cluster_means(fold.axes.rows["train"], fold.labels(task, "train"), fold.targets[task].classes)


def discriminant(fold: LabelFold, task: str, ridge: float) -> Scorer:
    """Gaussian classes that share a covariance. A small class's mean is drawn toward the centre."""
    means, counts = fold.shared(_class_means, task)
    directions, between = discriminant_axes(fold, means, counts, ridge)
    evidence = counts[:, None] * between
    centres = means @ directions * evidence / (evidence + 1)
    return lambda rows: rows @ directions @ centres.T - centres.square().sum(1) / 2


def normal_edges(target: Target) -> np.ndarray:
    """The edges of a measurement's bins, were it bent into a standard normal."""
    return ndtri(np.cumsum(target.shares)[:-1])


def ridge_weights(fold: LabelFold, values: Tensor, ridge: float) -> Tensor:
    """Least squares on the fold's axes. They are uncorrelated, so it needs no solver. The intercept is free."""
    rows, curvature = fold.axes.rows["train"], fold.axes.variances + ridge
    curvature[-1] = 1
    return rows.T @ values / len(rows) / curvature


def regression(fold: LabelFold, task: str, ridge: float, bent: bool) -> Scorer:
    """A measurement, as it is or `bent` into a normal, is linear in the features with Gaussian noise."""
    target = fold.targets[task]
    assert target.edges is not None
    edges = (
        normal_edges(target) if bent else (target.edges - target.edges.mean()) / (np.ptp(target.edges) or 1)
    )
    step = np.diff(edges) if len(edges) > 1 else np.ones(1)
    ends = np.r_[edges[0] - 2 * step[0], edges, edges[-1] + 2 * step[-1]]
    rows = fold.axes.rows["train"]
    centres, log_density = (
        rows.new_tensor(part) for part in ((ends[1:] + ends[:-1]) / 2, np.log(target.shares / np.diff(ends)))
    )
    weights = ridge_weights(fold, centres[fold.labels(task, "train")], ridge)
    noise = (
        (fold.axes.rows["val"] @ weights - centres[fold.labels(task, "val")]).square().mean().clamp(min=1e-8)
    )
    return lambda rows: -(centres - (rows @ weights)[:, None]).square() / (2 * noise) - log_density


def linear_readers(fold: LabelFold, task: str) -> dict[str, list[tuple[Reader, Scorer]]]:
    """By family, each setting with its fit."""

    def fitted(family: list[Reader]) -> list[tuple[Reader, Scorer]]:
        return [(reader, reader(fold, task)) for reader in family]

    target = fold.targets[task]
    found = {"discriminant": fitted([partial(discriminant, ridge=ridge) for ridge in RIDGES])}
    if target.edges is not None:
        for name, bent in (("regression", False), ("bent regression", True)):
            found[name] = fitted([partial(regression, ridge=ridge, bent=bent) for ridge in RIDGES])
    elif fold.rows["train"].numel() * target.classes <= LOGISTIC_WORK:
        found["logistic"] = [
            (
                partial(logistic, inverse_penalty=fit.inverse_penalty),
                _logistic_scorer(fold, task, fit.weights),
            )
            for fit in fold.shared(probe_path, task)
        ]
    return found
