"""One variable's columns, in the forms that the critics read.

Everything here looks at one variable alone and never at how rows are paired, so it may use every row.
"""

from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

View = Literal["ranks", "scaled", "levels"]

MAX_ONE_HOT = 1024  # features a variable, beyond those of its text columns
MAX_ONE_HOT_CELLS = 10**8
MAX_COMPONENTS = 512
_FEW_COLUMNS = 16
_ATOM_SHARE = 0.03
_WIDE = 256  # more columns than this are kept in float32


def row_codes(values: np.ndarray) -> np.ndarray:
    """(N,) numbers from 0, equal for equal rows."""
    rows = np.ascontiguousarray(values + 0.0)  # -0.0 becomes 0.0
    return (
        pd.factorize(np.array([hash(row.tobytes()) for row in rows]))[0] if rows.shape[1] > 8 else _join(rows)
    )


def _join(rows: np.ndarray) -> np.ndarray:
    codes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        codes = pd.factorize(codes * len(rows) + pd.factorize(column)[0])[0]
    return codes


def standard_scores(values: np.ndarray) -> np.ndarray:
    """Mean 0 and deviation 1 in the bulk; far outliers are drawn in, but keep their order."""
    sample = values[:: len(values) // 2000 + 1]
    low, high = np.quantile(sample, [0.02, 0.98], axis=0)
    scores = values - np.clip(sample, low, high).mean(axis=0)
    scores /= np.where(high > low, (high - low) / 4, np.maximum(np.abs(scores).max(axis=0), 1e-300))
    far = np.abs(scores) > 5
    scores[far] = np.sign(scores[far]) * (5 + np.log(np.abs(scores[far]) - 4))
    scores -= scores.mean(axis=0)
    return scores / np.maximum(scores.std(axis=0), 1e-12)


def grid_step(column: np.ndarray) -> float | None:
    """The step of the grid that the values lie on, if they do."""
    gaps = np.diff(np.unique(column))
    if not len(gaps):
        return None
    if not (column % 1).any() and gaps.max() < 2**53:  # sparse counts need not have a gap of one step
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    steps = gaps / gaps.min()
    return float(gaps.min()) if np.abs(steps - steps.round()).max() < 1e-2 and steps.max() < 1e9 else None


def is_atom(column: np.ndarray) -> np.ndarray:
    """(N,): whether a row's value is one that a fair share of the rows hold."""
    _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    return counts[places] > max(_ATOM_SHARE * len(column), 2)


def normal_scores(column: np.ndarray) -> np.ndarray:
    """A rising map to about N(0, 1). It is linear between quantiles, as exact ranks would add noise."""
    ordered, n = np.sort(column), len(column)
    reach = ndtri(1 - 0.5 / n)
    grid = np.linspace(-reach, reach, 8 + round(1.5 * n ** (1 / 3)))
    knots = np.unique(ordered[np.searchsorted(_quantile_scores(n), grid).clip(0, n - 1)])
    # An atom gets a knot on either side, and so stands apart from those near it.
    beside_atom = np.convolve(is_atom(ordered), np.ones(3))[1:-1] > 0
    knots = np.union1d(knots, np.append(ordered[beside_atom], ordered[[0, -1]]))
    heights = ndtri((ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * n))
    return np.interp(column, knots, heights)


def whitened(features: np.ndarray) -> np.ndarray:
    """Centred features made uncorrelated and of deviation 1, with their axes turned as little as can be."""
    variances, directions = np.linalg.eigh(features.T @ features.astype(float) / len(features))
    real = variances > 1e-6 * variances[-1]
    scores = features @ (directions[:, real] / np.sqrt(variances[real]))
    return scores @ directions.T if real.all() else scores


@lru_cache(maxsize=1)
def _quantile_scores(n: int) -> np.ndarray:
    return ndtri((np.arange(n) + 0.5) / n)


class Variable:
    """Columns without the constant and repeated ones. `unordered` columns hold class numbers."""

    def __init__(self, values: np.ndarray, unordered: Collection[int] = ()) -> None:
        columns = np.ascontiguousarray(values.T)
        _, first = np.unique(row_codes(columns), return_index=True)
        kept = [index for index in first if columns[index].min() < columns[index].max()]
        self.columns = columns[kept]  # (D, N)
        self.unordered = np.isin(kept, list(unordered))
        self.symbols = row_codes(self.columns.T)  # (N,): which distinct row
        self.n_symbols = int(self.symbols.max()) + 1
        self.levels = self._find_levels()  # column -> (N,) class numbers
        self._features: dict[View, tuple[np.ndarray, np.ndarray]] = {}
        self._components: dict[View, np.ndarray] = {}

    @cached_property
    def has_levels(self) -> bool:
        """Whether the "levels" view differs from the "ranks" view."""
        return any(codes.max() > 1 and not self.unordered[index] for index, codes in self.levels.items())

    @cached_property
    def has_ties(self) -> np.ndarray:
        """(D,): whether more than a few of a column's values repeat, or could, as they are whole numbers."""
        distinct = np.array([len(np.unique(column)) for column in self.columns])
        return (distinct < (1 - _ATOM_SHARE) * len(self.symbols)) | ~(self.columns % 1).any(axis=1)

    @property
    def is_discrete(self) -> bool:
        """Whether every column takes only a few values."""
        return len(self.levels) == len(self.columns) and len(self.columns) <= _FEW_COLUMNS

    @cached_property
    def entropy(self) -> float:
        """Of the distinct rows, in nats."""
        shares = np.bincount(self.symbols) / len(self.symbols)
        return float(-(shares * np.log(shares)).sum())

    def features(self, view: View) -> np.ndarray:
        """(N, F), centred. "levels" adds one-hot features for numeric columns with few values."""
        return self._view(view)[0]

    def numbers(self) -> np.ndarray:
        """(N, F): the columns as they came, but one-hot for the unordered ones."""
        one_hots = [
            np.eye(self.levels[c].max() + 1)[self.levels[c]] for c in map(int, np.flatnonzero(self.unordered))
        ]
        return np.hstack([self.columns[~self.unordered].T, *one_hots])

    def sources(self, view: View) -> np.ndarray:
        """(F,): the column behind each feature."""
        return self._view(view)[1]

    def components(self, view: View, count: int) -> np.ndarray:
        """(N, ≤ count): the leading principal components, the first of deviation 1."""
        features = self.features(view)
        if features.shape[1] <= count:
            return features
        if view not in self._components:
            self._components[view] = _principal_components(features)
        return self._components[view][:, :count]

    def _find_levels(self) -> dict[int, np.ndarray]:
        n = len(self.symbols)
        most = min(MAX_ONE_HOT, max(2, n // 10))
        levels, room = {}, min(MAX_ONE_HOT, MAX_ONE_HOT_CELLS // n)
        for index, column in enumerate(self.columns):
            if self.unordered[index]:
                codes = pd.factorize(column)[0]
                by_count = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
                levels[index] = np.minimum(by_count[codes], MAX_ONE_HOT - 1)  # the rarest share a level
            elif len(self.columns) <= _WIDE and len(values := np.unique(column)) <= min(most, room):
                levels[index] = np.searchsorted(values, column)
                room -= len(values)
        return levels

    def _view(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        if view == "levels" and not self.has_levels:
            view = "ranks"
        if view not in self._features:
            ordered = np.flatnonzero(~self.unordered)
            blocks, sources = [], [ordered]
            for start in range(0, len(ordered), 64):
                block = self.columns[ordered[start : start + 64]]
                if view != "scaled":
                    block = np.array([normal_scores(column) for column in block])
                blocks.append(standard_scores(block.T).astype(np.float32 if len(ordered) > _WIDE else float))
            for index, codes in self.levels.items():
                if self.unordered[index] or (view == "levels" and codes.max() > 1):
                    one_hot = (codes[:, None] == np.arange(codes.max() + 1)).astype(np.float32)
                    blocks.append(2 * (one_hot - one_hot.mean(axis=0, dtype=float).astype(np.float32)))
                    sources.append(np.full(one_hot.shape[1], index))
            self._features[view] = np.ascontiguousarray(np.hstack(blocks)), np.concatenate(sources)
        return self._features[view]


def _principal_components(features: np.ndarray) -> np.ndarray:
    """By two rounds of subspace iteration on a sample of the rows."""
    features = features.astype(np.float32, copy=False)
    sample = features[:: len(features) // 5000 + 1]
    count = min(MAX_COMPONENTS, *sample.shape)
    basis = np.random.default_rng(0).standard_normal((features.shape[1], count), dtype=np.float32)
    for _ in range(2):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    scores = features @ basis
    variances, rotation = np.linalg.eigh((scores.T @ scores / len(scores)).astype(float))
    return scores @ (rotation[:, ::-1] / np.sqrt(variances[-1])).astype(np.float32)
