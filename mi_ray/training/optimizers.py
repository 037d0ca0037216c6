"""Optimisers, and their peak learning rate."""

import inspect
from typing import Any

import torch
from torch import nn

from mi_ray.config.encoder_trial import TrainConfig

REFERENCE_BATCH = 64  # at which `train.lr` applies as it is, under any `train.lr_rule`


class LARS(torch.optim.SGD):
    """SGD whose step for each weight matrix is in proportion to its norm (You et al. 2017)."""

    TRUST = 0.001
    trust, clip = TRUST, False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None and weight.ndim > 1]
            if updates := [weight.grad for weight in weights]:
                torch._foreach_add_(updates, weights, alpha=group["lars_decay"])
                norms, update_norms = (torch.stack(torch._foreach_norm(each)) for each in (weights, updates))
                ratios = self.trust * norms / update_norms
                ratios = (ratios / group["lr"]).clamp_(max=1) if self.clip else ratios
                torch._foreach_mul_(updates, torch.where(norms * update_norms > 0, ratios, 1.0).unbind())
        # Without SGD's own wrapper, which would run the step's hooks a second time.
        return inspect.unwrap(torch.optim.SGD.step)(self, closure)


def _groups(weights: list[nn.Parameter], config: TrainConfig, **options: Any) -> list[dict[str, Any]]:
    decay = "lars_decay" if config.optimizer == "lars" else "weight_decay"
    of_vectors = config.weight_decay if config.decay_all else 0.0
    return [
        {"params": [weight for weight in weights if weight.ndim > 1], decay: config.weight_decay, **options},
        {"params": [weight for weight in weights if weight.ndim <= 1], decay: of_vectors, **options},
    ]


def build_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    learned = [weight for weight in model.parameters() if weight.requires_grad]
    parts = [model.get_submodule(name) for name in getattr(model, "constant_rate", ())]
    constant = {weight for part in parts for weight in part.parameters()}
    groups = _groups([weight for weight in learned if weight not in constant], config)
    if constant:
        own = [weight for weight in learned if weight in constant]
        groups += _groups(own, config, lr=peak_lr(config), scheduled=False)
    optimizer: torch.optim.Optimizer
    fused = learned[0].device.type in ("cpu", "cuda") or None  # one kernel for all weights
    if config.optimizer == "adamw":
        optimizer = torch.optim.AdamW(groups, config.lr, fused=fused)
    else:
        kind = LARS if config.optimizer == "lars" else torch.optim.SGD
        optimizer = kind(groups, config.lr, momentum=0.9, fused=fused)
        # Fused SGD makes these only at its first step, and fails on a weight whose first gradient comes later.
        optimizer.state.update({weight: {"momentum_buffer": torch.zeros_like(weight)} for weight in learned})
    if isinstance(optimizer, LARS):
        optimizer.trust, optimizer.clip = config.lars_trust, config.lars_clip
    if (largest := config.clip_gradients) is not None:

        def clip(*_: Any) -> None:
            nn.utils.clip_grad_norm_(learned, largest, foreach=fused)

        optimizer.register_step_pre_hook(clip)
    return optimizer


def peak_lr(config: TrainConfig) -> float:
    power = {"fixed": 0, "sqrt": 0.5, "linear": 1}[config.lr_rule]
    return config.lr * (config.batch_size / REFERENCE_BATCH) ** power
