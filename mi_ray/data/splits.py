"""Seeded splits that keep each class's share, and each group whole."""

from collections.abc import Sequence

import numpy as np

from mi_ray.data.imageset import SPLITS, is_labelled, kind_of

FRACTIONS = (0.7, 0.1, 0.2)  # train, validation, test: for images that come without a split
_VALIDATION_SHARE, _MOST_VALIDATION = 0.1, 50_000
_MOST_DRAWS, _ROWS_DRAWN = 32, 200_000  # of group splits, from which the best balanced is taken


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


def strata(labels: np.ndarray) -> np.ndarray:
    """(N,) classes to balance a split on, -1 if unlabelled: a measurement's decile, or a row's rarest yes."""
    known = is_labelled(labels)
    if kind_of(labels) == "class" or not known.any():
        return np.where(known, labels, -1) if known.any() else np.full(len(labels), -1)
    if kind_of(labels) == "measurement":
        bins = int(np.clip(known.sum() // 10, 1, 10))
        codes = np.searchsorted(np.quantile(labels[known], np.arange(1, bins) / bins), labels)
    else:
        by_rarity = labels[:, np.argsort((labels == 1).sum(0), kind="stable")] == 1
        codes = np.where(by_rarity.any(1), by_rarity.argmax(1), labels.shape[1])
    return np.where(known, codes, -1)


def thinned_rows(rows: int, most: int, labels: np.ndarray | None = None) -> np.ndarray:
    """At most so many of the rows, with the labels' mix. Unlabelled rows are the first to go."""
    if rows <= most:
        return np.arange(rows)
    codes = np.zeros(rows, np.int64) if labels is None else strata(labels)
    known = np.flatnonzero(codes >= 0)
    if len(known) <= most:
        return np.r_[known, np.flatnonzero(codes < 0)[: most - len(known)]]
    return known[stratified_split(codes[known], len(known), (most, len(known) - most), seed=0)[0]]


def split_rows(
    tasks: Sequence[np.ndarray],
    n: int,
    fractions: Sequence[float],
    seed: int,
    groups: np.ndarray | None = None,
) -> list[np.ndarray]:
    """As `stratified_split` on the first of `tasks`, whatever its kind, with each group in one part.

    Rows that no task labels cannot be scored, so they join the first part, unless their group is elsewhere.
    """
    codes = strata(tasks[0]) if len(tasks) else np.zeros(n, np.int64)
    scored = np.any([is_labelled(labels) for labels in tasks], axis=0) if len(tasks) else np.ones(n, bool)
    rows = np.flatnonzero(scored) if scored.any() else np.arange(n)
    if groups is None and len(rows) == n:
        return stratified_split(codes, n, fractions, seed)
    units = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
    present, members = np.unique(units[rows], return_inverse=True)
    part = np.zeros(n, np.int64)  # of each unit
    part[present] = _part_of_groups(np.unique(codes[rows], return_inverse=True)[1], members, fractions, seed)
    rng = np.random.default_rng(seed)
    return [rng.permutation(np.flatnonzero(part[units] == index)) for index in range(len(fractions))]


def _part_of_groups(
    codes: np.ndarray, groups: np.ndarray, fractions: Sequence[float], seed: int
) -> np.ndarray:
    """Deals out groups by their rarest class, several times, and keeps the deal nearest the rows' shares."""
    counts = np.bincount(codes)
    by_rarity = np.lexsort((codes, counts[codes], groups))
    rarest = codes[by_rarity[np.unique(groups[by_rarity], return_index=True)[1]]]
    wanted = np.outer(counts, fractions) / sum(fractions)  # (class, part)

    def deal(draw: int) -> np.ndarray:
        part = np.empty(len(rarest), np.int64)
        for index, chosen in enumerate(stratified_split(rarest, len(rarest), fractions, draw)):
            part[chosen] = index
        return part

    def imbalance(part: np.ndarray) -> float:
        found = np.bincount(codes * len(fractions) + part[groups], minlength=wanted.size)
        return float((np.square(found - wanted.ravel()) / np.maximum(wanted.ravel(), 1e-9)).sum())

    draws = np.random.default_rng(seed).integers(
        2**31, size=np.clip(_ROWS_DRAWN // len(codes), 4, _MOST_DRAWS)
    )
    return min(map(deal, draws[: 1 if len(rarest) > _ROWS_DRAWN / 10 else None].tolist()), key=imbalance)


def complete_splits(
    given: np.ndarray,
    tasks: Sequence[np.ndarray],
    seed: int,
    groups: np.ndarray | None = None,
    originals: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], str]:
    """Keeps the user's splits, cuts the missing ones from the training rows, and says how in words.

    `given` is each row's split; all "train" if there is none. `originals` is equal for exact copies,
    which move together: a copy of a training row would be a leak in a held-out split.
    """
    rng = np.random.default_rng(seed)
    train, *held_out = (rng.permutation(np.flatnonzero(given == name)) for name in SPLITS)
    held_out = [rows for rows in held_out if len(rows)]
    if len(held_out) == 2:
        return dict(zip(SPLITS, [train, *held_out], strict=True)), "its own splits"

    copies = train if originals is None else originals[train]
    _, firsts, copy_of = np.unique(copies, return_index=True, return_inverse=True)
    share = min(_VALIDATION_SHARE, _MOST_VALIDATION / max(len(firsts), 1))
    fractions = (1 - share, share) if held_out else FRACTIONS
    if groups is None:
        order = np.argsort(firsts)  # by row, not by hash, so that the split is the same at any image size
        parts = split_rows([labels[train[firsts[order]]] for labels in tasks], len(firsts), fractions, seed)
        cut = [train[np.isin(copy_of, order[part])] for part in parts]
    else:
        joined = joined_by_copies(groups[train], copy_of)
        parts = split_rows([labels[train] for labels in tasks], len(train), fractions, seed, joined)
        cut = [train[part] for part in parts]
    how = "split at random, 70:10:20"
    if held_out:
        how = f"tested on its {given[held_out[0][0]]} split, validation cut from train"
    return dict(zip(SPLITS, cut + held_out, strict=True)), how + ", by group" * (groups is not None)


def joined_by_copies(groups: np.ndarray, copy_of: np.ndarray) -> np.ndarray:
    """Groups that share an image become one, unless that joins many, as a blank tile in every slide would."""
    if copy_of.max(initial=-1) + 1 == len(copy_of):
        return groups
    from scipy.sparse import coo_array, csgraph

    distinct, groups = np.unique(groups, return_inverse=True)
    size = len(distinct) + len(copy_of)
    links = coo_array((np.ones(len(groups)), (groups, len(distinct) + copy_of)), shape=(size, size))
    joined = csgraph.connected_components(links, directed=False)[1][: len(distinct)]
    return joined[groups] if np.bincount(joined).max() <= max(2, len(distinct) / 10) else groups


def cut_groups(groups: np.ndarray, splits: dict[str, np.ndarray]) -> list[str]:
    """A warning, if a group has rows in more than one split."""
    counts = np.bincount(np.concatenate([np.unique(groups[rows]) for rows in splits.values()]))
    if not (cut := int((counts > 1).sum())):
        return []
    return [
        f"The given split cuts {cut:,} of the {np.count_nonzero(counts):,} groups: each has rows in more than "
        "one split, which flatters held-out results. Leave the split out to have one made by group."
    ]
