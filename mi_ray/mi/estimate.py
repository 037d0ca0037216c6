"""Two arrays in, bits out."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mi_ray.errors import InputError, unknown
from mi_ray.mi import named
from mi_ray.mi.auto.estimator import estimate_auto
from mi_ray.mi.auto.side import MAX_ONE_HOT, Side
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.copies import rows_without_copies
from mi_ray.mi.critics import CRITICS
from mi_ray.mi.inputs import as_columns, as_labels, check_same_rows
from mi_ray.mi.result import MIEstimate

logger = logging.getLogger("mi_ray")

ESTIMATORS = ("auto", *BOUNDS, "ksg", "gaussian")
MIN_ROWS = 20


def estimate_mi(
    x: Any, y: Any = None, *, labels: Any = None, estimator: str = "auto", critic: str | None = None, seed: int = 0
) -> MIEstimate:
    """The mutual information between `x` and `y`, or between `x` and `labels`, in bits.

    Row i of each is one item. They may be arrays, tensors, lists or tables; text columns are read as
    classes. The default estimator needs no tuning and gives a lower bound on held-out rows. `critic`
    (inner, bilinear, separable or joint) goes with a named neural estimator. With `labels`, `details`
    holds `label_entropy_bits` and, for the default estimator, `accuracy` and `balanced_accuracy`.
    """
    return estimate_named_inputs(x, y, labels, ("x", "y" if labels is None else "labels"), estimator, critic, seed)


def check_options(estimator: str, critic: str | None, seed: int) -> None:
    if estimator not in ESTIMATORS:
        raise unknown("estimator", str(estimator), ESTIMATORS)
    if critic is not None and critic not in CRITICS:
        raise unknown("critic", str(critic), CRITICS)
    if critic is not None and estimator not in BOUNDS:
        raise InputError(f"The {estimator} estimator takes no critic. Leave it out, or name one of: {', '.join(BOUNDS)}.")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63 - 8:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")


def estimate_named_inputs(
    x: Any, y: Any, labels: Any, names: tuple[str, str], estimator: str, critic: str | None, seed: int
) -> MIEstimate:
    """`estimate_mi`, with `names` for the two inputs in messages."""
    check_options(estimator, critic, seed)
    if (y is None) == (labels is None):
        raise InputError("Give either y or labels, and not both.")
    x_values, x_text = as_columns(x, names[0])
    if labels is None:
        y_values, y_text = as_columns(y, names[1])
    else:
        y_values, y_text = as_labels(labels, names[1])[0][:, None].astype(float), {0: names[1]}
    check_same_rows(x_values, y_values, *names)
    if len(x_values) < MIN_ROWS:
        raise InputError(
            f"{names[0]} has {len(x_values)} row{'s' * (len(x_values) > 1)}, too few to hold any out. "
            f"Give at least {MIN_ROWS}, one item a row; a few hundred are needed for a useful answer."
        )
    warnings = _blank_identifiers(x_values, x_text, names[0])
    if labels is None:
        warnings += _blank_identifiers(y_values, y_text, names[1])
    rows, copy_warnings = rows_without_copies(x_values, y_values)
    if len(rows) < len(x_values):
        x_values, y_values = x_values[rows], y_values[rows]
    sides = Side(x_values, x_text), Side(y_values, y_text)
    for side, name in zip(sides, names, strict=True):
        if side.n_symbols == 1:
            raise InputError(f"Every row of {name} is the same, so there is nothing to estimate. Check that input.")

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        torch.default_generator.manual_seed(int(seed))
        result = _estimate(*sides, labels is not None, estimator, critic, int(seed))

    details = {"rows": len(rows), **result.details}
    if labels is not None:
        details |= {"classes": sides[1].n_symbols, "label_entropy_bits": sides[1].entropy / math.log(2)}
        warnings += _class_warnings(np.bincount(sides[1].symbols))
    is_same = np.array_equal(x_values, y_values)
    result = replace(result, details=details, saturated=bool(result.saturated or is_same))
    warnings += copy_warnings + result.warnings + _result_warnings(result, *sides, is_same)
    for warning in warnings:
        logger.warning(warning)
    return replace(result, warnings=warnings)


def _estimate(x: Side, y: Side, y_is_labels: bool, estimator: str, critic: str | None, seed: int) -> MIEstimate:
    if estimator == "auto":
        return estimate_auto(x, y, y_is_labels=y_is_labels, seed=seed)
    if estimator in BOUNDS:
        return named.estimate_with_bound(x.features("scaled"), y.features("scaled"), estimator, critic or "separable", seed)
    estimate = named.estimate_ksg if estimator == "ksg" else named.estimate_gaussian
    return estimate(_untransformed(x), _untransformed(y), seed)


def _untransformed(side: Side) -> np.ndarray:
    one_hot = side.features("scaled")[:, side.unordered[side.sources("scaled")]]
    return np.hstack([side.columns[~side.unordered].T, one_hot])


def _blank_identifiers(values: np.ndarray, text_columns: dict[int, str], name: str) -> list[str]:
    """Text that hardly ever repeats, such as file names, has no classes to learn."""
    warnings = []
    for position, header in text_columns.items():
        count = int(values[:, position].max()) + 1
        if count > max(len(values) / 2, 12):
            if values.shape[1] == 1:
                raise InputError(f"{name} holds text that hardly ever repeats. Give numbers, such as embeddings, or classes.")
            values[:, position] = 0
            warnings.append(f"Column {header!r} of {name} was left out: its text hardly ever repeats.")
        elif count > MAX_ONE_HOT:
            warnings.append(f"Column {header!r} of {name} has {count} classes; those after the commonest {MAX_ONE_HOT} may be merged.")
    return warnings


def _class_warnings(counts: np.ndarray) -> list[str]:
    warnings = []
    if (counts < 5).any():
        warnings.append(
            f"{(counts < 5).sum()} of the {len(counts)} classes have fewer than 5 rows, too few to learn and "
            "to test: what x says about them is mostly missed."
        )
    if len(counts) > MAX_ONE_HOT:
        warnings.append(f"Classes after the commonest {MAX_ONE_HOT} were merged, so the estimate reads low.")
    return warnings


def _result_warnings(result: MIEstimate, x: Side, y: Side, is_same: bool) -> list[str]:
    n, width, warnings = len(x.symbols), len(x.columns) + len(y.columns), []
    if is_same:
        warnings.append("y equals x. Their MI is the entropy of x, which is infinite for continuous values.")
    elif result.saturated and result.ceiling_bits is None:
        warnings.append("A direction of y is a linear function of x, so the Gaussian MI is infinite.")
    elif result.saturated and result.ceiling_bits is not None:
        is_entropy = math.isclose(result.ceiling_bits * math.log(2), min(x.entropy, y.entropy))
        warnings.append(
            f"The estimate is at its ceiling of {result.ceiling_bits:.2f} bits"
            + (", the entropy of the discrete variable." if is_entropy else ": the true MI may be far higher.")
        )
    if result.mi_bits < 0:
        warnings.append(
            "The estimate is negative, which MI never is: sampling noise, or a critic that does worse than "
            "chance on new rows. Read it as no dependence found."
        )
    elif result.low_bits <= 0:
        warnings.append("No dependence was established. That does not prove independence: it may need more rows.")
    if n < 500 or n < 5 * width:
        warnings.append(f"{n} rows are few for {width} columns: the estimate may be far from the true MI.")
    return warnings
