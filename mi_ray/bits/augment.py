"""The game's augmentations for a whole batch, with separate random parameters for each image."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Strength:
    """The most that each change can be, either way."""

    rotation: float  # radians
    contrast: float
    shift: float = 0.1  # share of the side
    zoom: float = 0.1


# The paper's text gives 0.1 radians; its code passes 0.1 to a layer that counts whole turns.
STRENGTHS = {"paper": Strength(0.1, 0.1), "code": Strength(0.2 * math.pi, 0.2), "none": None}


def warp(images: Tensor, angle: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Turns (N,), shifts (N, 2) and zooms (N,) in one resampling; blanks take the nearest pixel."""
    cos, sin = angle.cos(), angle.sin()
    turn = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)
    # From output to input coordinates, in which the image spans −1 to 1.
    mapping = torch.cat([turn * scale.view(-1, 1, 1), turn @ (-2 * shift[..., None])], dim=2)
    grid = F.affine_grid(mapping, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def augment(images: Tensor, strength: Strength | None) -> Tensor:
    """One random view of each float image (N, 3, side, side) in [0, 1]."""
    if strength is None:
        return images
    draws = torch.rand(len(images), 5, device=images.device) * 2 - 1
    mean = images.mean((2, 3), keepdim=True)
    contrasted = torch.lerp(mean, images, 1 + strength.contrast * draws[:, 0].view(-1, 1, 1, 1)).clamp_(0, 1)
    angle, shift, zoom = strength.rotation * draws[:, 1], strength.shift * draws[:, 2:4], draws[:, 4]
    views = warp(contrasted, angle, shift, 1 + strength.zoom * zoom)
    return views.contiguous(memory_format=torch.channels_last)
