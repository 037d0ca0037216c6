"""Kernel ridge regression that chooses its kernel and penalty for each target column, by marginal likelihood."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

_LANDMARKS, _RANK = 120, 48  # of each kernel's Nyström features
_JOINT_SCALES = (0.4, 0.8, 1.6)  # length scales, times the root of the width
_COLUMN_SCALES = (0.12, 0.35, 1.0)
_MAX_COLUMNS = 6  # with more, no column gets kernels of its own
_PENALTIES = np.geomspace(1e-6, 1e4, 21)[:, None]
_CURVE_COST = 2.0  # nats of evidence that a curved fit must gain over the straight one


class KernelRidge:
    """The features depend on the source alone, so they are computed once, for every row."""

    def __init__(self, source: np.ndarray) -> None:
        self.features = [source / np.sqrt(source.shape[1]), *_curved_features(source)]

    def fit(self, target: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means (N, q) as fitted, and as predicted: each training row's is then fitted without it."""
        n, centre = len(train), target[train].mean(axis=0)
        centred = target[train] - centre
        best = np.full(target.shape[1], -np.inf)
        fitted, leverage = np.zeros(target.shape), np.zeros(centred.shape)
        for index, features in enumerate(self.features):
            features = features - features[train].mean(axis=0)
            sizes, turn = np.linalg.eigh(features[train].T @ features[train])
            sizes, features = sizes.clip(0), features @ turn
            products = features[train].T @ centred  # (m, q)
            unexplained = (centred**2).sum(axis=0) - 1 / (sizes + _PENALTIES) @ products**2  # (penalties, q)
            complexity = np.log1p(sizes / _PENALTIES).sum(axis=1, keepdims=True)
            evidence = -((n - 1) * np.log(unexplained.clip(1e-12)) + complexity) / 2 - _CURVE_COST * (
                index > 0
            )
            if (better := evidence.max(axis=0) > best).any():
                weights = 1 / (sizes + _PENALTIES[evidence.argmax(axis=0)[better]]).T  # (m, better)
                best[better] = evidence.max(axis=0)[better]
                fitted[:, better] = features @ (weights * products[:, better])
                leverage[:, better] = features[train] ** 2 @ weights + 1 / n
        predicted = fitted.copy()
        predicted[train] = centred - (centred - fitted[train]) / (1 - leverage).clip(1e-6)
        return fitted + centre, predicted + centre


def _curved_features(source: np.ndarray) -> Iterator[np.ndarray]:
    width = source.shape[1]
    if width > 1:
        yield from (_nystrom(source / np.sqrt(width), scale) for scale in _JOINT_SCALES)
    if width <= _MAX_COLUMNS:
        yield from (_nystrom(column[:, None], scale) for column in source.T for scale in _COLUMN_SCALES)


def _nystrom(source: np.ndarray, scale: float) -> np.ndarray:
    """Features of a Gaussian kernel plus a linear one, which carries the fit on beyond the rows."""
    count = _LANDMARKS if source.shape[1] > 1 else _RANK
    spread = np.linspace(0, len(source) - 1, min(count, len(source))).astype(int)
    landmarks = np.argsort(source[:, 0], kind="stable")[spread]
    kernel = np.exp(cdist(source, source[landmarks], "sqeuclidean") / (-2 * scale**2))
    sizes, directions = np.linalg.eigh(kernel[landmarks])
    kept = np.flatnonzero(sizes > 1e-4 * sizes[-1])[-_RANK:]
    return np.hstack([kernel @ (directions[:, kept] / np.sqrt(sizes[kept])), source])
