"""`mi_ray.load_encoder`: a stored or published encoder as a module."""

import logging
import os

import torch

from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.resolve import nest, resolve_config
from mi_ray.evaluation.given_encoders import given_encoder
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder

_USUAL_SIDE = 224


def load_encoder(
    path_or_name: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None
) -> Encoder:
    """Loads an encoder, in evaluation mode.

    Args:
        path_or_name: An exported file, or anything else that `evaluate` can be given by name.
        weights: A checkpoint for the architecture or plug-in that `path_or_name` names.

    Returns:
        A module from float images in [0, 1], (N, 3, H, W), to features. It resizes and normalises them itself.

    Example:
        >>> mi_ray.load_encoder("resnet18")(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2, 512])
    """
    given = given_encoder(path_or_name)
    settings = given.settings_over({"encoder.weights": weights})
    config = resolve_config(EncoderConfig, nest(settings)["encoder"])
    given.check(config)
    side, _ = given.preferred_input(config) or (_USUAL_SIDE, 1.0)
    with torch.random.fork_rng(devices=[]):
        encoder = build_encoder(config, side).eval()
    if encoder.weights == "random":
        logging.getLogger("mi_ray").warning(f"{given.name} has random weights.")
    return encoder
