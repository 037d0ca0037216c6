"""Two-sided p-values for "the two columns are unrelated"."""

from functools import lru_cache
from itertools import permutations

import numpy as np
from scipy import stats

from mi_ray.analysis.stats.coefficients import standardized

_ENUMERATE_UP_TO = 9
_SHUFFLE_UP_TO = 30
_SHUFFLES = 19_999
_KENDALL_EXACT_UP_TO = 50


def pearson_p(r: float, n: int) -> float:
    """The t test, which is exact at any n when either column is normal."""
    return float(2 * stats.beta.cdf((1 - abs(r)) / 2, n / 2 - 1, n / 2 - 1))


def spearman_p(x: np.ndarray, y: np.ndarray) -> float:
    rank_x, rank_y = standardized(stats.rankdata(x)), standardized(stats.rankdata(y))
    if len(x) > _SHUFFLE_UP_TO:
        return pearson_p(min(abs(rank_x @ rank_y), 1), len(x))
    return _share_as_extreme(rank_y[_orders(len(x))] @ rank_x)


def kendall_p(x: np.ndarray, y: np.ndarray) -> float:
    n = len(x)
    is_tied = min(len(np.unique(x)), len(np.unique(y))) < n
    if not is_tied or n > _SHUFFLE_UP_TO:
        method = "exact" if not is_tied and n <= _KENDALL_EXACT_UP_TO else "asymptotic"
        return float(stats.kendalltau(x, y, method=method).pvalue)
    shuffled = stats.rankdata(y, "dense").astype(np.int8)[_orders(n).T].copy()  # [n, orders]
    scores = np.zeros(shuffled.shape[1], dtype=np.int16)
    for higher, lower in np.argwhere(x[:, None] > x):
        scores += np.sign(shuffled[higher] - shuffled[lower])
    return _share_as_extreme(scores)


@lru_cache(maxsize=4)
def _orders(n: int) -> np.ndarray:
    """[orders, n]: every order of n points, or a fixed sample of them. The first is the observed one."""
    if n <= _ENUMERATE_UP_TO:
        return np.array(list(permutations(range(n))), dtype=np.int8)
    orders = np.tile(np.arange(n, dtype=np.int8), (_SHUFFLES + 1, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders


def _share_as_extreme(scores: np.ndarray) -> float:
    return float(np.mean(np.abs(scores) >= abs(scores[0]) - 1e-9))
