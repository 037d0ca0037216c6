"""Turns an encoder's settings into an `Encoder`."""

import torch
from torch import nn

from mi_ray.config.encoder import EncoderConfig
from mi_ray.models.encoder import Encoder, Preprocessing
from mi_ray.plugins import Plugin


def build_encoder(config: EncoderConfig, side: int) -> Encoder:
    """The encoder for images of `side` pixels. Random weights come from torch's global generator."""
    name, preprocessing = config.name, Preprocessing()
    if isinstance(name, Plugin):
        backbone = name.load()()
    elif name in ("small_cnn", "small_cnn_wide"):
        from mi_ray.models.small_cnn import SmallCNN

        backbone = SmallCNN(width=2.0 if name == "small_cnn_wide" else 1.0)
    else:
        import timm

        options = {"img_size": side} if str(name).startswith("vit") else {}
        backbone = timm.create_model(str(name), num_classes=0, **options)
        if str(name).startswith("resnet") and side <= 64:
            backbone.conv1, backbone.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    with torch.no_grad():
        dim = backbone.eval()(torch.zeros(2, 3, side, side)).shape[1]
    return Encoder(backbone.train(), dim, preprocessing, {"architecture": str(name), "weights": "random"})
