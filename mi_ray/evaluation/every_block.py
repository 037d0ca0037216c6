"""Measures an encoder at each of its blocks, with one pass over the images for all of them."""

import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import psutil
import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.evaluation.given_encoders import GivenEncoder
from mi_ray.evaluation.one_encoder import Evaluation, Images, progress_in_the_log, ready_to_measure
from mi_ray.metrics.extraction import extract_features
from mi_ray.metrics.features import Features
from mi_ray.metrics.measuring import take_measures
from mi_ray.models.blocks import SideBySide, block_widths
from mi_ray.runtime import Runtime

logger = logging.getLogger("mi_ray")

_MEMORY_SHARE = 0.5  # of what is free, for the features of one pass


def _passes(widths: dict[str | None, int], images: int, device: torch.device) -> Iterator[list[str | None]]:
    """All layers at once, unless their features would not fit."""
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    layers: list[str | None] = []
    for layer, width in widths.items():
        if layers and 4 * images * (width + sum(map(widths.__getitem__, layers))) > _MEMORY_SHARE * free:
            logger.info(
                "The features of all layers do not fit in memory at once, so this takes another pass."
            )
            yield layers
            layers = []
        layers.append(layer)
    yield layers


def _columns(features: Features, own: slice) -> Features:
    """The same images and labels, with nothing that a measure has left."""
    empty: dict[str, Any] = {each.name: each.default_factory for each in fields(Features)}
    return replace(
        features,
        clean={split: rows[:, own].contiguous() for split, rows in features.clean.items()},
        make_views=lambda split: features.make_views(split)[..., own].contiguous(),
        **{name: make() for name, make in empty.items() if make in (dict, list)},
    )


def evaluate_every_block(
    given: GivenEncoder, images: Images, config: EncoderTrial, runtime: Runtime
) -> dict[str | None, Evaluation]:
    """By layer, from the input on; the last, None, is the encoder's own output."""
    done: dict[str | None, Evaluation] = {}
    progress = progress_in_the_log()
    with ready_to_measure(given, images, config, runtime) as ready:
        encoder = ready.encoder.at_layer(None) if ready.encoder.layer else ready.encoder
        widths = block_widths(encoder)
        for layers in _passes(widths, ready.data.n_images, runtime.device):
            features, start = (
                extract_features(SideBySide(encoder, layers), ready.data, config, runtime, progress),
                0,
            )
            for layer in layers:
                progress("layers", len(done) / len(widths))
                own = _columns(features, slice(start, start := start + widths[layer]))
                one = ready.evaluation(take_measures(own, ready.data.classes))
                about = one.result["encoder"] | {"layer": layer, "dim": widths[layer]}
                done[layer] = replace(one, result=one.result | {"encoder": about})
    return done
