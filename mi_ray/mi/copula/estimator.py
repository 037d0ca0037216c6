"""Where a bound falls short, a copula's held-out density ratio takes its place, and the bound stands beside it."""

import math
from dataclasses import replace

import numpy as np

from mi_ray.mi.auto.bound import ceiling, interpolated_bound
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.stacking import mix
from mi_ray.mi.auto.threads import side_by_side
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.copula.columns import distinct, related_blocks, untied
from mi_ray.mi.copula.guard import overstatement
from mi_ray.mi.copula.model import Copula, product_critic
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.result import MIEstimate

_SHARES, _MAX_ROWS = (0.65, 0.1, 0.25), (20_000, 3000, 10_000)  # to fit, to choose, to test
_FEWEST_ROWS, _ROWS_PER_COLUMN, _MAX_COLUMNS = 1000, 20, 256
_MANY_BITS = 8.3  # a bound starts to fall short here,
_WIDE = range(16, 97)  # and anywhere for a mixture of so many columns
_PROMISE, _GAIN = 1.0, 0.4  # bits over the bound: for a rough fit to be finished, and for a plug-in to lead
_MAX_DOUBT = 0.2  # of a reading, beyond which the model is simply wrong
_KNOTS, _ROUGH_PARTS = 1400, 8  # over all columns, and over all blocks
_BOUND_ROWS, _BOUND_WORK = 1500, 10**8  # rows scored; and pairs times parts
_LN2 = math.log(2)


def with_copula(
    searched: MIEstimate, x: Variable, y: Variable, seed: int, dependence: RowDependence = INDEPENDENT
) -> MIEstimate:
    """`searched` is a lower bound. Only dependence that it has established is measured again."""
    n, width = len(x.symbols), len(x.columns) + len(y.columns)
    if (
        searched.low_bits <= 0
        or (searched.mi_bits < _MANY_BITS and width not in _WIDE)
        or n < max(_FEWEST_ROWS, _ROWS_PER_COLUMN * width)
        or width > _MAX_COLUMNS
        or 2 * min(x.n_symbols, y.n_symbols) < n  # a discrete side, whose entropy is the ceiling
    ):
        return searched
    parts = dependence.split(np.arange(n), _SHARES, seed)
    train, validation, test = (rows[:most] for rows, most in zip(parts, _MAX_ROWS, strict=True))
    if len(train) < _ROWS_PER_COLUMN * width / 2 or min(map(dependence.count, (validation, test))) < 2:
        return searched
    fold = Fold(x, y, train, validation, test, seed, dependence=dependence)
    return side_by_side([lambda: _measured(searched, fold)])[0]  # one thread, so that any count fits alike


def _measured(searched: MIEstimate, fold: Fold) -> MIEstimate:
    used = np.concatenate([fold.train, fold.validation, fold.test])  # the copulas hold only these rows
    train, validation, test = np.split(
        np.arange(len(used)), np.cumsum([len(fold.train), len(fold.validation)])
    )
    within = RowDependence(fold.dependence.of(used))
    fold = replace(fold, train=train, validation=validation, test=test, dependence=within)
    layouts = _rough_fits(fold.x.columns[:, used], fold.y.columns[:, used], fold)
    readings = [_nats(copulas, validation).mean() / _LN2 for copulas in layouts]
    best = searched
    for index in np.argsort(readings)[::-1]:
        if searched.mi_bits < _MANY_BITS and readings[index] < searched.mi_bits + _PROMISE:
            break
        copulas = layouts[index]
        # Better maps do not mend a model that is far off, so they are not worth their time.
        if overstatement(copulas, train, validation, within) / _LN2 > 2 * _MAX_DOUBT * readings[index]:
            continue
        for copula in copulas:
            copula.refine()
        best = _better_bound(best, copulas, fold)
        doubt = overstatement(copulas, train, test, within)
        nats, reach = _reading(copulas, fold)
        if doubt < _MAX_DOUBT * nats:
            return _plug_in(best, copulas, nats, reach, doubt, fold)
    return best


def _rough_fits(x: np.ndarray, y: np.ndarray, fold: Fold) -> list[list[Copula]]:
    """One copula of all columns, and one for each independent block. None if a column is a function of others
    across the sides: the MI may then be infinite, which only a saturated bound can say."""
    x, y = x[distinct(x)], y[distinct(y)]
    if len(distinct(np.vstack([x, y]))) < (width := len(x) + len(y)):
        return []
    rng = np.random.default_rng(fold.seed)
    x, y = untied(x, rng), untied(y, rng)
    layouts, blocks = (
        [[(np.arange(len(x)), np.arange(len(y)))]],
        related_blocks(x[:, fold.train], y[:, fold.train]),
    )
    if len(blocks) > 1 or (blocks and sum(map(len, blocks[0])) < width):
        layouts.append(blocks)
    pieces = int(np.clip(min(_KNOTS / width, len(fold.train) / 60), 6, 100))
    return [
        [
            Copula(x[ours], y[theirs], fold, pieces, max(2, _ROUGH_PARTS // len(layout)), rng)
            for ours, theirs in layout
        ]
        for layout in layouts
    ]


def _nats(copulas: list[Copula], rows: np.ndarray) -> np.ndarray:
    """As in a bound, a pair unlike any that were fitted costs only log n."""
    return np.logaddexp(sum(copula.log_ratios(rows) for copula in copulas), -math.log(len(copulas[0].train)))


def _reading(copulas: list[Copula], fold: Fold) -> tuple[float, float]:
    """Nats, and the reach of their 95% interval. Parts can differ by tens of bits, so the test rows give each
    part's mean, and all rows give the parts' shares."""
    nats = _nats(copulas, fold.test)
    between = np.sum([copula.part_means(fold.test, nats) for copula in copulas], axis=0)
    intervals = (
        fold.dependence.interval(nats - between[fold.test], fold.test),
        fold.dependence.interval(between, np.arange(len(between))),
    )
    total = sum(mean for mean, _, _ in intervals) + sum(copula.cost_of_fitting for copula in copulas)
    return total, math.hypot(*(high - mean for mean, _, high in intervals))


def _better_bound(bound: MIEstimate, copulas: list[Copula], fold: Fold) -> MIEstimate:
    """The copula is a critic too, so it gives a true bound whether or not its model is right."""
    if bound.saturated:
        return bound
    pool = np.concatenate([fold.test, fold.validation])[: 3 * _BOUND_ROWS]
    affordable = _BOUND_WORK // len(pool) // sum(len(copula.parts) for copula in copulas)
    rows, extra = np.split(pool, [min(len(fold.test), _BOUND_ROWS, max(affordable, 300))])
    ratios, alpha = fold.score(product_critic(copulas), rows, extra), max(0.01, 10 / len(pool))
    ratios = mix({"copula": ratios}, {"copula": 1 - 1 / len(fold.train)}, ratios)
    bits, low, high = fold.dependence.interval(interpolated_bound(ratios, alpha) / _LN2, rows)
    if low <= bound.mi_bits:
        return bound
    details = {"critics": {_name(copulas): 1.0}, "alpha": alpha, "folds": 1} | _counts(fold, rows)
    return replace(
        bound,
        mi_bits=bits,
        low_bits=low,
        high_bits=high,
        ceiling_bits=ceiling(ratios.n, alpha) / _LN2,
        saturated=bool(np.mean(ratios.own / ratios.n > ratios.others + (1 - alpha) / alpha) > 1 / 3),
        details=bound.details | details,
    )


def _plug_in(
    bound: MIEstimate, copulas: list[Copula], nats: float, reach: float, doubt: float, fold: Fold
) -> MIEstimate:
    bits = (nats - doubt) / _LN2
    if bits < max(_MANY_BITS, bound.mi_bits + _GAIN):
        return bound
    warning = (
        f"The best lower bound is {bound.mi_bits:.1f} bits (lower_bound_bits). The rest comes from a "
        "fitted density, whose error the interval leaves out: if one side all but determines the other, the "
        "true MI may be far higher."
    )
    details = {"plug_in": _name(copulas), "deducted_bits": doubt / _LN2} | _counts(fold, fold.test)
    return replace(
        bound,
        mi_bits=bits,
        low_bits=bits - reach / _LN2,
        high_bits=bits + reach / _LN2,
        kind="plug_in",
        ceiling_bits=None,
        saturated=False,
        lower_bound_bits=bound.mi_bits,
        warnings=[*bound.warnings, warning],
        details=bound.details | details,
    )


def _counts(fold: Fold, tested: np.ndarray) -> dict[str, int]:
    return {"train_rows": len(fold.train), "validation_rows": len(fold.validation), "test_rows": len(tested)}


def _name(copulas: list[Copula]) -> str:
    if len(copulas) > 1:
        return f"copulas of {len(copulas)} independent blocks"
    return f"copula of {(count := len(copulas[0].parts))} part{'s' * (count > 1)}"
