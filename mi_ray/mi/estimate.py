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
from mi_ray.mi.auto.refining import refined
from mi_ray.mi.auto.variable import MAX_ONE_HOT, Variable
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.copula.estimator import with_copula
from mi_ray.mi.critics import CRITICS
from mi_ray.mi.design import in_blocks, judged, unflagged_order_warnings
from mi_ray.mi.given.estimator import estimate_given
from mi_ray.mi.given.labels import estimate_labels_given
from mi_ray.mi.given.residuals import freed_of_z
from mi_ray.mi.independence import p_value
from mi_ray.mi.labels.estimator import estimate_labels, reader_features
from mi_ray.mi.prepare import PreparedPairs, StudyDesign, prepare
from mi_ray.mi.result import MIEstimate
from mi_ray.mi.series import blocks_of
from mi_ray.runtime import own_torch_state

logger = logging.getLogger("mi_ray")

ESTIMATORS = ("auto", *ESTIMATOR_NAMES)


def estimate_mi(
    x: Any,
    y: Any = None,
    *,
    labels: Any = None,
    given: Any = None,
    groups: Any = None,
    ordered: bool = False,
    estimator: str = "auto",
    critic: str | None = None,
    seed: int = 0,
) -> MIEstimate:
    """The mutual information between two variables, in bits.

    Args:
        x: An array, tensor, list or table, one item a row. Text columns are read as classes.
        y: The same items' other variable.
        labels: Their classes, in place of `y`.
        given: A third variable z, discrete or continuous, for I(x; y | z).
        groups: Each row's subject. Splits, the interval and the p-value then keep subjects whole.
        ordered: The rows are a series. They are then held out in blocks, with gaps between.
        estimator: The default needs no tuning. It gives a lower bound on held-out rows, or a plug-in beside one.
        critic: `inner`, `bilinear`, `separable` or `joint`, for a named neural estimator.
        seed: Chooses the splits and starting weights.

    Returns:
        An `MIEstimate`, with a `p_value`. With `labels`, its `details` hold `label_entropy_bits` and, for the
        default estimator without `given`, `accuracy` and `balanced_accuracy`.

    Example:
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> round(mi_ray.estimate_mi(x, x + noise, estimator="gaussian").mi_bits, 1)
        0.5
    """
    check_options(estimator, critic, seed)
    check_design(estimator, design := StudyDesign(given, groups, ordered))
    if (y is None) == (labels is None):
        raise InputError("Give either y or labels, and not both.")
    other, name = (y, "y") if labels is None else (labels, "labels")
    pairs = prepare(
        x, other, ("x", name), y_is_labels=y is None, one_hot_labels=estimator != "auto", design=design
    )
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


def check_design(estimator: str, design: StudyDesign) -> None:
    if not isinstance(design.ordered, bool | np.bool_):
        raise InputError("ordered must be True or False. Sort the rows by time, and pass ordered=True.")
    for name, value in (("given", design.given), ("groups", design.groups)):
        if isinstance(value, str):
            raise InputError(f"{name} takes one value for each row, not a name: pass table[{value!r}].")
    if (design.ordered or design.groups is not None) and estimator not in ("auto", *BOUNDS):
        raise InputError(
            f"The {estimator} estimator holds no rows out, so it cannot allow for groups or ordered rows. Use the "
            "default estimator, or a neural one such as infonce."
        )
    if design.given is not None and estimator not in ("auto", "gaussian"):
        raise InputError(
            f"The {estimator} estimator cannot condition on given (--given). Use the default estimator, or gaussian."
        )


def estimate_pairs(pairs: PreparedPairs, estimator: str, critic: str | None, seed: int) -> MIEstimate:
    with own_torch_state(int(seed)):
        result = _estimate_by_design(pairs, estimator, critic or "separable", int(seed))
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
    result = replace(
        result, details=details, saturated=bool(result.saturated or (pairs.is_same and pairs.z is None))
    )
    if result.kind == "lower_bound":
        result = replace(result, lower_bound_bits=result.mi_bits)
    warnings += _result_warnings(result, pairs.x, pairs.y, pairs.is_same and pairs.z is None)
    for warning in warnings:
        logger.warning(warning)
    return replace(result, warnings=warnings)


def same_class_columns(pairs: PreparedPairs, seed: int) -> dict[str, Any]:
    """`mi_class_bits` and its companions, from the label reader, for rows in groups or in order."""
    with own_torch_state(int(seed)):
        return _estimate_by_design(pairs, "auto", "", int(seed)).details["same_class"]


def _estimate_by_design(pairs: PreparedPairs, estimator: str, critic: str, seed: int) -> MIEstimate:
    """Frees x and y of z, cuts a series into blocks, estimates, and tests."""
    tested = pairs if pairs.z is None else freed_of_z(replace(pairs, warnings=[]), seed)
    if tested is None:
        warning = "z determines x or y, so nothing is left for them to share: the conditional MI is 0."
        return MIEstimate(0.0, 0.0, 0.0, "plug_in", None, False, estimator, [warning], p_value=1.0)
    used, blocks = tested if estimator == "auto" else replace(pairs, dependence=tested.dependence), None
    warnings = (tested.warnings if pairs.z is not None else []) + unflagged_order_warnings(tested)
    if (dependence := tested.dependence).is_ordered:
        blocks = blocks_of(tested.x, tested.y, dependence.units)
        if dependence.units is not None and blocks.memory == 1:  # whole groups keep neighbours together
            used = tested = replace(tested, dependence=replace(dependence, is_ordered=False))
            blocks = None
        else:
            used = in_blocks(used, blocks)

    result = _estimate(used, estimator, critic, seed)
    of_critic = result.p_value if blocks is None or blocks.are_independent else None
    result = replace(result, p_value=p_value(tested, of_critic, seed), warnings=warnings + result.warnings)
    if pairs.z is not None:
        is_exact = dependence.strata is not None and dependence.units is None and not dependence.is_ordered
        result.details["p_value_is_approximate"] = not is_exact
        if dependence.strata is None:
            result.warnings.append("With a continuous z the p-value is approximate: no two rows share one z.")
    return result if used.dependence.units is None else judged(result, used.dependence, blocks)


def _estimate(pairs: PreparedPairs, estimator: str, critic: str, seed: int) -> MIEstimate:
    x, y = pairs.x, pairs.y
    if pairs.z is not None and estimator == "auto":
        return (estimate_given if pairs.labels is None else estimate_labels_given)(pairs, seed)
    if estimator == "auto" and pairs.labels is not None:
        return estimate_labels(reader_features(x), y.symbols, seed, pairs.dependence)
    if estimator == "auto":
        searched = estimate_auto(x, y, y_is_labels=False, seed=seed, dependence=pairs.dependence)
        searched = with_copula(searched, x, y, seed, pairs.dependence)
        return refined(searched, x, y, seed, pairs.dependence)
    if estimator in BOUNDS:
        return named.estimate_with_bound(
            x.features("scaled"), y.features("scaled"), estimator, critic, seed, pairs.dependence
        )
    if estimator == "ksg":  # too slow for a jackknife
        return named.estimate_ksg(x.numbers(), y.numbers(), seed)
    z, strata = None if pairs.z is None else pairs.z.numbers(), pairs.dependence.strata
    if strata is not None and strata.max() < MAX_ONE_HOT:  # a site's number is no measurement
        z = np.eye(strata.max() + 1)[strata]
    return named.estimate_with_formula(x.numbers(), y.numbers(), seed, estimator, z)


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
    if result.low_bits <= 0 and result.p_value is not None and result.p_value < 0.01:
        warnings.append(
            "The p-value shows dependence, but the interval reaches 0 bits: its size needs more rows, or groups."
        )
    elif result.mi_bits < 0:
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
