"""Mixes critics' ratios, with weights chosen on validation rows."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mi_ray.intervals import error_of_mean, t_reach
from mi_ray.mi.auto.bound import Ratios, interpolated_bound

_SHARES = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1, 0.02)
_ROUNDS = 5
_FEW_UNITS = 12
NOTHING_FOUND = 0.02  # nats


@dataclass(frozen=True)
class Stack:
    weights: dict[str, float]  # by critic; what they lack of 1 goes to the constant critic
    alpha: float
    transposed: bool  # the negatives are other rows' x, not other rows' y
    nats: np.ndarray  # the bound, for each validation row
    units: np.ndarray | None = None  # of those rows, unless they are independent

    @property
    def score(self) -> float:
        return float(self.nats.mean())


def mix(ratios: dict[str, Ratios], weights: dict[str, float], like: Ratios) -> Ratios:
    constant = Ratios(np.ones_like(like.own), np.ones_like(like.others), like.n)
    rest = constant * max(1 - sum(weights.values()), 1e-12)
    return reduce(add, (ratios[name] * weight for name, weight in weights.items()), rest)


def beats(new: Stack, old: Stack, margin: float = 0.002) -> bool:
    """By more than chance. Where `old` has found nothing, a gain is likelier to be luck."""
    gains = new.nats - old.nats
    errors = 2.5 if old.score < NOTHING_FOUND else 1.0
    error = gains.std() / math.sqrt(len(gains))
    if new.units is not None:
        error, count = error_of_mean(gains, new.units)
        if count < _FEW_UNITS:  # one of the many critics tried will suit so few by luck
            errors = max(errors, t_reach(1, max(count, 2)))
    return gains.mean() > max(margin, errors * error)


class Stacker:
    """`stratified` rows are no independent sample of y: only InfoNCE over y stays a bound on them."""

    def __init__(
        self, ratios: dict[str, Ratios], n_train: int, stratified: bool, units: np.ndarray | None = None
    ) -> None:
        self.ratios, self.stratified, self.units = ratios, stratified, units
        self.trust = 1 - 1 / n_train  # so that a pair unlike any training pair costs only log n

    def judge(self, weights: dict[str, float]) -> Stack:
        """With the best α and direction. A small α needs many negatives, or its variance would be large."""
        mixed = mix(self.ratios, weights, next(iter(self.ratios.values())))
        alphas = [1.0] + [a for a in (0.5, 0.1, 0.01) if a * len(mixed.own) >= 10 and not self.stratified]
        nats = np.stack([interpolated_bound(mixed, alpha) for alpha in alphas])[:, : 2 - self.stratified]
        best, direction = np.unravel_index(nats.mean(axis=2).argmax(), nats.shape[:2])
        return Stack(weights, alphas[best], bool(direction), nats[best, direction], self.units)

    def alone(self, name: str) -> Stack:
        return self.judge({name: self.trust})

    def improve(self, stack: Stack, names: list[str]) -> Stack:
        """Greedily gives a share to whichever critic helps most, while that is a real gain."""
        for _ in range(_ROUNDS):
            trials = [self._blend(stack, name, share) for name in names for share in _SHARES]
            better = [trial for trial in trials if beats(trial, stack)]
            if not better:
                break
            stack = max(better, key=lambda trial: trial.score)
        return stack

    def _blend(self, stack: Stack, name: str, share: float) -> Stack:
        weights = {other: weight * (1 - share) for other, weight in stack.weights.items() if share < 1}
        weights[name] = weights.get(name, 0) + share * self.trust
        return self.judge(weights)
