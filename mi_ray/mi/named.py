"""Any named estimator on stored rows: fitted on one split, stopped on a second, reported on a third."""

import math
from functools import partial

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from mi_ray.config.estimator_names import ESTIMATORS
from mi_ray.errors import InputError
from mi_ray.intervals import t_interval, t_reach
from mi_ray.mi import classical
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.ceilings import is_saturated
from mi_ray.mi.critics import build_critic
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.fitting import fit_critic
from mi_ray.mi.permutation import critic_p_value
from mi_ray.mi.registered import ceiling_bits
from mi_ray.mi.result import MIEstimate

_BATCH = 128
_STEPS = 4000
_MIN_BATCHES, _MAX_BATCHES = 5, 200  # of test rows
_MAX_KSG_ROWS = 20_000  # beyond a few columns, its time grows with the square of the rows
_JACKKNIFE_BLOCKS = 20
_LN2 = math.log(2)


def estimate_with_bound(
    x: np.ndarray,
    y: np.ndarray,
    name: str,
    critic_name: str,
    seed: int,
    dependence: RowDependence = INDEPENDENT,
) -> MIEstimate:
    bound = BOUNDS[name]
    xs, ys = torch.from_numpy(x).float(), torch.from_numpy(y).float()
    train, validation, test = dependence.split(np.arange(len(x)), (0.65, 0.15, 0.2), seed)
    critic = build_critic(critic_name, x.shape[1], y.shape[1], width=64 if critic_name == "joint" else 128)
    objective, rng = bound.objective(), np.random.default_rng(seed)

    def scores(rows: np.ndarray) -> Tensor:
        return critic(xs[rows], ys[rows])

    def step(_: int) -> tuple[Tensor, Tensor]:
        return objective(scores(rng.choice(train, min(_BATCH, len(train)), replace=False)))

    def validate() -> float:
        # By what is climbed: a plug-in estimate can be raised at will, so its highest value is not its best.
        measure = bound.climbs or bound.estimate
        return float(np.mean([float(measure(scores(rows))) for rows in _batches(validation, 1)[:12]]))

    steps = 0
    if weights := list(critic.parameters()):
        optimizer = torch.optim.Adam(weights, lr=0.01 if critic_name == "bilinear" else 0.002)
        every = int(np.clip(len(train) // _BATCH, 5, 50))
        steps = fit_critic(
            critic, step, optimizer, _STEPS, validate=validate, every=every, patience=8
        ).best_step

    @torch.no_grad()
    def bits_of(batches: np.ndarray) -> np.ndarray:
        return np.array([float(bound.estimate(scores(rows).double())) for rows in batches]) / _LN2

    @torch.no_grad()
    def ratios(rows: np.ndarray) -> np.ndarray:
        """Any score will do for a permutation test. These critics' have no fixed offset."""
        blocks = np.array_split(rows, math.ceil(len(rows) / _BATCH))
        table = torch.cat([torch.cat([critic(xs[a], ys[b]) for b in blocks], 1) for a in blocks]).double()
        return (table.nan_to_num().softmax(1) * len(rows)).numpy()

    batches = _batches(test, _MIN_BATCHES)[:_MAX_BATCHES]  # they share no row, so they are independent
    bits = bits_of(batches)
    if not np.isfinite(bits).all():
        raise InputError(
            f"{name} with the {critic_name} critic diverged on this data. Use the default estimator."
        )
    (mean, low, high), size = t_interval(bits), len(batches[0])
    ceiling = ceiling_bits(name, size)
    saturated, warnings = is_saturated(mean, ceiling), []
    if dependence.units is not None:  # batches share units, so each part of the units is left out in turn
        count = dependence.count(test)
        parts = dependence.split(test, [1] * min(count, _JACKKNIFE_BLOCKS // 2), seed)
        kept = [rows for part in parts if len(rows := test[~np.isin(test, part)]) > 1]
        reach = _jackknife_reach(
            [bits_of(_batches(rows, _MIN_BATCHES)[:_MAX_BATCHES]).mean() for rows in kept]
        )
        low, high = mean - reach, mean + reach
        if count < size:
            warnings.append(
                f"A batch's negatives come from only {count} groups or blocks, its own among them, so {name} may "
                "read low. The default estimator allows for that."
            )
    if not saturated and mean > math.log2(size) - 1:
        warnings.append(f"With batches of {size} rows, {name} is unreliable at this many bits.")
    details = {"critic": critic_name, "steps": steps, "batch_size": size, "test_rows": size * len(batches)}
    p_value = critic_p_value(ratios, test, dependence, seed)
    return MIEstimate(
        mean, low, high, bound.kind, ceiling, saturated, name, warnings, details, p_value=p_value
    )


def _jackknife_reach(without_each: list[float]) -> float:
    count = len(without_each)
    return t_reach(np.sqrt((count - 1) * np.var(without_each)), count) if count > 1 else math.inf


def _batches(rows: np.ndarray, fewest: int) -> np.ndarray:
    """(batches, size): as many rows as can be shared out evenly."""
    count = min(max(fewest, math.ceil(len(rows) / _BATCH)), len(rows) // 2)
    return rows[: len(rows) // count * count].reshape(count, -1)


def estimate_ksg(x: np.ndarray, y: np.ndarray, seed: int) -> MIEstimate:
    """It fits nothing, so no rows are held out."""
    rows = np.random.default_rng(seed).permutation(len(x))[:_MAX_KSG_ROWS]
    bits = classical.ksg_terms(x[rows], y[rows]) / _LN2
    # Neighbours share rows, so the terms are not independent: allow twice their variance.
    mean, reach = float(bits.mean()), 1.96 * math.sqrt(2) * float(stats.sem(bits))
    ceiling = ceiling_bits("ksg", len(rows))
    warnings = [f"KSG used {len(rows)} of the {len(x)} rows."] * (len(rows) < len(x))
    if x.shape[1] + y.shape[1] > 10:
        warnings.append("KSG misses much of the information beyond about 10 columns.")
    return MIEstimate(
        mean, mean - reach, mean + reach, "plug_in", ceiling, is_saturated(mean, ceiling), "ksg", warnings
    )


def estimate_with_formula(
    x: np.ndarray, y: np.ndarray, seed: int, name: str, z: np.ndarray | None = None
) -> MIEstimate:
    """An estimator without a critic fits nothing, so no rows are held out. The interval is a block jackknife.

    With `z`, it gives I(x; y, z) − I(x; z).
    """
    formula, kind, ceiling = classical.CLASSICAL[name], ESTIMATORS[name].kind, ceiling_bits(name, len(x))

    def bits_without(rows: np.ndarray) -> float:
        xs, ys = np.delete(x, rows, 0), np.delete(y, rows, 0)
        if z is None:
            return formula(xs, ys) / _LN2
        zs = np.delete(z, rows, 0)
        if math.isinf(from_z := formula(xs, zs)):
            raise InputError(
                f"A direction of x is a linear function of z, which {name} cannot take. Remove it."
            )
        return (formula(xs, np.hstack([ys, zs])) - from_z) / _LN2

    bits = bits_without(np.arange(0))
    if math.isinf(bits):
        return MIEstimate(bits, bits, bits, kind, ceiling, True, name)
    blocks = np.array_split(np.random.default_rng(seed).permutation(len(x)), _JACKKNIFE_BLOCKS)
    reach = _jackknife_reach([bits_without(rows) for rows in blocks])
    return MIEstimate(bits, bits - reach, bits + reach, kind, ceiling, is_saturated(bits, ceiling), name)


estimate_gaussian = partial(estimate_with_formula, name="gaussian")  # a released name
