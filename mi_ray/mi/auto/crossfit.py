"""Chooses critics on validation rows, then scores rows that neither fitting nor choosing has seen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from mi_ray.mi.auto.bound import ceiling, interpolated_bound
from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.search import Search
from mi_ray.mi.auto.stacking import Stack, mix
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.dependence import INDEPENDENT, RowDependence

_FOLDS = 5
_MAX_VALIDATION = 3000
_POOL = 4000  # test rows scored against each other at once
# Further folds are fitted until so many rows are scored. Neural critics cost too much to refit often.
_ENOUGH_ROWS, _ENOUGH_ROWS_NEURAL, _MAX_ROWS = 15_000, 1200, 60_000
_ENOUGH_PRECISION = 0.02  # nats: rows that come in units are scored until the standard error is so small
_LEAST_SHARE_OF_UNITS = 0.2  # that validate


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray
    nats: np.ndarray  # the bound, for each of `rows`
    ceiling: float  # nats
    crowded: float  # the share of rows whose own pair outweighs all the negatives and the baseline
    predicted: np.ndarray | None  # the likeliest symbol of y, for each of `rows`
    details: dict[str, object]
    # For a permutation test: the rows that took no part in any fit or choice of the first fold's critic,
    untouched: np.ndarray = field(default_factory=lambda: np.arange(0))
    # and that critic's e^f for each x of some rows and each y.
    ratios: Callable[[np.ndarray], np.ndarray] = lambda rows: np.ones((len(rows), len(rows)))


def held_out_bound(
    x: Variable,
    y: Variable,
    *,
    stratified: bool,
    seed: int,
    dependence: RowDependence = INDEPENDENT,
    given_columns: int = 0,
) -> HeldOut:
    """With `stratified`, y is discrete: every split keeps its shares, and it is also predicted."""
    n = len(x.symbols)
    strata = y.symbols if stratified else None
    share = min(0.2 if n < 5000 else 0.15, _MAX_VALIDATION / n)
    if dependence.units is not None:
        share = _LEAST_SHARE_OF_UNITS
    rest, validation = dependence.split(np.arange(n), (1 - share, share), seed, strata)
    if dependence.units is not None:
        validation = _at_most(validation, dependence, _MAX_VALIDATION)
    parts = dependence.split(rest, [1] * _FOLDS, seed + 1, strata)

    def fold(index: int) -> Fold:
        test = parts[-1 - index]  # the first part holds the classes of one member, so it comes last
        train = rest[~np.isin(rest, test)]
        return Fold(
            x,
            y,
            train,
            validation,
            test[:_MAX_ROWS],
            seed + index,
            dependence=dependence,
            given_columns=given_columns,
        )

    search = Search(fold(0), stratified)
    stack, is_neural = search.run()
    rows, nats, ceilings, crowded, predicted = [], [], [], [], []
    folds = 0
    for index in range(_FOLDS):
        current = fold(index) if index else search.fold
        critics = {name: search.critic(name, current) for name in stack.weights}
        if index and not search.still_validates(stack, critics):
            continue
        folds += 1
        for test in _pools(current.test, dependence):
            ratios = {
                name: current.score(critic.transposed() if stack.transposed else critic, test, validation)
                for name, critic in critics.items()
            }
            mixed = mix(ratios, stack.weights, next(iter(ratios.values())))
            rows.append(test)
            nats.append(interpolated_bound(mixed, stack.alpha))
            ceilings.append(ceiling(mixed.n, stack.alpha))
            crowded.append(mixed.own / mixed.n > mixed.others + (1 - stack.alpha) / stack.alpha)
            if stratified:
                predicted.append(_predict(critics, stack, current, test))
        if sum(map(len, rows)) >= (_ENOUGH_ROWS_NEURAL if is_neural else _ENOUGH_ROWS) and (
            dependence.units is None
            or dependence.error(np.concatenate(nats), np.concatenate(rows)) < _ENOUGH_PRECISION
        ):
            break
    details = {
        "critics": {name: round(weight, 3) for name, weight in stack.weights.items()},
        "validation_bits": {name: value / np.log(2) for name, value in search.scores.items()},
        "alpha": stack.alpha,
        "folds": folds,
        "train_rows": len(search.fold.train),
        "validation_rows": len(validation),
    }
    return HeldOut(
        np.concatenate(rows),
        np.concatenate(nats),
        max(ceilings),
        float(np.concatenate(crowded).mean()),
        np.concatenate(predicted) if stratified else None,
        details,
        search.fold.test,
        partial(_ratios, {name: search.critic(name, search.fold) for name in stack.weights}, stack),
    )


def _by_stratum(rows: np.ndarray, dependence: RowDependence) -> np.ndarray:
    return rows if dependence.strata is None else rows[np.argsort(dependence.strata[rows], kind="stable")]


def _pools(rows: np.ndarray, dependence: RowDependence) -> list[np.ndarray]:
    """A stratum's rows stay together, as they are each other's only negatives."""
    return np.array_split(_by_stratum(rows, dependence), -(-len(rows) // _POOL))


def _at_most(rows: np.ndarray, dependence: RowDependence, most: int) -> np.ndarray:
    """A random sample; but strata that are held out whole stay whole."""
    return (_by_stratum(rows, dependence) if dependence.strata is dependence.units else rows)[:most]


@torch.no_grad()
def _ratios(critics: dict[str, RatioCritic], stack: Stack, rows: np.ndarray) -> np.ndarray:
    weighted = [
        stack.weights[name] * critic.ratios(critic.left(rows), critic.right(rows)).numpy()
        for name, critic in critics.items()
    ]
    return np.sum(weighted, axis=0)


@torch.no_grad()
def _predict(critics: dict[str, RatioCritic], stack: Stack, fold: Fold, rows: np.ndarray) -> np.ndarray:
    """Bayes' rule: p(class | x) is the ratio times p(class)."""
    examples = np.unique(fold.y.symbols, return_index=True)[1]
    ratios = sum(
        stack.weights[name] * critic.ratios(critic.left(rows), critic.right(examples)).numpy()
        for name, critic in critics.items()
    )
    return np.argmax(ratios * np.bincount(fold.y.symbols[fold.train], minlength=len(examples)), axis=1)
