"""A nearest-neighbour figure for few columns: KSG, carried on to a neighbourhood of no size.

KSG takes x and y as independent within each row's neighbourhood, so it reads less as that grows. Its readings at
several k show how fast, and so how much it misses even at the smallest. On independent data it reads 0 at every
k, ties included. Sets of columns that have nothing to do with each other are read apart, in fewer dimensions.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import digamma

from mi_ray.mi.auto.figure import Figure, leading
from mi_ray.mi.auto.kernel import FEW_ROWS
from mi_ray.mi.auto.residuals import residual_terms
from mi_ray.mi.auto.screening import linked
from mi_ray.mi.auto.variable import Variable, View, is_atom, whitened
from mi_ray.mi.classical import ksg_terms_by_rank

ColumnBlock = tuple[np.ndarray, np.ndarray]  # columns of x, and of y

MAX_COLUMNS = 96  # of x and y together, where each class of a text column counts as one
_MAX_BLOCK = 10  # columns read at once
_MAX_ROWS, _MAX_ROWS_WIDE = 20_000, 4000  # beyond two columns, the time grows with the square of the rows
_RANKS = np.array([1, 2, 3, 4, 6, 9, 13, 18])
_NEAR, _FAR = slice(0, 4), slice(5, 8)  # of those: the reading, and where its slope is taken to
_NEAREST, _NEXT = slice(0, 2), slice(3, 5)  # a second slope
# The share of the way to no size that is gone. With ties or many rows, the readings level off well before.
_REACH, _REACH_LEVELLING = 0.9, 0.4
_MOST_ADDED = 0.5  # of the reading
_SIGNIFICANT = 2.7  # standard errors
_SHARED_ROWS = 1.4  # neighbours' terms are not independent: their error is so much larger
_SHARP_NATS = 1.5  # above so many, counts are read by their residuals too,
_SHARP_GAIN = 0.05  # and must gain so many by it
_AT_CEILING = 0.3  # nats


def neighbour_figure(x: Variable, y: Variable, seed: int) -> Figure | None:
    """For independent rows. None if no dependence stands out from chance."""
    if sum(side.features("ranks").shape[1] for side in (x, y)) > MAX_COLUMNS:
        return None
    rows = np.random.default_rng(seed).permutation(len(x.symbols))[:_MAX_ROWS]
    blocks, whole = list(_blocks(x, y, rows)), (np.arange(len(x.columns)), np.arange(len(y.columns)))
    apart = _sum_of_blocks(x, y, rows, blocks)
    # Dependence may show in no pair of columns. With many rows, the networks find that.
    if len(rows) >= FEW_ROWS or list(map(_width, blocks)) == [_width(whole)]:
        return apart
    together = _sum_of_blocks(x, y, rows, [whole])
    # In more columns, more is extrapolated. That alone is no sign of a dependence that the blocks missed.
    if apart and together and together.nats - together.doubt < apart.nats - apart.doubt:
        return apart
    return leading([apart, together])


def _width(block: ColumnBlock) -> int:
    return len(block[0]) + len(block[1])


def _blocks(x: Variable, y: Variable, rows: np.ndarray) -> Iterator[ColumnBlock]:
    """The columns in each set that pairwise dependence holds together, if it has some of x and of y."""
    width = len(x.columns)
    sources = np.concatenate([x.sources("ranks"), width + y.sources("ranks")])
    owners = sources[:, None] == np.arange(width + len(y.columns))  # (features, columns)
    links = linked(np.hstack([x.features("ranks")[rows], y.features("ranks")[rows]]))
    parts = connected_components(owners.T @ links @ owners, directed=False)[1]
    if len(parts) == 2:  # a lone pair needs no test
        parts[:] = 0
    for part in np.intersect1d(parts[:width], parts[width:]):
        yield np.flatnonzero(parts[:width] == part), np.flatnonzero(parts[width:] == part)


def _sum_of_blocks(x: Variable, y: Variable, rows: np.ndarray, blocks: list[ColumnBlock]) -> Figure | None:
    """The blocks' MIs add up to no more than the whole's, as long as their x are independent."""
    blocks = [block for block in blocks if _width(block) <= _MAX_BLOCK]
    if any(_width(block) > 2 for block in blocks):
        rows = rows[:_MAX_ROWS_WIDE]
    found: list[np.ndarray] = []
    total, doubt, is_capped = np.zeros(len(rows)), 0.0, False
    for block in blocks:
        views = list(zip(_views(x, block[0], rows), _views(y, block[1], rows), strict=True))
        terms = max((ksg_terms_by_rank(*view, _RANKS) for view in views), key=lambda it: it[:, 1:-2].mean())
        if not _stands_out(terms) or (found and _are_related(np.hstack(found), views[0][0])):
            continue
        is_levelling = len(rows) >= FEW_ROWS or x.has_ties[block[0]].any() or y.has_ties[block[1]].any()
        nats = _extrapolated(terms, _width(block), _REACH_LEVELLING if is_levelling else _REACH)
        near = terms[:, _NEAR].mean(axis=1)
        added = float((nats - near).mean())
        sharper = list(_by_residuals(x, y, block, rows, near)) if near.mean() > _SHARP_NATS else []
        if sharper and (best := max(sharper, key=np.mean)).mean() > nats.mean() + _SHARP_GAIN:
            nats, added = best, 0.0
        elif near.mean() > digamma(len(rows)) - digamma(_RANKS[_NEAR] + 1).mean() - _AT_CEILING:
            is_capped = True
        total, doubt = total + nats, doubt + added
        found.append(views[0][0])
    mean = float(total.mean())
    ceiling = mean if is_capped else math.inf
    return Figure("nearest neighbours", mean, _error(total), len(rows), ceiling, doubt) if found else None


def _views(side: Variable, columns: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    views: list[View] = ["ranks", "scaled"] if len(rows) < FEW_ROWS else ["ranks"]
    for view in views:
        features = side.features(view)[:, np.isin(side.sources(view), columns)]
        # Turning the axes would undo the ties.
        yield (features if side.has_ties[columns].any() else whitened(features))[rows]


def _extrapolated(terms: np.ndarray, width: int, reach: float) -> np.ndarray:
    """The loss grows with the square of the neighbourhood's radius, and that with k to the power 1/width."""
    areas = _RANKS ** (2 / width)

    def slope(small: slice, large: slice) -> np.ndarray:
        fall = terms[:, small].mean(axis=1) - terms[:, large].mean(axis=1)
        return fall / (areas[large].mean() - areas[small].mean())

    # The far slope is the steadier. Where the near one is much flatter, as in tight clusters, little is missed.
    added = reach * areas[_NEAR].mean() * min(slope(_NEAR, _FAR), 2 * slope(_NEAREST, _NEXT), key=np.mean)
    near = terms[:, _NEAR].mean(axis=1)
    return near if added.mean() <= 0 else near + added * min(1, _MOST_ADDED * near.mean() / added.mean())


def _by_residuals(
    x: Variable, y: Variable, block: ColumnBlock, rows: np.ndarray, near: np.ndarray
) -> Iterator[np.ndarray]:
    """`near`, with what KSG misses among the rows that hold no atom. One side must be one column of counts."""
    if x.unordered[block[0]].any() or y.unordered[block[1]].any():
        return
    values = x.columns[block[0]][:, rows], y.columns[block[1]][:, rows]
    plain = ~np.any([is_atom(column) for column in np.vstack(values)], axis=0)
    if plain.sum() <= 5 * _RANKS[-1]:
        return
    for source, target in (values, values[::-1]):
        if len(target) == 1 and (terms := residual_terms(source.T[plain], target[0, plain])) is not None:
            first, second = next(_views(x, block[0], rows[plain])), next(_views(y, block[1], rows[plain]))
            sharper = near.copy()
            sharper[plain] += terms - ksg_terms_by_rank(first, second, _RANKS[_NEAR]).mean(axis=1)
            yield sharper


def _are_related(first: np.ndarray, second: np.ndarray) -> bool:
    return _stands_out(ksg_terms_by_rank(first[:FEW_ROWS], second[:FEW_ROWS], _RANKS))


def _stands_out(terms: np.ndarray) -> bool:
    middle = terms[:, 1:-1].mean(axis=1)
    return bool(middle.mean() > _SIGNIFICANT * _error(middle))


def _error(terms: np.ndarray) -> float:
    return _SHARED_ROWS * float(terms.std()) / math.sqrt(len(terms))
