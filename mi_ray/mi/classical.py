"""Estimators without a critic. Each takes x (N, Dx) and y (N, Dy), and gives nats. Both are plug-ins."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import digamma

from mi_ray.config.estimator_names import CLASSICAL_NAMES, ESTIMATORS
from mi_ray.errors import InputError
from mi_ray.mi.registered import function

NEIGHBOURS = 5
_TREE_COLUMNS = 12  # beyond this a k-d tree visits every point anyway, and slowly
_BLOCK_CELLS = 2**18


def ksg(x: np.ndarray, y: np.ndarray, k: int = NEIGHBOURS) -> float:
    """Kraskov, Stögbauer and Grassberger (2004), their first estimator, on standard scores."""
    return float(ksg_terms(x, y, k).mean())


def ksg_ceiling_bits(rows: int) -> float:
    return float(digamma(rows) - digamma(NEIGHBOURS)) / math.log(2)


def ksg_terms(x: np.ndarray, y: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """Each row's term of `ksg`, (N,)."""
    if len(x) <= k:
        raise InputError(f"KSG with {k} neighbours needs more than {k} rows, but there are {len(x)}.")
    return ksg_terms_by_rank(_standard_scores(x), _standard_scores(y), np.array([k]))[:, 0]


def ksg_terms_by_rank(x: np.ndarray, y: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """(N, ranks): each row's term at each k, on the columns as they are."""
    # The estimator assumes that no two distances are equal, so faint noise breaks ties.
    noise = np.random.default_rng(0)
    x, y = (side + 1e-10 * noise.standard_normal(side.shape) for side in (x, y))
    is_narrow = x.shape[1] + y.shape[1] <= (_TREE_COLUMNS if len(ranks) == 1 else 2)
    # Rows nearer than the k-th joint neighbour, the row itself included.
    near_x, near_y = (_count_by_tree if is_narrow else _count_by_blocks)(x, y, ranks)
    return digamma(ranks) + digamma(len(x)) - digamma(near_x) - digamma(near_y)


def _count_by_tree(x: np.ndarray, y: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    both = np.hstack([x, y])
    radii = KDTree(both).query(both, ranks + 1, p=np.inf)[0]
    return np.array([_count_within(side, radii) for side in (x, y)])


def _count_within(side: np.ndarray, radii: np.ndarray) -> np.ndarray:
    if side.shape[1] == 1:
        ordered, inside = np.sort(side[:, 0]), radii - 2 * np.spacing(np.abs(side) + radii)
        return np.maximum(
            ordered.searchsorted(side + inside, "right") - ordered.searchsorted(side - inside), 1
        )
    points = side[:, None].repeat(radii.shape[1], axis=1)
    return KDTree(side).query_ball_point(points, np.nextafter(radii, 0), p=np.inf, return_length=True)


def _count_by_blocks(x: np.ndarray, y: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    near = np.empty((2, len(x), len(ranks)))
    block = max(1, _BLOCK_CELLS // len(x))
    for start in range(0, len(x), block):
        rows = slice(start, start + block)
        apart = cdist(x[rows], x, "chebyshev"), cdist(y[rows], y, "chebyshev")  # (block, N)
        nearest = np.sort(np.partition(np.maximum(*apart), ranks.max(), axis=1)[:, : ranks.max() + 1], axis=1)
        for side, column in np.ndindex(2, len(ranks)):
            near[side, rows, column] = np.count_nonzero(apart[side] < nearest[:, ranks[column], None], axis=1)
    return near


def gaussian(x: np.ndarray, y: np.ndarray) -> float:
    """-½ Σ log(1 - ρᵢ²) over the canonical correlations, less its bias (Ince et al. 2017).

    Unbiased for jointly Gaussian data. Infinite when a direction of y is a linear function of x.
    """
    basis_x, basis_y = _orthonormal(x), _orthonormal(y)
    n, rank_x, rank_y = len(x), basis_x.shape[1], basis_y.shape[1]
    if min(rank_x, rank_y) == 0:
        return 0.0
    if n <= rank_x + rank_y:
        raise InputError(
            f"The Gaussian estimator needs more rows than x and y have independent columns ({rank_x} and "
            f"{rank_y}), but there are {n}. Give more rows, or use another estimator."
        )
    unexplained = 1 - np.linalg.svd(basis_x.T @ basis_y, compute_uv=False) ** 2
    if unexplained.min() < 1e-12:
        return float("inf")
    freedom = n - np.arange(1, rank_y + 1)  # from the expected log-determinant of a Wishart matrix
    bias = (digamma(freedom / 2) - digamma((freedom - rank_x) / 2)).sum() / 2
    return float(-np.log(unexplained).sum() / 2 - bias)


def _standard_scores(values: np.ndarray) -> np.ndarray:
    """Constant columns become zero."""
    values = np.asarray(values, dtype=np.float64).reshape(len(values), -1)
    values = values - values[0]
    values -= values.mean(axis=0)
    spread = values.std(axis=0)
    return values / np.where(spread > 0, spread, 1)


def _orthonormal(values: np.ndarray) -> np.ndarray:
    """(N, rank): a basis of the centred columns. Those that others repeat up to float32 rounding add none."""
    basis, singular, _ = np.linalg.svd(_standard_scores(values), full_matrices=False)
    return basis[:, singular > 1e-6 * singular[0]]


CLASSICAL: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    name: function(ESTIMATORS[name].estimate) for name in CLASSICAL_NAMES
}
