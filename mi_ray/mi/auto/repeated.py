"""Repeated cross-fitting of the kernel critics: a lower bound that needs no validation rows, and scores every row."""

import math
from collections import Counter

import numpy as np

from mi_ray.mi.auto.bound import ceiling, interpolated_bound, score
from mi_ray.mi.auto.figure import Figure
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.kernel import Regressions, best_fit
from mi_ray.mi.auto.stacking import mix
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.dependence import INDEPENDENT

_FOLDS, _FOLD_ROWS = 6, 10  # at most so many folds, of at least so many rows
_REPEATS = 2
_ALPHA = 0.1  # a fold has few negatives, so the critic's own normalisation does most of the work


def repeated_bound(x: Variable, y: Variable, regressions: Regressions, seed: int) -> Figure:
    """For independent rows. Repeats share their rows, so the error does not shrink with their number: it is
    one repeat's, plus the spread between repeats (Chernozhukov et al. 2018)."""
    rows = np.arange(n := len(x.symbols))
    nats = np.zeros((_REPEATS, n))
    names: Counter[str] = Counter()
    for repeat, scored in enumerate(nats):
        parts = INDEPENDENT.split(rows, [1] * min(_FOLDS, n // _FOLD_ROWS), seed + repeat)
        for index, test in enumerate(parts):
            train = np.random.default_rng([seed, repeat, index]).permutation(np.delete(rows, test))
            fit = best_fit(regressions, Fold(x, y, train, rows[:0], test, seed))
            ratios = score(fit.critic, test)
            trusted = mix({fit.name: ratios}, {fit.name: 1 - 1 / len(train)}, ratios)
            scored[test] = interpolated_bound(trusted, _ALPHA).mean(axis=0)
            names[fit.name] += 1
    error = math.sqrt(nats.var(axis=1, ddof=1).mean() / n + nats.mean(axis=1).var())
    shares = {name: round(count / names.total(), 3) for name, count in names.most_common()}
    details = {"critics": shares, "folds": len(parts), "repeats": len(nats), "alpha": _ALPHA}
    details |= {"train_rows": len(train), "validation_rows": 0, "test_rows": n}
    return Figure(
        "kernel critics", float(nats.mean()), error, n, ceiling(len(parts[0]), _ALPHA), details=details
    )
