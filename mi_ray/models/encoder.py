"""A backbone together with the preprocessing that its weights expect."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """`crop` is the share of the shorter side that is kept when image files are decoded."""

    input_size: int | None = None
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    crop: float = 1.0
    interpolation: str = "bicubic"


class Encoder(nn.Module):
    """Maps float images in [0, 1], (N, 3, H, W), to backbone features, (N, dim)."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: nn.Module, dim: int, preprocessing: Preprocessing, info: dict[str, Any]
    ) -> None:
        super().__init__()
        self.backbone, self.dim, self.preprocessing = backbone, dim, preprocessing
        self.input_size = preprocessing.input_size
        self.info = info | asdict(preprocessing) | {"dim": dim}
        self.info |= {"mean": list(preprocessing.mean), "std": list(preprocessing.std)}
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(1, -1, 1, 1), persistent=False)

    def prepare(self, images: Tensor) -> Tensor:
        size = (self.input_size, self.input_size)
        if self.input_size is not None and images.shape[-2:] != size:
            mode = "bilinear" if self.preprocessing.interpolation == "bilinear" else "bicubic"
            images = functional.interpolate(images.float(), size, mode=mode, antialias=True).clamp(0, 1)
        return (images - self.mean) / self.std

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(self.prepare(images))
