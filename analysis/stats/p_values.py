"""Two-sided p-values for "the two columns are unrelated"."""

from functools import cache, lru_cache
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


def spearman_p(rho: float, x: np.ndarray, y: np.ndarray) -> float:
    if len(x) > _SHUFFLE_UP_TO:
        return pearson_p(rho, len(x))
    return _share_as_extreme(rho, _null_spearman(_tie_pattern(x), _tie_pattern(y)))


def kendall_p(tau: float, x: np.ndarray, y: np.ndarray) -> float:
    n = len(x)
    is_tied = min(len(np.unique(x)), len(np.unique(y))) < n
    if is_tied and n <= _SHUFFLE_UP_TO:
        return _share_as_extreme(tau, _null_kendall(_tie_pattern(x), _tie_pattern(y)))
    method = "exact" if not is_tied and n <= _KENDALL_EXACT_UP_TO else "asymptotic"
    return float(stats.kendalltau(x, y, method=method).pvalue)


def _tie_pattern(values: np.ndarray) -> tuple[float, ...]:
    """The sorted ranks. The null distribution depends on nothing else, so most metrics share one."""
    return tuple(np.sort(stats.rankdata(values)))


@lru_cache(maxsize=32)
def _null_spearman(x: tuple[float, ...], y: tuple[float, ...]) -> np.ndarray:
    return np.abs(standardized(np.array(x)) @ standardized(np.array(y))[_orders(len(x))])


@lru_cache(maxsize=32)
def _null_kendall(x: tuple[float, ...], y: tuple[float, ...]) -> np.ndarray:
    shuffled = stats.rankdata(y, "dense").astype(np.int8)[_orders(len(x))]  # [n, orders]
    scores = np.zeros(shuffled.shape[1], dtype=np.int16)
    pairs = np.argwhere(np.greater.outer(x, x))
    for higher, lower in pairs:
        scores += np.sign(shuffled[higher] - shuffled[lower])
    return np.abs(scores) / np.sqrt(len(pairs) * np.greater.outer(y, y).sum())


@cache
def _orders(n: int) -> np.ndarray:
    """[n, orders]: every order of n points, or a fixed sample of them."""
    if n <= _ENUMERATE_UP_TO:
        return np.array(list(permutations(range(n))), dtype=np.int8).T.copy()
    in_order = np.tile(np.arange(n, dtype=np.int8)[:, None], _SHUFFLES)
    return np.random.default_rng(0).permuted(in_order, axis=0)


def _share_as_extreme(observed: float, null: np.ndarray) -> float:
    count = np.count_nonzero(null >= abs(observed) - 1e-9)
    is_sample = len(null) == _SHUFFLES  # the observed order then counts as one more draw
    return float((count + is_sample) / (len(null) + is_sample))
