"""Correlated Gaussians."""

import math

import torch
from torch import Tensor

from mi_ray.config.capacity import check_level
from mi_ray.known_mi.pairs import Truth


class GaussianPairs:
    """y = ρx + √(1 - ρ²)ε in each of d columns, so I = -(d/2) log(1 - ρ²)."""

    def __init__(self, sources: int, device: torch.device) -> None:
        self.sources, self.device = sources, device
        self.x_shape = self.y_shape = (sources,)

    def draw(self, count: int, bits: float) -> tuple[Tensor, Tensor]:
        noise_variance = 2 ** (-2 * bits / self.sources)  # 1 - ρ²
        x, noise = torch.randn(2, count, self.sources, device=self.device)
        return x, math.sqrt(1 - noise_variance) * x + math.sqrt(noise_variance) * noise

    def truth(self, bits: float) -> Truth:
        check_level(bits, self.sources, None)
        return Truth(bits, bits)
