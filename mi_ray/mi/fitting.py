"""The one loop that fits every critic."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from mi_ray.runtime import without_denormals


@dataclass
class Fit:
    train: list[float] = field(default_factory=list)  # each step's estimate, before its update
    validation: list[tuple[int, float]] = field(default_factory=list)  # (steps done, score)
    best_step: int = 0
    best_score: float = -math.inf


def fit_critic(
    critic: nn.Module,
    objective: Callable[[int], tuple[Tensor, Tensor]],
    optimizer: torch.optim.Optimizer,
    steps: int,
    *,
    validate: Callable[[], float] | None = None,
    every: int = 50,
    patience: int | None = None,
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
) -> Fit:
    """Maximises `objective(step)`, which returns (the value to climb, the estimate to record).

    With `validate`, the critic is scored before the first step and after each `every` steps, stops
    after `patience` scores without a gain, and is left in evaluation mode with its best weights.
    """
    fit = Fit()
    best_weights = None
    estimates: list[Tensor] = []  # read in groups, so that no step waits for the device

    def read_estimates() -> None:
        if estimates:
            fit.train += torch.stack(estimates).tolist()
            estimates.clear()

    for step in range(steps + 1):
        if step % every == 0 or step == steps:
            read_estimates()
            if validate is not None:
                critic.eval()
                with torch.no_grad():
                    score = validate()
                fit.validation.append((step, score))
                if score > fit.best_score:
                    fit.best_step, fit.best_score = step, score
                    best_weights = copy.deepcopy(critic.state_dict())
                elif patience is not None and step - fit.best_step >= patience * every:
                    break
            critic.train()
        if step == steps:
            break
        with torch.enable_grad(), without_denormals():
            value, estimate = objective(step)
            optimizer.zero_grad(set_to_none=True)
            (-value).backward()
            optimizer.step()
        if schedule is not None:
            schedule.step()
        estimates.append(estimate.detach())
    if best_weights is not None:
        critic.load_state_dict(best_weights)
    critic.eval()
    return fit
