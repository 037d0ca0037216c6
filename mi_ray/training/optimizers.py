"""Optimisers, and their peak learning rate."""

from typing import Any

import torch
from torch import nn

from mi_ray.config.encoder_trial import TrainConfig

REFERENCE_BATCH = 64  # at which `train.lr` applies as it is, under any `train.lr_rule`


class LARS(torch.optim.SGD):
    """SGD whose step for each weight matrix is in proportion to its norm (You et al. 2017)."""

    TRUST = 0.001

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1:
                    update = weight.grad.add_(weight, alpha=group["lars_decay"])
                    norm, update_norm = weight.norm(), update.norm()
                    update.mul_(torch.where(norm * update_norm > 0, self.TRUST * norm / update_norm, 1.0))
        return super().step(closure)


def build_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    learned = [weight for weight in model.parameters() if weight.requires_grad]
    decay = "lars_decay" if config.optimizer == "lars" else "weight_decay"
    groups = [
        {"params": [weight for weight in learned if weight.ndim > 1], decay: config.weight_decay},
        {"params": [weight for weight in learned if weight.ndim <= 1], decay: 0.0},
    ]
    if config.optimizer == "adamw":
        return torch.optim.AdamW(groups, config.lr, fused=learned[0].device.type == "cpu" or None)
    return (LARS if config.optimizer == "lars" else torch.optim.SGD)(groups, config.lr, momentum=0.9)


def peak_lr(config: TrainConfig) -> float:
    power = {"fixed": 0, "sqrt": 0.5, "linear": 1}[config.lr_rule]
    return config.lr * (config.batch_size / REFERENCE_BATCH) ** power
