"""A discrete z: when it is one, and how its strata lie."""

import numpy as np

from mi_ray.mi.auto.variable import Variable

_SMALL, _MANY = 60, 16  # strata are small with fewer rows than this, if there are at least so many
_RECURRING, _RECURRING_WHOLE, _RECURRING_TEXT = 0.97, 0.8, 0.5  # shares of the rows


def strata_of(z: Variable, groups: np.ndarray | None) -> np.ndarray | None:
    """z's distinct rows, if they recur. A subject's age recurs in its rows, and is a measurement all the same."""
    strata, is_text = z.symbols, bool(z.unordered.all())
    is_whole = bool((z.columns % 1 == 0).all())
    least = _RECURRING_TEXT if is_text else _RECURRING_WHOLE if is_whole else _RECURRING
    if (np.bincount(strata)[strata] > 1).mean() < least:
        return None
    if groups is None or is_text or (is_whole and lies_within(strata, groups)):
        return strata
    groups_in = np.bincount(np.unique(strata * len(groups) + groups) // len(groups))
    return strata if (groups_in[strata] > 1).mean() >= _RECURRING else None


def lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether rows that share a code of `inner` always share one of `outer`."""
    return len(np.unique(inner * (outer.max() + 1) + outer)) == len(np.unique(inner))


def are_small(strata: np.ndarray) -> bool:
    """Too small for a critic to learn each, so that it must treat them alike."""
    sizes = np.bincount(strata)
    return bool(sizes[strata].mean() < _SMALL and np.count_nonzero(sizes) >= _MANY)


def contrasts(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Helmert's: each row less the mean of those before it in its stratum; 0 for the first. `strata` are sorted.

    Centring on a small stratum's own mean makes its rows opposite, and so too easy as each other's negatives.
    """
    starts = strata.searchsorted(strata)
    sums, before = np.cumsum(values, axis=0) - values, (np.arange(len(strata)) - starts)[:, None]
    return (values - (sums - sums[starts]) / before.clip(1)) * np.sqrt(before / (before + 1))
