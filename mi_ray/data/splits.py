"""Seeded splits that keep each class's share."""

from collections.abc import Sequence

import numpy as np

FRACTIONS = (0.7, 0.1, 0.2)  # train, validation, test: for images that come without a split


def stratified_split(
    labels: np.ndarray | None, n: int, fractions: Sequence[float], seed: int, at_least: int = 0
) -> list[np.ndarray]:
    """Divides the rows 0..n-1 in proportion to `fractions`; each part is in random order.

    The first part gets a member of every class first. No part is empty if there are rows enough,
    and a rare class reaches every part that has room for one of each class.

    With `at_least`, every part gets so many of each class, in class order; smaller classes are left out.
    """
    rng = np.random.default_rng(seed)
    if n == 0:
        return [np.empty(0, np.int64) for _ in fractions]
    codes = np.zeros(n, np.int64) if labels is None else np.unique(labels, return_inverse=True)[1]
    if codes.shape != (n,):
        raise ValueError(f"Expected {n} labels in one dimension, not the shape {codes.shape}.")
    counts = np.bincount(codes)
    if at_least:
        return _class_by_class(codes, rng.permutation(n), fractions, at_least)

    # Spread each class evenly along [0, 1); any stretch of that line then holds its share of each.
    by_class = np.lexsort((rng.random(n), codes))
    rank = np.empty(n, np.int64)
    rank[by_class] = np.arange(n) - np.repeat(np.cumsum(counts) - counts, counts)
    place = (rank + rng.random(len(counts))[codes]) / counts[codes] - (rank == 0)
    part = np.empty(n, np.int64)
    part[np.argsort(place, kind="stable")] = np.repeat(np.arange(len(fractions)), _sizes(n, fractions))

    _share_rare_classes(part, codes, np.split(by_class, np.cumsum(counts)[:-1]), len(fractions))
    return [rng.permutation(np.flatnonzero(part == index)) for index in range(len(fractions))]


def _class_by_class(
    codes: np.ndarray, order: np.ndarray, fractions: Sequence[float], at_least: int
) -> list[np.ndarray]:
    part = np.full(len(codes), -1)
    order = order[np.argsort(codes[order], kind="stable")]
    for members in np.split(order, np.cumsum(np.bincount(codes))[:-1]):
        if len(members) >= at_least * len(fractions):
            sizes = [max(at_least, round(share / sum(fractions) * len(members))) for share in fractions[1:]]
            part[members] = np.repeat(range(len(fractions)), [len(members) - sum(sizes), *sizes])
    return [order[part[order] == index] for index in range(len(fractions))]


def _sizes(n: int, fractions: Sequence[float]) -> np.ndarray:
    shares = np.asarray(fractions, float)
    sizes = np.diff(np.rint(np.cumsum(shares) / shares.sum() * n).astype(np.int64), prepend=0)
    for index in np.flatnonzero((sizes == 0) & (shares > 0)):
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[index] = 1
    return sizes


def _share_rare_classes(part: np.ndarray, codes: np.ndarray, members: list[np.ndarray], n_parts: int) -> None:
    """Swaps rows, in place, so that a class that a part lacks takes one seat from its commonest class."""
    table = np.zeros((len(members), n_parts), np.int64)  # (class, part)
    np.add.at(table, (codes, part), 1)
    large_enough = table.sum(1) >= n_parts
    for target in np.flatnonzero(table.sum(0) >= large_enough.sum()):
        for rare in np.flatnonzero(large_enough & (table[:, target] == 0)):
            common, source = table[:, target].argmax(), table[rare].argmax()
            if table[common, target] < 2:
                break
            for code, old, new in ((rare, source, target), (common, target, source)):
                rows = members[code]
                part[rows[part[rows] == old][-1]] = new
                table[code, old] -= 1
                table[code, new] += 1
