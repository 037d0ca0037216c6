"""Projection heads and predictors."""

from itertools import pairwise
from typing import Literal

from torch import nn


def mlp(
    *widths: int,
    norm: Literal["none", "hidden", "all"] = "hidden",
    activation: Literal["relu", "gelu"] = "relu",
) -> nn.Sequential:
    """Linear layers of any number and width. A layer that BatchNorm follows has no bias.

    Args:
        widths: The input's width, then each layer's.
        norm: Where BatchNorm goes: `none`, after `hidden` layers, or after `all` (the last without a gain).
        activation: After each hidden layer: `relu` or `gelu`.

    Returns:
        The head.

    Example:
        >>> [type(layer).__name__ for layer in mi_ray.methods.mlp(512, 2048, 128)]
        ['Linear', 'BatchNorm1d', 'ReLU', 'Linear']
    """
    layers: list[nn.Module] = []
    for place, (inputs, outputs) in enumerate(pairwise(widths), start=2):
        hidden = place < len(widths)
        normed = norm == "all" or (norm == "hidden" and hidden)
        layers += [nn.Linear(inputs, outputs, bias=not normed)]
        layers += [nn.BatchNorm1d(outputs, affine=hidden)] if normed else []
        layers += [nn.GELU() if activation == "gelu" else nn.ReLU(inplace=True)] if hidden else []
    return nn.Sequential(*layers)
