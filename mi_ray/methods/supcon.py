"""SupCon (Khosla et al. 2020): every view of the same class is a positive."""

from typing import Any

import torch
from torch import Tensor, nn

from mi_ray.methods.configs import SupConArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, each_view
from mi_ray.methods.simclr import cosine_logits


def sup_con(views: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """With the mean over positives outside the logarithm. `labels` has one entry a view."""
    positives = labels[:, None] == labels
    positives.diagonal().fill_(False)
    log_chance = torch.where(positives, cosine_logits(views, temperature).log_softmax(1), 0.0)
    return -(log_chance.sum(1) / positives.sum(1)).mean()


def unlabelled_apart(labels: Tensor) -> Tensor:
    """Gives each unlabelled image a class of its own, so that only its own views are its positives."""
    return torch.where(labels < 0, -1 - torch.arange(len(labels), device=labels.device), labels)


class SupCon(Method):
    Arguments = SupConArguments

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = SupConArguments(**arguments)
        self.backbone, self.head = backbone, mlp(*config.widths(width), norm=config.head_norm)

    def forward(self, views: list[Tensor], labels: Tensor) -> Tensor:
        outputs = self.head(torch.cat(each_view(self.backbone, views)))
        return sup_con(outputs, unlabelled_apart(labels).repeat(len(views)), self.config.temperature)
