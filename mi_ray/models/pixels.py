"""The baseline that learns nothing: the images themselves, made small."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 8


class SmallImage(nn.Module):
    """Each channel's mean in each cell of an 8×8 grid."""

    def __init__(self) -> None:
        super().__init__()
        self.num_features = 3 * SIDE**2
        self.register_buffer("side", torch.tensor(SIDE))  # an encoder's file must hold a tensor

    def forward(self, images: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(images, SIDE).flatten(1)  # (N, 192)
