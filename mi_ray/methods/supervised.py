"""Cross-entropy on the labels: the yardstick for the other methods."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import SupervisedArguments
from mi_ray.methods.method import Method, Terms, each_view


class Supervised(Method):
    Arguments = SupervisedArguments
    skips_unlabelled = True

    def __init__(self, backbone: nn.Module, width: int, n_classes: int, **arguments: Any) -> None:
        super().__init__()
        self.config = SupervisedArguments(**arguments)
        self.backbone, self.head = backbone, nn.Linear(width, n_classes)

    def forward(self, views: list[Tensor], labels: Tensor) -> Terms:
        logits, labels = self.head(torch.cat(each_view(self.backbone, views))), labels.repeat(len(views))
        return {
            "loss": functional.cross_entropy(logits, labels, label_smoothing=self.config.label_smoothing),
            "batch_accuracy": (logits.argmax(1) == labels).float().mean(),
        }
