"""SimCLR (Chen et al. 2020): pick an image's other view from among the batch."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import SimCLRArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, across_views, each_view, large


def cosine_logits(views: Tensor, temperature: float) -> Tensor:
    """(2K, 2K) similarities over the temperature, with −∞ where a view meets itself."""
    unit = functional.normalize(views.float(), dim=1)
    logits = (unit / temperature) @ unit.T
    logits.diagonal().fill_(-math.inf)
    return logits


def info_nce(views: Tensor, temperature: float) -> Tensor:
    """The mean over 2K anchors. View i is paired with view i + K."""
    partners = torch.arange(len(views), device=views.device).roll(len(views) // 2)
    return functional.cross_entropy(cosine_logits(views, temperature), partners)


class SimCLR(Method):
    Arguments = SimCLRArguments

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = SimCLRArguments(**arguments)
        self.backbone, self.head = backbone, mlp(*config.widths(width), norm=config.head_norm)

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Tensor:
        def of_pair(*pair: Tensor) -> Tensor:
            return info_nce(torch.cat(pair), self.config.temperature)

        outputs = self.head(torch.cat(each_view(self.backbone, views))).chunk(len(views))
        if len(views) == 2:  # the loss is symmetric
            return of_pair(*outputs)
        return across_views(of_pair, outputs, outputs[: len(large(views))])
