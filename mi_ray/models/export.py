"""Encoders as safetensors files, and back."""

import logging
import os
from dataclasses import replace

import torch
from safetensors.torch import save

from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.resolve import nest, resolve_config
from mi_ray.models.build import build_encoder
from mi_ray.models.candidate import candidate_for
from mi_ray.models.encoder import Encoder
from mi_ray.models.recipe import Header

_USUAL_SIDE = 224


def encoder_to_bytes(encoder: Encoder) -> bytes:
    """The backbone under its own key names, with a header that rebuilds it."""
    tensors = {
        key: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, value in encoder.backbone.state_dict().items()
    }
    # From now on the weights have a size of their own: the one they were trained at.
    preprocessing = replace(encoder.preprocessing, input_size=encoder.input_size or encoder.side)
    return save(tensors, Header(encoder.recipe, preprocessing, encoder.layer).as_metadata())


def load_encoder(
    path_or_name: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None
) -> Encoder:
    """An exported file, or anything else that `evaluate` can be given by name, in evaluation mode.

    It maps float images in [0, 1], (N, 3, H, W), to features, and resizes and normalises them itself.
    `weights` is a checkpoint for the architecture or plug-in that `path_or_name` names.
    """
    candidate = candidate_for(path_or_name)
    settings = candidate.settings_over({"encoder.weights": weights})
    config = resolve_config(EncoderConfig, nest(settings)["encoder"])
    candidate.check(config)
    side, _ = candidate.preferred_input(config) or (_USUAL_SIDE, 1.0)
    with torch.random.fork_rng(devices=[]):
        encoder = build_encoder(config, side).eval()
    if encoder.weights == "random":
        logging.getLogger("mi_ray").warning(f"{candidate.name} has random weights.")
    return encoder
