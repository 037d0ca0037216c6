"""Encoders as safetensors files, and back."""

import logging
import os
from dataclasses import replace

import torch
from safetensors.torch import save

from mi_ray.config.encoder import EncoderConfig
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.models.identity import preferred_input
from mi_ray.models.recipe import Header


def encoder_to_bytes(encoder: Encoder) -> bytes:
    """The backbone under its own key names, with a header that rebuilds it."""
    tensors = {
        key: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, value in encoder.backbone.state_dict().items()
    }
    # From now on the weights have a size of their own: the one they were trained at.
    preprocessing = replace(encoder.preprocessing, input_size=encoder.input_size or encoder.side)
    return save(tensors, Header(encoder.recipe, preprocessing, encoder.layer).as_metadata())


def load_encoder(path_or_name: str | os.PathLike[str]) -> Encoder:
    config = EncoderConfig(name=path_or_name)
    side, _ = preferred_input(config) or (224, 1.0)
    with torch.random.fork_rng(devices=[]):
        return build_encoder(config, side).eval()
