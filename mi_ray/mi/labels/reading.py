"""Pools the readers on validation rows, and gives class probabilities for rows that neither step saw."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from mi_ray.data.imageset import SPLITS
from mi_ray.data.splits import split_rows, thinned_rows
from mi_ray.errors import InputError
from mi_ray.mi.labels.fold import LabelFold
from mi_ray.mi.labels.members import Member, family_of, fitted_members, judge_of, refitted
from mi_ray.mi.labels.pooling import Judge, log_ratios

Effort = Literal["linear", "best", "half"]  # "half" is "best" again, on half of the training rows

# These two count independent items.
ENOUGH_VALIDATION = 60  # with fewer, quarters of the training rows take turns to validate too
ENOUGH_TEST = 1000  # with fewer, and a split of our own making, further fifths of the rows are tested in turn
MOST_HELPERS, OUTER_FOLDS = 2, 5
TEST_CELLS = 2**26  # rows × classes
CLEAR_LEAD = 1.5  # standard errors


@dataclass(frozen=True)
class ClassChances:
    """What a reader makes of held-out rows."""

    log_ratios: Tensor  # (rows, classes): log q(class | row) / the class's share of these rows
    labels: np.ndarray
    groups: np.ndarray | None
    weights: dict[str, float]  # of each reader; empty if none beat a constant
    details: dict[str, Any]
    likeness: float = 1.0  # of the labels within a group
    items: tuple[np.ndarray, ...] = ()  # each fold's rows, if `LabelFold.items` numbers them

    @property
    def cross_fitted(self) -> bool:
        return self.details["folds"] > 1


def _parts(fold: LabelFold, sources: tuple[str, ...], shares: list[float]) -> list[np.ndarray]:
    """The rows of `sources`, laid end to end, in parts that keep the first task's mix and each group whole."""
    labels = np.concatenate([next(iter(fold.targets.values())).codes[name] for name in sources])
    groups = np.concatenate([fold.groups[name] for name in sources]) if fold.groups else None
    return split_rows([labels], len(labels), shares, fold.seed, groups)


def _helpers(fold: LabelFold) -> list[LabelFold]:
    """Folds that validate on a part of the training rows, until there are validation items enough."""
    helpers, units = list[LabelFold](), fold.units("val")
    if units < ENOUGH_VALIDATION and fold.units("train") >= 4:
        parts = _parts(fold, ("train",), [1] * 4)
        while len(helpers) < MOST_HELPERS and units < ENOUGH_VALIDATION:
            parts = [parts.pop(), *parts]  # so the first part, with the classes of one row, always trains
            helpers.append(fold.divided(("train",), {"train": np.concatenate(parts[1:]), "val": parts[0]}))
            units += helpers[-1].units("val")
    return helpers


def _halved(fold: LabelFold) -> LabelFold:
    return fold.divided(("train",), {"train": _parts(fold, ("train",), [1, 1])[0]})


@dataclass(frozen=True)
class _Pool:
    members: list[dict[str, Member]]  # of a fold, and of each of its helpers
    weights: dict[str, float]
    gain: float = 0.0  # nats on validation rows

    @classmethod
    def of(cls, judge: Judge, members: list[dict[str, Member]], without: str = "") -> "_Pool":
        names = [name for name in members[0] if all(name in other for other in members)]
        empty = cls(members, {})
        if not (scores := {name: empty.validation(name) for name in names if family_of(name) != without}):
            return empty
        pool = cls(members, *judge.pooled(scores))
        # The best of many readers beats a constant by luck, and then does worse than it on new rows.
        return pool if pool.gain > judge.error_of_gap(pool.scores(), 0 * pool.scores()) else empty

    def validation(self, name: str) -> Tensor:
        return torch.cat([of_fold[name].validation for of_fold in self.members])

    def scores(self, test: np.ndarray | None = None) -> Any:
        """On the validation rows; or on these test rows, where the helpers' readers are averaged."""

        def of(name: str) -> Any:
            if test is None:
                return self.validation(name)
            return sum(members[name].scores("test", test) for members in self.members) / len(self.members)

        return sum(weight * of(name) for name, weight in self.weights.items())


@dataclass(eq=False)
class LabelReading:
    """`may_cross_fit` says that the split is of our own making, and that nothing was fitted on any row yet."""

    fold: LabelFold
    may_cross_fit: bool = False
    _pools: dict[tuple[LabelFold, str, Effort], _Pool] = field(default_factory=dict)

    @cached_property
    def folds(self) -> list[LabelFold]:
        fold = self.fold
        counts = [fold.counts(task, "test") for task, target in fold.targets.items() if target.edges is None]
        cannot_pair = any((of_task == 1).sum() > of_task.sum() / 10 for of_task in counts)
        too_few = fold.units("test") < ENOUGH_TEST or cannot_pair
        if not (self.may_cross_fit and too_few and sum(map(fold.units, SPLITS)) >= 2 * OUTER_FOLDS):
            return [fold]
        folds, parts = [], _parts(fold, SPLITS, [1] * OUTER_FOLDS)
        wanted = OUTER_FOLDS if cannot_pair else math.ceil(ENOUGH_TEST / fold.units("test"))
        for place, test in list(enumerate(parts))[-wanted:]:  # the first part holds the classes of one row
            outer = fold.divided(
                SPLITS, {"train": np.concatenate(parts[:place] + parts[place + 1 :]), "test": test}
            )
            share = min(max(ENOUGH_VALIDATION / outer.units("train"), 0.15), 0.25)
            train, val = _parts(outer, ("train",), [1 - share, share])
            folds.append(outer.divided(("train",), {"train": train, "val": val}))
        return folds

    def _pool(self, fold: LabelFold, task: str, effort: Effort) -> _Pool:
        if (fold, task, effort) not in self._pools:
            self._pools[fold, task, effort] = self._fit(fold, task, effort)
        return self._pools[fold, task, effort]

    def _fit(self, fold: LabelFold, task: str, effort: Effort) -> _Pool:
        folds = [fold, *fold.shared(_helpers)]
        judge = judge_of(folds, task)
        if effort == "half":
            whole = self._pool(fold, task, "best")
            again = [
                {name: refitted(one.shared(_halved), task, name, members[name]) for name in whole.weights}
                for one, members in zip(folds, whole.members, strict=True)
            ]
            return _Pool.of(judge, again)
        members = [fitted_members(one, task, linear_only=effort == "linear") for one in folds]
        rich = _Pool.of(judge, members)
        if effort == "linear":
            return rich
        plain = max(
            self._pool(fold, task, "linear"), _Pool.of(judge, members, "mixture"), key=lambda one: one.gain
        )
        if not (plain.weights and rich.weights):
            return plain if plain.weights else rich
        # The mixtures are the best of many tries, so a lead that a few lucky rows explain does not count.
        is_clear = rich.gain - plain.gain > CLEAR_LEAD * judge.error_of_gap(rich.scores(), plain.scores())
        return rich if is_clear else plain

    @torch.no_grad()
    def chances(self, task: str, effort: Effort = "best") -> ClassChances:
        classes, like = self.fold.targets[task].classes, self.fold.rows["test"]
        if classes < 2:
            raise InputError(f"Every label of {task!r} is the same, so it holds no information.")
        codes = {fold: fold.targets[task].codes["test"] for fold in self.folds}
        most = TEST_CELLS // classes // len(codes)
        tests = {fold: thinned_rows(len(labels), most, labels) for fold, labels in codes.items()}
        labels = np.concatenate([codes[fold][test] for fold, test in tests.items()])
        shares = like.new_tensor(np.bincount(labels, minlength=classes) / len(labels))
        ratios, weights = [], dict[str, float]()
        for fold, test in tests.items():
            pool, judge = self._pool(fold, task, effort), judge_of([fold, *fold.shared(_helpers)], task)
            is_constant = not pool.weights
            ratios.append(
                like.new_zeros(len(test), classes)
                if is_constant
                else log_ratios(pool.scores(test), shares, judge.doubt)
            )
            for name, weight in pool.weights.items():
                weights[name] = weights.get(name, 0.0) + weight / len(tests)
        groups = [fold.groups["test"][test] for fold, test in tests.items() if fold.groups]
        own_judge = judge_of([fold], task)
        details = {
            "folds": len(tests),
            "train_rows": len(fold.rows["train"]),
            "validation_rows": len(judge.labels),
            "validation_bits": {
                name: own_judge.roughly_calibrated(member.validation)[0] / np.log(2)
                for name, member in pool.members[0].items()
            },
        }
        return ClassChances(
            torch.cat(ratios),
            labels,
            np.concatenate(groups) if groups else None,
            weights,
            details,
            self.fold.likeness(task),
            tuple(fold.items["test"][test] for fold, test in tests.items() if fold.items),
        )
