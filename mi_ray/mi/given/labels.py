"""I(x; label | z), from the label reader on x and z together."""

import math
from dataclasses import replace

import numpy as np

from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.ceilings import entropy_bits, is_saturated
from mi_ray.mi.dependence import RowDependence, stratum_means
from mi_ray.mi.given.estimator import (
    entropy_left_bits,
    held_out_whole,
    is_centred,
    neighbour_cells,
    small_strata_warnings,
)
from mi_ray.mi.given.strata import are_small
from mi_ray.mi.labels.bits import SATURATED_SHARE, SATURATED_WITHIN, label_information, own_bits, reach
from mi_ray.mi.labels.estimator import held_out_chances, reader_features, reader_p_value
from mi_ray.mi.labels.reading import ClassChances
from mi_ray.mi.prepare import PreparedPairs
from mi_ray.mi.result import MIEstimate


def estimate_labels_given(pairs: PreparedPairs, seed: int) -> MIEstimate:
    assert pairs.z is not None
    estimate = _difference if pairs.dependence.strata is None else _within_strata
    return estimate(pairs.x, pairs.y.symbols, pairs.z, pairs.dependence, seed)


def _within_strata(
    x: Variable, labels: np.ndarray, z: Variable, dependence: RowDependence, seed: int
) -> MIEstimate:
    """InfoNCE of each row's x against the others of its stratum and fold."""
    strata, features = dependence.strata, reader_features(x)
    assert strata is not None
    if not are_small(strata):
        features, balanced = np.hstack([features, reader_features(z)]), strata * len(strata) + labels
    else:
        features, balanced = features if z.unordered.all() else np.hstack([features, z.numbers()]), labels
    chances = held_out_chances(features, labels, seed, held_out_whole(dependence), balanced)
    folds = np.repeat(np.arange(len(chances.items)), [len(rows) for rows in chances.items])
    pools = np.unique(folds * len(strata) + strata[np.concatenate(chances.items)], return_inverse=True)[1]
    means = stratum_means(chances.log_ratios.exp().numpy(), pools)[np.arange(len(pools)), chances.labels]
    result = _estimate(chances, own_bits(chances) - np.log2(means), entropy_left_bits(labels, strata))
    if dependence.units is None:
        result = replace(result, p_value=reader_p_value(chances, dependence, seed))
    return replace(
        result,
        kind="plug_in" if is_centred(x, strata).any() else "lower_bound",
        warnings=small_strata_warnings(strata),
        details=result.details | {"strata": len(np.unique(strata))},
    )


def _difference(
    x: Variable, labels: np.ndarray, z: Variable, dependence: RowDependence, seed: int
) -> MIEstimate:
    """What the reader gains on the same rows when x joins z."""
    given = reader_features(z)
    both, alone = (
        held_out_chances(features, labels, seed, dependence)
        for features in (np.hstack([reader_features(x), given]), given)
    )
    from_z = float(own_bits(alone).mean())
    result = _estimate(
        both, own_bits(both) - own_bits(alone), max(entropy_bits(np.bincount(labels)) - from_z, 0)
    )
    if dependence.units is None:
        gain = replace(both, log_ratios=(both.log_ratios - alone.log_ratios).clamp(max=math.log(1e6)))
        cells = neighbour_cells(z, both.items[0])
        result = replace(result, p_value=reader_p_value(gain, cells, seed) if result.low_bits > 0 else 1.0)
    return replace(result, details=result.details | {"given_bits": from_z})


def _estimate(chances: ClassChances, each: np.ndarray, ceiling: float) -> MIEstimate:
    bits, half = min(float(each.mean()), ceiling), reach(chances, each)
    saturated = is_saturated(bits, ceiling, SATURATED_WITHIN, SATURATED_SHARE)
    details = label_information(chances).details | {"test_rows": len(each)}
    return MIEstimate(bits, bits - half, bits + half, "plug_in", ceiling, saturated, "auto", [], details)
