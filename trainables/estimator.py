"""Make pairs of known MI, perhaps pass them through a network, and run one estimator on them."""

import math
from functools import partial
from typing import Any

from scipy.special import digamma

from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.data.known_mi.build import KnownMI, open_known_mi
from mi_ray.data.known_mi.mapped import MappedPairs
from mi_ray.data.known_mi.pairs import Pairs
from mi_ray.mi.accuracy import level_accuracy, staircase_curve
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.classical import NEIGHBOURS
from mi_ray.mi.staircase import climb
from mi_ray.models.flows import FLOWS
from mi_ray.runtime import seeded
from mi_ray.trial import Outcome, TrialContext

SATURATED_BITS = 0.5  # below the ceiling


def _through_network(
    data: KnownMI, config: EstimatorTrial, context: TrialContext
) -> tuple[Pairs, dict[str, Any]]:
    """The pairs that the estimator meets, and columns that describe the network."""
    pairs, device = data.pairs, context.runtime.device
    if config.through == "none":
        return pairs, {}
    with seeded(device, config.seed, "network"):
        if config.through in FLOWS:
            shapes = dict.fromkeys((pairs.x_shape, pairs.y_shape))
            flows = {shape: FLOWS[config.through](shape).to(device) for shape in shapes}
            return MappedPairs(pairs, flows[pairs.x_shape], flows[pairs.y_shape], invertible=True), {}
        from mi_ray.training.source_classifier import features_of, trained_encoder

        encoder, accuracy = trained_encoder(config, data.exemplars[0], context)
        features = partial(features_of, encoder, context.runtime)
        columns = {"source_accuracy": accuracy, "layer_position": _position(encoder.backbone, encoder.layer)}
        return MappedPairs(pairs, features, features, invertible=False), columns


def _position(backbone: Any, layer: str | None) -> int:
    """Sorts layers from the input to the output."""
    names = [name for name, _ in backbone.named_modules()]
    inside = [place for place, name in enumerate(names) if f"{name}.".startswith(f"{layer}.")]
    return max(inside, default=len(names))


def _ceiling_bits(config: EstimatorTrial) -> float | None:
    if config.estimator == "ksg":
        return float(digamma(config.classical.rows) - digamma(NEIGHBOURS)) / math.log(2)
    return math.log2(config.critic.batch_size) if config.estimator == "infonce" else None


def run(config: EstimatorTrial, context: TrialContext | None = None) -> Outcome:
    context = context or TrialContext()
    levels, bound, ceiling = config.staircase.bits, BOUNDS.get(config.estimator), _ceiling_bits(config)
    data = open_known_mi(config.data, context.runtime.device)
    data.pairs.truth(max(levels))  # refuses a level out of reach, before any training
    pairs, columns = _through_network(data, config, context)
    estimates = climb(pairs, config, context)

    columns |= {
        "kind": bound.kind if bound else "plug_in",
        "ceiling_bits": ceiling,
        "dimension": math.prod(pairs.x_shape),
        "class_error": max((side.class_error for side in data.exemplars), default=None),
    }
    rows = []
    for level, (bits, at_level) in enumerate(zip(levels, estimates, strict=True)):
        truth, accuracy = pairs.truth(bits), level_accuracy(at_level, bits, learning=bound is not None)
        known = {"true_bits": bits, "truth": "exact" if truth.exact else "upper_bound"}
        saturated = ceiling is not None and (accuracy["mi_bits"] or 0) > ceiling - SATURATED_BITS
        rows.append(
            {"level": level, **known, "true_low_bits": truth.low_bits, **accuracy, "saturated": saturated}
            | columns
        )
    info = {"precision": "float32", "diverged": any(row["diverged"] for row in rows)}
    if config.through == "encoder":
        info["encoder_precision"] = context.runtime.precision()
    return Outcome(rows, {"staircase": staircase_curve(estimates, levels)}, info)
