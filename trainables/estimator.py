"""Make pairs of known MI, perhaps pass them through a network, and run one estimator on them."""

import math
from functools import partial
from typing import Any

from mi_ray.config.estimator_names import ESTIMATORS
from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.known_mi.accuracy import level_accuracy, staircase_curve
from mi_ray.known_mi.build import KnownMI, open_known_mi
from mi_ray.known_mi.flows import FLOWS
from mi_ray.known_mi.mapped import MappedPairs
from mi_ray.known_mi.pairs import PairSource
from mi_ray.known_mi.staircase import run_staircase
from mi_ray.mi.ceilings import is_saturated
from mi_ray.mi.registered import ceiling_bits
from mi_ray.runtime import seeded
from mi_ray.runtime.switches import true_float32
from mi_ray.trial import Outcome, TrialContext


def _through_network(
    data: KnownMI, config: EstimatorTrial, context: TrialContext
) -> tuple[PairSource, dict[str, Any]]:
    """The pairs that the estimator meets, and columns that describe the network."""
    pairs, device = data.pairs, context.runtime.device
    if config.through == "none":
        return pairs, {}
    with seeded(device, config.seed, "network"):
        if config.through in FLOWS:
            shapes = dict.fromkeys((pairs.x_shape, pairs.y_shape))
            flows = {shape: FLOWS[config.through](shape).to(device) for shape in shapes}
            return MappedPairs(pairs, flows[pairs.x_shape], flows[pairs.y_shape], invertible=True), {}
        from mi_ray.known_mi.source_classifier import features_of, trained_encoder

        encoder, accuracy = trained_encoder(config, data.exemplars[0], context)
        features = partial(features_of, encoder, context.runtime)
        columns = {"source_accuracy": accuracy, "layer_position": _position(encoder.backbone, encoder.layer)}
        return MappedPairs(pairs, features, features, invertible=False), columns


def _position(backbone: Any, layer: str | None) -> int:
    """Sorts layers from the input to the output."""
    names = [name for name, _ in backbone.named_modules()]
    inside = [place for place, name in enumerate(names) if f"{name}.".startswith(f"{layer}.")]
    return max(inside, default=len(names))


@true_float32()
def run(config: EstimatorTrial, context: TrialContext | None = None) -> Outcome:
    context = context or TrialContext()
    levels, estimator = config.staircase.bits, ESTIMATORS[config.estimator]
    has_critic = estimator.climbs is not None
    ceiling = ceiling_bits(
        config.estimator, config.critic.batch_size if has_critic else config.classical.rows
    )
    data = open_known_mi(config.data, context.runtime.device, context.fingerprints.get("data"))
    data.pairs.truth(max(levels))  # refuses a level out of reach, before any training
    pairs, columns = _through_network(data, config, context)
    estimates = run_staircase(pairs, config, context)

    columns |= {
        "kind": estimator.kind,
        "ceiling_bits": ceiling,
        "dimension": math.prod(pairs.x_shape),
        "class_error": max((side.class_error for side in data.exemplars), default=None),
    }
    rows = []
    for level, (bits, at_level) in enumerate(zip(levels, estimates, strict=True)):
        truth, accuracy = pairs.truth(bits), level_accuracy(at_level, bits, learning=has_critic)
        known = {"true_bits": bits, "truth": "exact" if truth.exact else "upper_bound"}
        saturated = is_saturated(accuracy["mi_bits"], ceiling)
        rows.append(
            {"level": level, **known, "true_low_bits": truth.low_bits, **accuracy, "saturated": saturated}
            | columns
        )
    precision = context.runtime.precision(config.critic.precision)
    info = {"precision": precision, "diverged": any(row["diverged"] for row in rows)}
    if config.through == "encoder":
        info["encoder_precision"] = context.runtime.precision()
    return Outcome(rows, {"staircase": staircase_curve(estimates, levels)}, info)
