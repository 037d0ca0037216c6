"""What groups and order mean for an estimate as a whole: the rows that it uses, and what can be believed."""

from dataclasses import replace

import numpy as np

from mi_ray.errors import InputError
from mi_ray.mi.dependence import RowDependence
from mi_ray.mi.drift import both_drift
from mi_ray.mi.given.residuals import with_values
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.result import MIEstimate
from mi_ray.mi.series import Blocks

_FEW_UNITS = 30
_FEWEST_STRETCHES = 12  # of a series, for its held-out blocks to give a bound
_ESTABLISHED = 0.01  # a p-value


def in_blocks(pairs: PreparedPairs, blocks: Blocks) -> PreparedPairs:
    """Without the gaps, and with the blocks as units."""
    strata, kept = pairs.dependence.strata, blocks.is_kept
    cut = replace(
        pairs, dependence=RowDependence(blocks.numbers[kept], True, None if strata is None else strata[kept])
    )
    if kept.all():
        return cut
    sides = {"x": pairs.x, "y": pairs.y} | ({} if pairs.z is None else {"z": pairs.z})
    if any(np.ptp(side.symbols[kept]) == 0 for side in sides.values()):
        raise InputError(
            "An input varies only within one short stretch of the rows, which cannot be both learned and held "
            "out. Give a longer series."
        )
    x, y, *z = (with_values(side, side.columns.T[kept]) for side in sides.values())
    return replace(
        cut, x=x, y=y, z=z[0] if z else None, labels=None if pairs.labels is None else pairs.labels[kept]
    )


def unflagged_order_warnings(pairs: PreparedPairs) -> list[str]:
    dependence = pairs.dependence
    if dependence.is_ordered or dependence.units is not None or not both_drift(pairs.x, pairs.y):
        return []
    return [
        "Neighbouring rows are much alike on both sides. A critic then recognises them across splits, and reads "
        "bits that are not there. For a series, pass ordered=True (--ordered); for several rows of one subject, "
        "pass groups (--groups)."
    ]


def judged(result: MIEstimate, dependence: RowDependence, blocks: Blocks | None) -> MIEstimate:
    """With what few units mean for the result. Among few, a critic's luck alone can be worth a bit either way."""
    assert dependence.units is not None and result.p_value is not None
    count, warnings, p_value = len(np.unique(dependence.units)), list(result.warnings), result.p_value
    details = result.details | {"groups": count}
    is_too_slow = blocks is not None and not blocks.are_independent and blocks.stretches < _FEWEST_STRETCHES
    if blocks is not None:
        details = result.details | {"blocks": count, "gap": blocks.gap, "memory": blocks.memory}
    if blocks is not None and not blocks.are_independent:
        warnings.append(
            f"Both series stay alike for about {blocks.memory:,} of their {blocks.steps:,} steps, so they are worth "
            f"only about {blocks.stretches} independent ones. The estimate is rough, and its interval may be too "
            "narrow. If they wander without limit, estimate the MI of their differences."
        )
    elif count < _FEW_UNITS and blocks is None:
        warnings.append(f"{count} groups are few: the estimate may read low, and its interval is rough.")
    result = replace(result, details=details, warnings=warnings)
    if p_value > _ESTABLISHED and (result.low_bits <= 0 or is_too_slow) and abs(result.mi_bits) > 1e-3:
        warnings.append(
            f"The held-out rows read {result.mi_bits:.2f} bits, which chance explains (p = {p_value:.2f}), "
            "so the estimate is 0."
        )
        return replace(
            result,
            mi_bits=0.0,
            low_bits=min(result.low_bits, 0.0),
            high_bits=max(result.high_bits, 0.0),
            saturated=False,
            details=details | {"held_out_bits": result.mi_bits},
            lower_bound_bits=None,
        )
    return replace(result, kind="plug_in", lower_bound_bits=None) if is_too_slow else result
