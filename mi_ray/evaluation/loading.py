"""`mi_ray.load_encoder`: a stored or published encoder as a module."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import torch

from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.resolve import flatten, nest, resolve_config
from mi_ray.errors import InputError
from mi_ray.evaluation.given_encoders import given_encoder
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder

_USUAL_SIDE = 224


def load_encoder(
    path_or_name: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> Encoder:
    """Loads an encoder, in evaluation mode.

    Args:
        path_or_name: An exported file, or anything else that `evaluate` can be given by name.
        weights: A checkpoint for the architecture or plug-in that `path_or_name` names.
        settings: Config keys under `encoder`, such as `encoder.heads` or `encoder.input_size`.

    Returns:
        A module from float images in [0, 1], (N, 3, H, W), to features. It resizes and normalises them itself.

    Example:
        >>> mi_ray.load_encoder("resnet18")(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2, 512])
    """
    given = given_encoder(path_or_name)
    flat = {"encoder.weights": weights} | flatten(settings or {})
    if others := [key for key in flat if not key.startswith("encoder.")]:
        raise InputError(
            f"{others[0]} does not bear on loading. Give keys under `encoder`, such as encoder.heads."
        )
    config = resolve_config(EncoderConfig, nest(given.settings_over(flat))["encoder"])
    given.check(config)
    side, _ = given.preferred_input(config) or (_USUAL_SIDE, 1.0)
    with torch.random.fork_rng(devices=[]):
        encoder = build_encoder(config, side).eval()
    log = logging.getLogger("mi_ray")
    if encoder.assumed:
        log.info(f"{given.name} was read with: {'; '.join(encoder.assumed)}.")
    for note in [*encoder.notes, *[f"{given.name} has random weights."] * (encoder.weights == "random")]:
        log.warning(note)
    return encoder
