"""Two arrays in, bits out."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from mi_ray.config.estimator_names import ESTIMATOR_NAMES
from mi_ray.errors import InputError, unknown
from mi_ray.mi import named
from mi_ray.mi.auto.estimator import estimate_auto
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.critics import CRITICS
from mi_ray.mi.labels.estimator import estimate_labels
from mi_ray.mi.prepare import PreparedPairs, prepare
from mi_ray.mi.result import MIEstimate
from mi_ray.runtime import own_torch_state

logger = logging.getLogger("mi_ray")

ESTIMATORS = ("auto", *ESTIMATOR_NAMES)


def estimate_mi(
    x: Any,
    y: Any = None,
    *,
    labels: Any = None,
    estimator: str = "auto",
    critic: str | None = None,
    seed: int = 0,
) -> MIEstimate:
    """The mutual information between two variables, in bits.

    Args:
        x: An array, tensor, list or table, one item a row. Text columns are read as classes.
        y: The same items' other variable.
        labels: Their classes, in place of `y`.
        estimator: The default needs no tuning, and gives a lower bound on held-out rows.
        critic: `inner`, `bilinear`, `separable` or `joint`, for a named neural estimator.
        seed: Chooses the splits and starting weights.

    Returns:
        An `MIEstimate`. With `labels`, its `details` hold `label_entropy_bits` and, for the default
        estimator, `accuracy` and `balanced_accuracy`.

    Example:
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> round(mi_ray.estimate_mi(x, x + noise, estimator="gaussian").mi_bits, 1)
        0.5
    """
    check_options(estimator, critic, seed)
    if (y is None) == (labels is None):
        raise InputError("Give either y or labels, and not both.")
    other, name = (y, "y") if labels is None else (labels, "labels")
    pairs = prepare(x, other, ("x", name), y_is_labels=y is None, one_hot_labels=estimator != "auto")
    return estimate_pairs(pairs, estimator, critic, seed)


def check_options(estimator: str, critic: str | None, seed: int) -> None:
    if estimator not in ESTIMATORS:
        raise unknown("estimator", str(estimator), ESTIMATORS)
    if critic is not None and critic not in CRITICS:
        raise unknown("critic", str(critic), CRITICS)
    if critic is not None and estimator not in BOUNDS:
        raise InputError(
            f"The {estimator} estimator takes no critic. Leave it out, or name one of: {', '.join(BOUNDS)}."
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63 - 8:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")


def estimate_pairs(pairs: PreparedPairs, estimator: str, critic: str | None, seed: int) -> MIEstimate:
    with own_torch_state(int(seed)):
        result = _estimate(pairs, estimator, critic or "separable", int(seed))
    details, warnings = {"rows": len(pairs.x.symbols), **result.details}, [*pairs.warnings, *result.warnings]
    if pairs.labels is not None:
        details |= {
            "classes": pairs.y.n_symbols,
            "label_entropy_bits": entropy_bits(np.bincount(pairs.y.symbols)),
        }
        if small := int((np.bincount(pairs.y.symbols) < 5).sum()):
            warnings.append(
                f"Classes with fewer than 5 rows ({small} of {pairs.y.n_symbols}) are too small to learn and "
                "to test: what x says about them is mostly missed."
            )
    result = replace(result, details=details, saturated=bool(result.saturated or pairs.is_same))
    if result.kind == "lower_bound":
        result = replace(result, lower_bound_bits=result.mi_bits)
    warnings += _result_warnings(result, pairs.x, pairs.y, pairs.is_same)
    for warning in warnings:
        logger.warning(warning)
    return replace(result, warnings=warnings)


def _estimate(pairs: PreparedPairs, estimator: str, critic: str, seed: int) -> MIEstimate:
    x, y = pairs.x, pairs.y
    if estimator == "auto" and pairs.labels is not None:
        return estimate_labels(x.features("levels") if x.is_discrete else x.numbers(), y.symbols, seed)
    if estimator == "auto":
        return estimate_auto(x, y, y_is_labels=False, seed=seed, dependence=pairs.dependence)
    if estimator in BOUNDS:
        return named.estimate_with_bound(x.features("scaled"), y.features("scaled"), estimator, critic, seed)
    if estimator == "ksg":  # too slow for a jackknife
        return named.estimate_ksg(x.numbers(), y.numbers(), seed)
    return named.estimate_with_formula(x.numbers(), y.numbers(), seed, estimator)


def _result_warnings(result: MIEstimate, x: Variable, y: Variable, is_same: bool) -> list[str]:
    n, width, warnings = len(x.symbols), len(x.columns) + len(y.columns), []
    if is_same:
        warnings.append("y equals x. Their MI is the entropy of x, which is infinite for continuous values.")
    elif result.saturated and result.ceiling_bits is None:
        warnings.append("A direction of y is a linear function of x, so the Gaussian MI is infinite.")
    elif result.saturated and result.ceiling_bits is not None:
        is_entropy = math.isclose(result.ceiling_bits * math.log(2), min(x.entropy, y.entropy))
        warnings.append(
            f"The estimate is at or near its ceiling of {result.ceiling_bits:.2f} bits"
            + (
                ", the entropy of the discrete variable."
                if is_entropy
                else ": the true MI may be far higher."
            )
        )
    if result.mi_bits < 0:
        warnings.append(
            "The estimate is negative, which MI never is: sampling noise, or a critic that does worse than "
            "chance on new rows. Read it as no dependence found."
        )
    elif result.low_bits <= 0:
        warnings.append(
            "No dependence was established. That does not prove independence: it may need more rows."
        )
    if n < 500 or n < 5 * width:
        warnings.append(f"{n} rows are few for {width} columns: the estimate may be far from the true MI.")
    return warnings
