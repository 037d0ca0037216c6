"""Barlow Twins (Zbontar et al. 2021): bring two views' cross-correlation to the identity."""

from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import BarlowTwinsArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, each_view


def correlation_terms(first: Tensor, second: Tensor) -> Tensor:
    """The squared distance from the identity, summed on the diagonal and off it: (2,)."""
    first, second = (functional.batch_norm(side, None, None, training=True) for side in (first, second))
    correlation = first.T @ second / len(first)
    diagonal = correlation.diagonal()
    return torch.stack([(1 - diagonal).square().sum(), correlation.square().sum() - diagonal.square().sum()])


class BarlowTwins(Method):
    Arguments = BarlowTwinsArguments

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = BarlowTwinsArguments(**arguments)
        self.backbone, self.head = backbone, mlp(*config.widths(width), norm=config.head_norm)

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        outputs = self.head(torch.cat(each_view(self.backbone, views))).chunk(len(views))
        on, off = torch.stack([correlation_terms(*pair) for pair in combinations(outputs, 2)]).mean(0)
        loss = self.config.scale * (on + self.config.redundancy * off)
        return {"loss": loss, "invariance": on, "redundancy": off}
