"""SimSiam (Chen and He 2021): predict the other view's output, through which no gradient flows."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import SimSiamArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, across_views, each_view, large, spread


def negative_cosine(predicted: Tensor, targets: Tensor) -> Tensor:
    return -functional.cosine_similarity(predicted, targets.detach()).mean()


class SimSiam(Method):
    Arguments = SimSiamArguments
    constant_rate = ("predictor",)

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        config = SimSiamArguments(**arguments)
        widths = config.widths(width)
        self.backbone, self.head = backbone, mlp(*widths, norm=config.head_norm)
        self.predictor = mlp(widths[-1], config.predictor_hidden, widths[-1])

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        outputs = self.head(torch.cat(each_view(self.backbone, views)))
        predicted, targets = self.predictor(outputs).chunk(len(views)), outputs.chunk(len(views))
        loss = across_views(negative_cosine, predicted, targets[: len(large(views))])
        return {"loss": loss, "spread": spread(outputs)}
