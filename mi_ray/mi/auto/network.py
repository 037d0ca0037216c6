"""The torch layers and training loop of release 0.1.0, for programs that import them. See `climbing` for ours."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mi_ray.mi.auto.climbing import Schedule
from mi_ray.mi.fitting import fit_critic
from mi_ray.runtime import without_denormals
from mi_ray.training.schedule import rate_share

Model = TypeVar("Model", bound=nn.Module)
_RESOLUTION = 0.004  # nats; smaller gains are not worth the steps


class Networks(nn.Module):
    """Several MLPs side by side, whose outputs start at zero. Each input has a gate, which can shut."""

    def __init__(self, gates: np.ndarray, members: int, width: int, outputs: int) -> None:
        super().__init__()
        start = torch.tensor(gates, dtype=torch.float32)
        self.log_gates = nn.Parameter(start.log()[:, None] / 3)  # a third, so that they move faster
        self.weights = nn.ParameterList(
            [
                torch.randn(members, len(gates), width) / start.norm(),
                torch.randn(members, width, width) / math.sqrt(3 * width),
                torch.zeros(members, width, outputs),
            ]
        )
        self.biases = nn.ParameterList(
            [
                3 * torch.rand(members, 1, width) - 1.5,
                torch.zeros(members, 1, width),
                torch.zeros(members, 1, outputs),
            ]
        )

    def forward(self, rows: Tensor) -> Tensor:
        """(n, inputs) -> (members, n, outputs)"""
        first, second, last = self.weights
        hidden = torch.baddbmm(
            self.biases[0], rows.expand(len(first), -1, -1), first * (3 * self.log_gates).exp()
        )
        hidden = torch.baddbmm(self.biases[1], nn.functional.silu(hidden), second)
        return torch.baddbmm(self.biases[2], nn.functional.silu(hidden), last)


def train(
    model: Model,
    objective: Callable[[Model, np.ndarray], Tensor],
    rows: np.ndarray,
    validation: np.ndarray,
    schedule: Schedule,
) -> Model:
    """Climbs `objective(model, rows)`, and returns the running average of weights that validated best."""
    average = copy.deepcopy(model)
    weights, averaged = list(model.parameters()), list(average.parameters())
    batches = _batches(rows, schedule.batch)
    steps = round(schedule.steps * np.clip(len(rows) / 7000, 0.25, 16) ** 0.5)

    def climb(step: int) -> tuple[Tensor, Tensor]:
        get_ema_multi_avg_fn(min(0.98, step / (step + 8)))(averaged, weights, None)
        value = objective(model, next(batches))
        return value, value

    def validate() -> float:
        value = float(objective(average, validation[:1500]))
        return value // _RESOLUTION if math.isfinite(value) else -math.inf

    named = list(model.named_parameters())
    groups = [
        {
            "params": [weight for name, weight in named if (".weights." in name) == decays],
            "weight_decay": schedule.decay * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, lr=schedule.rate, betas=(0.9, 0.98), fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_share(step, steps, rise=20, hold=0.5, end=1.01)
    )
    every = int(np.clip(3 * len(rows) // schedule.batch, 10, steps // 12))
    with _one_thread(), without_denormals():
        fit_critic(
            average, climb, optimizer, steps, validate=validate, every=every, patience=3, schedule=rates
        )
    return average


def _batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(rows[torch.randperm(len(rows)).numpy()], max(1, len(rows) // size))


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threads only slow such small layers down."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
