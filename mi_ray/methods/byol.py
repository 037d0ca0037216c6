"""BYOL (Grill et al. 2020): predict what a momentum teacher makes of another view."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import BYOLArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, across_views, each_view, large, spread
from mi_ray.methods.teacher import Teacher


def cosine_distance(predicted: Tensor, targets: Tensor) -> Tensor:
    """The mean squared distance on the unit sphere, 2 − 2 cos."""
    return 2 - 2 * functional.cosine_similarity(predicted, targets).mean()


class BYOL(Method):
    Arguments = BYOLArguments

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        config = BYOLArguments(**arguments)
        widths = config.widths(width)
        self.backbone, self.head = backbone, mlp(*widths, norm=config.head_norm)
        self.predictor = mlp(widths[-1], config.predictor_hidden, widths[-1])
        self.teacher = Teacher(
            backbone, self.head, momentum=config.momentum, final_momentum=config.final_momentum
        )

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        outputs = self.head(torch.cat(each_view(self.backbone, views)))
        predicted, targets = self.predictor(outputs).chunk(len(views)), each_view(self.teacher, large(views))
        # Twice the mean: the paper sums the two directions.
        return {"loss": 2 * across_views(cosine_distance, predicted, targets), "spread": spread(outputs)}

    def after_step(self, progress: float) -> None:
        self.teacher.update(progress)
