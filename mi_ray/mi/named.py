"""Any named estimator on stored rows: fitted on one split, stopped on a second, reported on a third."""

import math
from functools import partial

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from mi_ray.config.estimator_names import ESTIMATORS
from mi_ray.data.splits import stratified_split
from mi_ray.errors import InputError
from mi_ray.intervals import t_interval, t_reach
from mi_ray.mi import classical
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.ceilings import is_saturated
from mi_ray.mi.critics import build_critic
from mi_ray.mi.fitting import fit_critic
from mi_ray.mi.registered import ceiling_bits
from mi_ray.mi.result import MIEstimate

_BATCH = 128
_STEPS = 4000
_MIN_BATCHES, _MAX_BATCHES = 5, 200  # of test rows
_MAX_KSG_ROWS = 20_000  # beyond a few columns, its time grows with the square of the rows
_JACKKNIFE_BLOCKS = 20
_LN2 = math.log(2)


def estimate_with_bound(x: np.ndarray, y: np.ndarray, name: str, critic_name: str, seed: int) -> MIEstimate:
    bound = BOUNDS[name]
    xs, ys = torch.from_numpy(x).float(), torch.from_numpy(y).float()
    train, validation, test = stratified_split(None, len(x), (0.65, 0.15, 0.2), seed)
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
    batches = _batches(test, _MIN_BATCHES)[:_MAX_BATCHES]  # they share no row, so they are independent
    with torch.no_grad():
        bits = np.array([float(bound.estimate(scores(rows).double())) for rows in batches]) / _LN2
    if not np.isfinite(bits).all():
        raise InputError(
            f"{name} with the {critic_name} critic diverged on this data. Use the default estimator."
        )
    (mean, low, high), size = t_interval(bits), len(batches[0])
    ceiling = ceiling_bits(name, size)
    saturated, warnings = is_saturated(mean, ceiling), []
    if not saturated and mean > math.log2(size) - 1:
        warnings.append(f"With batches of {size} rows, {name} is unreliable at this many bits.")
    details = {"critic": critic_name, "steps": steps, "batch_size": size, "test_rows": size * len(batches)}
    return MIEstimate(mean, low, high, bound.kind, ceiling, saturated, name, warnings, details)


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


def estimate_with_formula(x: np.ndarray, y: np.ndarray, seed: int, name: str) -> MIEstimate:
    """An estimator without a critic fits nothing, so no rows are held out. The interval is a block jackknife."""
    formula, kind, ceiling = classical.CLASSICAL[name], ESTIMATORS[name].kind, ceiling_bits(name, len(x))
    bits = formula(x, y) / _LN2
    if math.isinf(bits):
        return MIEstimate(bits, bits, bits, kind, ceiling, True, name)
    blocks = np.array_split(np.random.default_rng(seed).permutation(len(x)), _JACKKNIFE_BLOCKS)
    without = [formula(np.delete(x, rows, 0), np.delete(y, rows, 0)) / _LN2 for rows in blocks]
    reach = t_reach(np.sqrt((len(blocks) - 1) * np.var(without)), len(blocks))
    return MIEstimate(bits, bits - reach, bits + reach, kind, ceiling, is_saturated(bits, ceiling), name)


estimate_gaussian = partial(estimate_with_formula, name="gaussian")  # a released name
