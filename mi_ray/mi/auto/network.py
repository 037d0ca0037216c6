"""What the neural critics share: their layers, and training with averaged weights."""

import copy
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.mi.fitting import fit_critic

Model = TypeVar("Model", bound=nn.Module)
_RESOLUTION = 0.004  # nats; smaller gains are not worth the steps


class Network(nn.Module):
    """Two hidden layers whose output starts at zero. Each input has a gate, which shuts if it is unused."""

    def __init__(self, gates: Tensor, width: int, outputs: int) -> None:
        super().__init__()
        self.log_gates = nn.Parameter(gates.log() / 3)
        self.first, self.second = nn.Linear(len(gates), width), nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        nn.init.normal_(self.first.weight, std=1 / float(gates.norm()))
        nn.init.uniform_(self.first.bias, -1.5, 1.5)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, rows: Tensor) -> Tensor:
        weight = self.first.weight * (3 * self.log_gates).exp()
        hidden = nn.functional.silu(nn.functional.linear(rows, weight, self.first.bias))
        return self.last(nn.functional.silu(self.second(hidden)))


def train(
    model: Model,
    objective: Callable[[Model, np.ndarray], Tensor],
    rows: np.ndarray,
    validation: np.ndarray,
    *,
    batch: int,
    steps: int,
    rate: float,
    decay: float,
) -> Model:
    """Climbs `objective(model, rows)`, and returns the running average of weights that validated best."""
    average = copy.deepcopy(model)
    weights, averaged = list(model.parameters()), list(average.parameters())
    batches = _batches(rows, batch)
    steps = round(steps * np.clip(len(rows) / 7000, 0.25, 16) ** 0.5)

    def climb(step: int) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            torch._foreach_lerp_(averaged, weights, max(0.01, 8 / (step + 8)))
        value = objective(model, next(batches))
        return value, value

    def validate() -> float:
        value = float(objective(average, validation[:1500]))
        return value // _RESOLUTION if np.isfinite(value) else -np.inf

    layers = [layer.weight for network in model.modules() if isinstance(network, Network)
              for layer in (network.first, network.second, network.last)]
    rest = [weight for weight in weights if not any(weight is layer for layer in layers)]
    optimizer = torch.optim.AdamW(
        [{"params": layers, "weight_decay": decay}, {"params": rest, "weight_decay": 0}],
        lr=rate, betas=(0.9, 0.98), fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 20, 1, 2.02 - 2 * step / steps)
    )
    every = int(np.clip(2 * len(rows) // batch, 10, steps // 25))
    fit = fit_critic(average, climb, optimizer, steps, validate=validate, every=every, patience=4, schedule=schedule)
    import os
    if os.environ.get("DBG"): print("      steps", len(fit.train), fit.best_step, end="")
    return average


def _batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(rows[torch.randperm(len(rows)).numpy()], max(1, len(rows) // size))
