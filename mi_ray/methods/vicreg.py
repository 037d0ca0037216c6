"""VICReg (Bardes et al. 2022): match two views, and keep each output varied and unlike the others."""

from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import VICRegArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, each_view


def vic_terms(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Invariance, variance and covariance of (views, K, D). Covariance counts as for two views."""
    centred = outputs - outputs.mean(1, keepdim=True)
    covariance = centred.mT @ centred / (outputs.shape[1] - 1)
    variance = covariance.diagonal(dim1=1, dim2=2)
    too_narrow = functional.relu(1 - (variance + 1e-4).sqrt()).mean()
    correlated = (covariance.square().sum() - variance.square().sum()) / (outputs.shape[2] * len(outputs) / 2)
    apart = torch.stack([functional.mse_loss(*pair) for pair in combinations(outputs.unbind(), 2)]).mean()
    return apart, too_narrow, correlated


class VICReg(Method):
    Arguments = VICRegArguments

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = VICRegArguments(**arguments)
        self.backbone, self.head = backbone, mlp(*config.widths(width), norm=config.head_norm)

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        outputs, config = self.head(torch.cat(each_view(self.backbone, views))), self.config
        apart, too_narrow, correlated = vic_terms(outputs.unflatten(0, (len(views), -1)))
        loss = config.invariance * apart + config.variance * too_narrow + config.covariance * correlated
        return {"loss": loss, "invariance": apart, "variance": too_narrow, "covariance": correlated}
