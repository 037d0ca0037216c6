"""Which swept setting explains how much of the variation in a target."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import stats

from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.coefficients import standardized
from mi_ray.analysis.stats.correlation import why_undefined
from mi_ray.tables.table import column_key, find_column

logger = logging.getLogger("mi_ray")

_COLUMNS = ["source", "kind", "share", "raw_share", "df", "p"]
_MAX_GRID_LEVELS = 16
_MAX_CATEGORIES = 200
_MAX_SEGMENTS = 6
_ALL_ORDERS_UP_TO = 6
_SAMPLED_ORDERS = 32

_Fit = Callable[[frozenset[int]], tuple[float, int]]


def explained_variation(frame: pd.DataFrame, target: str, axes: Sequence[str]) -> pd.DataFrame:
    """Splits the variance of a column among settings.

    Args:
        frame: One row a run.
        target: The column whose variance is split.
        axes: The settings. Those that always change together are one source, "a, b".

    Returns:
        One row a `source`: the axes (`kind` "axis"), largest first, and then what they leave (`kind` "rest"):
        "interactions" and "seeds" ("repeats" with no seed column) if settings are repeated, else
        "unexplained". `raw_share` is the part of the sum of squares. `share` takes off what noise alone would
        give; both sum to 1. `p` tests the axis, given the others. Empty if the target or every axis is constant.

    Example:
        >>> runs = pd.DataFrame({"lr": [1, 1, 2, 2], "accuracy": [0.5, 0.51, 0.7, 0.71]})
        >>> mi_ray.analysis.explained_variation(runs, "accuracy", ["lr"])["source"][0]
        'lr'
    """
    if columns.is_results(frame):
        frame = columns.trained_trials(frame)
    y = columns.numbers(frame, find_column(frame, target))
    frame, y = frame[~np.isnan(y)], y[~np.isnan(y)]
    sources = _distinct_axes(frame, axes)
    if not sources or why_undefined(y, y):
        return pd.DataFrame(columns=_COLUMNS)
    y = standardized(y)  # every sum of squares below is then a share
    codes = np.column_stack([_codes(axis) for axis in sources.values()])  # [rows, axes]
    cell = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    n_cells = cell.max() + 1
    segments = int(np.clip(n_cells // (3 * len(sources)), 1, _MAX_SEGMENTS))
    blocks = _seed_blocks(frame.drop(columns=[find_column(frame, axis) for axis in axes]))
    fit = _additive_model([*(_basis(axis, segments) for axis in sources.values()), blocks], y)

    everything = frozenset(range(len(sources)))
    explained, model_df = fit(everything)
    seeds, seeds_df = (
        float(np.sum((y - (np.bincount(cell, y) / np.bincount(cell))[cell]) ** 2)),
        len(y) - n_cells,
    )
    misfit, misfit_df = max(1 - explained - seeds, 0.0), n_cells - 1 - model_df
    # Off a full grid, an idle axis also picks up by chance what the others' interactions leave.
    is_grid = n_cells == math.prod(int(count) for count in codes.max(axis=0) + 1) and (
        misfit_df == 0 or model_df == codes.max(axis=0).sum()
    )
    # A seed lifts or lowers all its trials together. That is no part of the noise between two settings.
    blocked, (within, within_df) = everything | {len(sources)}, _left_within(cell, blocks, y)
    if within * seeds_df >= seeds * within_df:  # as in a mixed model, their variance cannot be below 0
        blocked, within, within_df = everything, seeds, seeds_df
    if (is_grid and within_df) or not misfit_df:
        error, error_df = within, within_df
    else:
        error, error_df = max(1 - fit(blocked)[0] - within, 0.0), len(y) - 1 - fit(blocked)[1] - within_df
    noise = error / error_df if error_df else 0.0

    rows = []
    for index, (name, (raw, df)) in enumerate(zip(sources, _shapley(fit, len(sources)), strict=True)):
        unique, unique_df = np.subtract(fit(blocked), fit(blocked - {index}))
        testable = unique_df and error_df
        p = stats.f.sf(unique / unique_df / max(noise, 1e-12), unique_df, error_df) if testable else np.nan
        rows.append((name, "axis", max(raw - df * noise, 0.0), raw, df, p))
    rows.sort(key=lambda row: -row[2])
    left = max(1 - sum(row[2] for row in rows), 0.0)
    repeats = "seeds" if "seed" in frame else "repeats"
    if seeds_df and misfit_df:
        beyond_seeds = min(max(misfit - misfit_df * seeds / seeds_df, 0.0), left)
        rows.append(("interactions", "rest", beyond_seeds, misfit, misfit_df, np.nan))
        rows.append((repeats, "rest", left - beyond_seeds, seeds, seeds_df, np.nan))
    elif seeds_df:
        rows.append((repeats, "rest", left, seeds, seeds_df, np.nan))
    elif misfit_df:
        rows.append(("unexplained", "rest", left, misfit, misfit_df, np.nan))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _seed_blocks(frame: pd.DataFrame) -> np.ndarray:
    """[rows, seeds]: an indicator for each seed. There are none unless settings share their seeds."""
    named = [name for name in frame.columns if column_key(name) == "seed"]
    codes = _codes(frame[named[0]]) if named else np.zeros(len(frame), dtype=int)
    count = codes.max() + 1 if 0 < codes.max() < min(len(frame) / 2, _MAX_CATEGORIES) else 0
    return (codes[:, None] == np.arange(count)).astype(float)


def _left_within(cell: np.ndarray, blocks: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """The sum of squares and degrees of freedom that the settings' means and the seeds' leave."""
    both = pd.DataFrame(np.column_stack([y, blocks]))
    centred = (both - both.groupby(cell).transform("mean")).to_numpy()
    weights, _, rank, _ = np.linalg.lstsq(centred[:, 1:], centred[:, 0], rcond=1e-10)
    return float(np.sum((centred[:, 0] - centred[:, 1:] @ weights) ** 2)), len(y) - cell.max() - 1 - int(rank)


def _codes(axis: pd.Series) -> np.ndarray:
    """Levels in order of appearance. A gap is a level: a conditional axis is empty where it is unused."""
    return pd.factorize(axis.astype(str) if axis.dtype == object else axis, use_na_sentinel=False)[0]


def _distinct_axes(frame: pd.DataFrame, axes: Sequence[str]) -> dict[str, pd.Series]:
    together: dict[bytes, list[str]] = {}
    for name in dict.fromkeys(find_column(frame, axis) for axis in axes):
        codes = _codes(frame[name])
        if codes.any():
            # Sampled axes all have a level a row; only the same order shows that they move together.
            order = (
                np.unique(frame[name].rank(), return_inverse=True)[1] if _is_sampled(frame[name]) else codes
            )
            key = min(order.tobytes(), (order.max() - order).tobytes())
            together.setdefault(key, []).append(name)
    return {", ".join(names): frame[names[0]] for names in together.values()}


def _is_sampled(axis: pd.Series) -> bool:
    """A numeric axis with too many values, or too few rows at each, to give each value its own mean."""
    levels = axis.nunique()
    return axis.dtype.kind in "iuf" and levels > 2 and levels > min(_MAX_GRID_LEVELS, len(axis) / 2)


def _basis(axis: pd.Series, segments: int) -> np.ndarray:
    """[rows, terms]: an indicator for each level, or a broken line over the ranks, which suits any scale."""
    if _is_sampled(axis):
        ranks = axis.rank(pct=True).to_numpy(float, na_value=np.nan)
        bends = np.maximum(ranks[:, None] - np.arange(segments) / segments, 0)
        return np.column_stack([np.nan_to_num(bends), np.isnan(ranks)])
    codes = _codes(axis)
    if codes.max() >= _MAX_CATEGORIES:
        logger.warning(f"{axis.name} has over {_MAX_CATEGORIES} values; the rarer ones are counted as one.")
    return (codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_MAX_CATEGORIES]).astype(float)


def _additive_model(bases: list[np.ndarray], y: np.ndarray) -> _Fit:
    """A function from a set of axes to the sum of squares and degrees of freedom that they explain."""
    design = np.hstack(bases)
    design -= design.mean(axis=0)
    gram, moments = design.T @ design, design.T @ y
    owner = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])

    @cache
    def fit(chosen: frozenset[int]) -> tuple[float, int]:
        if not chosen:
            return 0.0, 0
        terms = np.isin(owner, list(chosen))
        weights, _, rank, _ = np.linalg.lstsq(gram[np.ix_(terms, terms)], moments[terms], rcond=1e-10)
        return float(weights @ moments[terms]), int(rank)

    return fit


def _shapley(fit: _Fit, n_axes: int) -> np.ndarray:
    """[axes, 2]: what each axis adds, averaged over orders of entry. On a full grid this is the ANOVA."""
    if n_axes <= _ALL_ORDERS_UP_TO:
        orders = list(permutations(range(n_axes)))
    else:
        rng = np.random.default_rng(0)
        orders = [tuple(rng.permutation(n_axes).tolist()) for _ in range(_SAMPLED_ORDERS)]
        orders += [order[::-1] for order in orders]
    gains = np.zeros((n_axes, 2))
    for order in orders:
        gains[list(order)] += np.diff([fit(frozenset(order[:size])) for size in range(n_axes + 1)], axis=0)
    return np.maximum(gains / len(orders), 0)
