"""Which columns a copula reads, and in which independent blocks. Arrays are (columns, rows)."""

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

_EXACT = 1e-5  # a column that others give so closely, relative to its spread, is their function
_WAVES = 4
_RELATED = 5.3  # standard errors


def untied(columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Equal values are spread towards the next. A density then exists, and the MI is what it was."""
    spread = columns.astype(float)
    for column in spread:
        values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        gaps = np.append(np.diff(values), np.ptp(values) / len(values) or 1)
        column += (gaps * (counts > 1))[codes] * rng.random(len(column))
    return spread


def _ranks(columns: np.ndarray) -> np.ndarray:
    return (columns.argsort(1).argsort(1) + 0.5) / columns.shape[1]


def distinct(columns: np.ndarray) -> np.ndarray:
    """The numbers of the columns that are no linear or monotone function of others."""
    kept = np.arange(len(columns))
    for view in (np.asarray, _ranks):
        values = view(columns[kept, :3000])
        values = values - np.median(values, axis=1, keepdims=True)
        spreads = np.median(np.abs(values), axis=1, keepdims=True)
        values /= np.where(spreads > 0, spreads, np.abs(values).max(axis=1, keepdims=True) + 1e-300)
        shrink = 1 / np.sqrt(
            1 + np.square(values).mean(0)
        )  # keeps linear relations, and no outlier fakes one
        values *= shrink
        values -= np.outer(values @ shrink, shrink / (shrink @ shrink))
        values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
        _, order, rank, _ = linalg.lapack.dpstrf(values @ values.T, tol=_EXACT**2)
        kept = kept[np.sort(order[:rank] - 1)]
    return kept


def related_blocks(x: np.ndarray, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Columns of x and of y that depend on each other, and on no column outside their block."""
    angles = (np.pi * _ranks(np.vstack([x, y]))).astype(np.float32)
    d, n = angles.shape
    waves = np.vstack([np.cos(k * angles) for k in range(1, _WAVES + 1)])  # of mean 0 and variance 1/2
    strengths = np.abs(waves @ waves.T).reshape(_WAVES, d, _WAVES, d).max(axis=(0, 2)) * 2 / np.sqrt(n)
    count, labels = connected_components(strengths > _RELATED, directed=False)
    blocks = [
        (np.flatnonzero(labels[: len(x)] == k), np.flatnonzero(labels[len(x) :] == k)) for k in range(count)
    ]
    return [block for block in blocks if all(map(len, block))]
